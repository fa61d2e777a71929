"""`cuda.random`: Numba's random-number states, with the same streams.

The generator is xoroshiro128+, seeded by SplitMix64; both are by Blackman and Vigna. Each thread has a state of its
own, which is 2**64 draws further along one sequence than the state before it.
"""

from __future__ import annotations

import math
import operator
from functools import cache
from typing import Any

import numpy as np

from gpusim.cuda.device_arrays import DeviceArray, device_array
from gpusim.cuda.jit import DeviceFunction
from gpusim.cuda.signatures import from_dtype
from gpusim.diagnostics import ArgumentError
from gpusim.numerics.formats import Array

__all__ = [
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_state",
    "init_xoroshiro128p_states",
    "xoroshiro128p_dtype",
    "xoroshiro128p_jump",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_type",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = from_dtype(xoroshiro128p_dtype)

_JUMP_POLYNOMIAL = np.uint64(0xBEAC0467EBA5FACB), np.uint64(0xD86B048B86AA9922)
"""Bit i says whether the state after i draws is a term of the state after 2**64."""


class _HostOrDeviceFunction(DeviceFunction):
    """As in Numba, the host may call it too, on a NumPy array of states."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        with np.errstate(over="ignore"):
            return self.py_func(*args, **keywords)


@_HostOrDeviceFunction
def _rotated(word: Any, bits: int) -> Any:
    return word << bits | word >> 64 - bits


@_HostOrDeviceFunction
def _stepped(s0: Any, s1: Any) -> Any:
    """Xor, rotate, shift and rotate, which give the generator its name."""
    mixed = s0 ^ s1
    return _rotated(s0, 55) ^ mixed ^ mixed << 14, _rotated(mixed, 36)


@_HostOrDeviceFunction
def _jumped(s0: Any, s1: Any) -> Any:
    sum0, sum1 = s0 & 0, s1 & 0
    for word in _JUMP_POLYNOMIAL:
        for bit in range(64):
            if word >> bit & 1:
                sum0, sum1 = sum0 ^ s0, sum1 ^ s1
            s0, s1 = _stepped(s0, s1)
    return sum0, sum1


@_HostOrDeviceFunction
def init_xoroshiro128p_state(states: Any, index: Any, seed: Any) -> None:
    """Both words are the first output of SplitMix64, so that similar seeds give unrelated states."""
    word = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    state = states[int(index)]
    state["s0"] = state["s1"] = word ^ word >> 31


@_HostOrDeviceFunction
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """Draw a uint64."""
    state = states[int(index)]
    s0, s1 = state["s0"], state["s1"]
    state["s0"], state["s1"] = _stepped(s0, s1)
    return s0 + s1


@_HostOrDeviceFunction
def xoroshiro128p_jump(states: Any, index: Any) -> None:
    """Skip 2**64 draws."""
    state = states[int(index)]
    state["s0"], state["s1"] = _jumped(state["s0"], state["s1"])


@_HostOrDeviceFunction
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """From 0 up to, but not including, 1."""
    return np.float64(xoroshiro128p_next(states, index) >> 11) * 2.0**-53


@_HostOrDeviceFunction
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """The float64 is rounded to the nearest, so about one draw in 2**25 is exactly 1."""
    return np.float32(xoroshiro128p_uniform_float64(states, index))


@_HostOrDeviceFunction
def _box_muller(states: Any, index: Any, type: Any) -> Any:
    """Two uniform numbers give two normal ones, of which Numba uses the first. It draws float32s for either type."""
    first, second = xoroshiro128p_uniform_float32(states, index), xoroshiro128p_uniform_float32(states, index)
    return np.sqrt(-2 * type(np.log(first))) * np.cos(2 * math.pi * type(second))


@_HostOrDeviceFunction
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """With mean 0 and variance 1. It takes two draws."""
    return _box_muller(states, index, np.float32)


@_HostOrDeviceFunction
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    return _box_muller(states, index, np.float64)


# A jump is linear in the bits of the state. So many jumps are one matrix, and squaring that doubles their number.


@cache
def _jump_tables(doublings: int) -> Array:
    """2**doublings jumps, as what each value of each of a state's 16 bytes adds to the result. Shape (16, 256, 2)."""
    if doublings:
        half = _jump_tables(doublings - 1)
        return _apply(half, half.reshape(-1, 2)).reshape(half.shape)
    one_byte_set = np.zeros((16, 256, 16), np.uint8)
    for position in range(16):
        one_byte_set[position, :, position] = np.arange(256)
    words = one_byte_set.view(np.uint64)
    return np.stack(_jumped(words[..., 0], words[..., 1]), axis=-1)


def _apply(tables: Array, words: Array) -> Array:
    """`words` has a row for each state."""
    result = np.zeros_like(words)
    for table, byte in zip(tables, words.view(np.uint8).T):
        result ^= table.take(byte, axis=0)
    return result


def init_xoroshiro128p_states(states: DeviceArray, seed: int, subsequence_start: int = 0, stream: Any = 0) -> None:
    """Fill a device array with states. The first is `subsequence_start` jumps from the seed's."""
    if not isinstance(states, DeviceArray) or states.dtype != xoroshiro128p_dtype or states.ndim != 1:
        raise ArgumentError("`states` must be a device array of `xoroshiro128p_dtype`, with one axis")
    if operator.index(subsequence_start) not in range(2**64):
        raise ArgumentError(f"`subsequence_start` cannot be {subsequence_start}; give 0 or more, below 2**64")
    first = np.zeros(1, xoroshiro128p_dtype)
    init_xoroshiro128p_state(first, 0, int(seed) % 2**64)
    words = first.view(np.uint64).reshape(1, 2)
    for bit in range(int(subsequence_start).bit_length()):
        if int(subsequence_start) >> bit & 1:
            words = _apply(_jump_tables(bit), words)
    for doublings in range(max(len(states) - 1, 0).bit_length()):
        words = np.concatenate([words, _apply(_jump_tables(doublings), words[: len(states) - len(words)])])
    states.copy_to_device(words.view(xoroshiro128p_dtype)[: len(states), 0], stream)


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0, stream: Any = 0) -> DeviceArray:
    """A device array of `n` states, one for each thread."""
    states = device_array(n, xoroshiro128p_dtype)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states
