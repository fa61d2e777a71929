"""D = A B + C for every type of input: which arithmetic each GPU gives each instruction.

As in `tensor_core.py`, shapes are a (k, m, tiles), b (k, n, tiles) and c (m, n, tiles).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusim.gpus import Gpu, TensorCore
from gpusim.numerics import arithmetic
from gpusim.numerics.formats import F16, FORMATS, Array, Format
from gpusim.numerics.tensor_core import multiply_accumulate

_ADA, _HOPPER = (8, 9), (9, 0)
_FP8_BITS = 13

TensorSum = Callable[[TensorCore, Format, Array, Array, Array, int | None, Format | None], Array]
"""`multiply_accumulate`, or its native form."""


@dataclass(frozen=True)
class Product:
    """What an instruction's spelling says about its arithmetic."""

    a_type: str
    b_type: str
    family: str = "mma"
    """mma, wmma or wgmma."""
    saturates: bool = False
    bit_operation: str = "and"
    rounding: str = "rn"


def multiply(
    gpu: Gpu, product: Product, a: Array, b: Array, c: Array, summed: TensorSum = multiply_accumulate
) -> Array:
    """Integers narrower than a byte come packed in bytes."""
    if product.a_type not in FORMATS:
        return _integers(product, a, b, c)
    if product.a_type == "f64":
        return _doubles(product, a, b, c)
    fmt = FORMATS[product.a_type]
    if fmt.width == 8:
        return _fp8(gpu, product, a, b, c, summed)
    block = 4 if product.family == "wmma" and fmt.name == "tf32" else None  # ptxas makes it two k = 4 steps
    return summed(gpu.tensor_core, fmt, a, b, c, block, None)


def _fp8(gpu: Gpu, product: Product, a: Array, b: Array, c: Array, summed: TensorSum) -> Array:
    """Ada and Hopper keep only 13 bits of an fp8 sum. That is why fp8 GEMMs add it to an f32 every few steps."""
    core = gpu.tensor_core
    if product.family != "wgmma" and gpu.capability == _HOPPER:
        return _fp8_as_f16(gpu, a, b, c, summed)
    if product.family == "wgmma" or gpu.capability <= _ADA:
        core = replace(core, fraction_bits=_FP8_BITS, result_bits=_FP8_BITS)
    return summed(core, FORMATS[product.a_type], a, b, c, None, FORMATS[product.b_type])


def _fp8_as_f16(gpu: Gpu, a: Array, b: Array, c: Array, summed: TensorSum) -> Array:
    """Hopper has no `mma` for fp8. The assembler widens it, and uses two for f16 and an ordinary addition.

    The first takes the low half of each register, and the second the high half.
    """
    order = np.argsort(np.arange(len(a)) % 4 // 2, kind="stable")
    a, b = (x[order].astype(np.float16) for x in (a, b))
    return arithmetic.add(summed(gpu.tensor_core, F16, a, b, np.zeros_like(c), len(a) // 2, None), c)


def _doubles(product: Product, a: Array, b: Array, c: Array) -> Array:
    """Unlike the other types, f64 is a chain of IEEE fused multiply-adds."""
    for left, right in zip(a, b):
        rows, columns, c = np.broadcast_arrays(left[:, None], right[None], c)
        c = arithmetic.fma(rows, columns, c, product.rounding)
    return c


def _unpacked(x: Array, type: str) -> Array:
    """Each byte's elements, lowest bits first, along k."""
    width = int(type[1:])
    if width == 8:
        return x
    shifts = np.arange(0, 8, width, dtype=np.uint8)[:, None, None]
    items = (x[:, None] >> shifts & (1 << width) - 1).astype(np.int8).reshape(-1, *x.shape[1:])
    return (items ^ 8) - 8 if type == "s4" else items


def _integers(product: Product, a: Array, b: Array, c: Array) -> Array:
    """These sums are below 2**24, so float32 is exact, and its matrix product is far quicker than that of integers."""
    left = _unpacked(a, product.a_type).transpose(2, 1, 0).astype(np.float32, order="C")
    right = _unpacked(b, product.b_type).transpose(2, 0, 1).astype(np.float32, order="C")
    sums = left @ (1 - right) + (1 - left) @ right if product.bit_operation == "xor" else left @ right
    exact = sums.transpose(1, 2, 0).astype(np.int64) + c
    return np.asarray(np.clip(exact, -(2**31), 2**31 - 1) if product.saturates else exact).astype(np.int32)
