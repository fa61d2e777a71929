"""A thread's position in its block and grid, and the barriers and fences that order it with other threads."""

from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.types import BOOL, S32, U32, Problem
from gpusim.cuda.compiler.values import SpecialRegister, Value, compute, convert, operand
from gpusim.machine.lanes import FULL_MASK
from gpusim.ptx.ir import Immediate


class Dim3:
    """Three special registers, such as `%tid.x`, `%tid.y` and `%tid.z`."""

    def __init__(self, register: str) -> None:
        self.x: Any = SpecialRegister(f"{register}.x")
        self.y: Any = SpecialRegister(f"{register}.y")
        self.z: Any = SpecialRegister(f"{register}.z")


threadIdx, blockIdx, blockDim, gridDim = map(Dim3, ("%tid", "%ctaid", "%ntid", "%nctaid"))
laneid: Any = SpecialRegister("%laneid")
warpsize = 32


def axes(ndim: Any) -> str:
    if not isinstance(ndim, int) or not 1 <= ndim <= 3:
        raise Problem("the number of dimensions must be the constant 1, 2 or 3", "for example, `cuda.grid(1)`")
    return "xyz"[:ndim]


def _for_each_axis(ndim: int, spelling: str, *operands: Dim3) -> Any:
    """Apply one instruction to the x of the operands, then to their y and z. A single result is not put in a tuple."""
    results = []
    for axis in axes(ndim):
        registers = [getattr(dim3, axis).read().register for dim3 in operands]
        results.append(compute(spelling, S32, *registers))
    return results[0] if ndim == 1 else tuple(results)


def grid(ndim: int) -> Any:
    """The thread's position in the whole grid: blockIdx * blockDim + threadIdx."""
    return _for_each_axis(ndim, "mad.lo.s32", blockIdx, blockDim, threadIdx)


def gridsize(ndim: int) -> Any:
    """The number of threads along each axis of the whole grid."""
    return _for_each_axis(ndim, "mul.lo.s32", gridDim, blockDim)


def syncthreads() -> None:
    """Wait for the whole block."""
    current_builder().emit("bar.sync", Immediate(0))


def _reducing_barrier(operation: str, predicate: Any) -> Value:
    result = S32 if operation.startswith("popc") else BOOL
    return convert(compute(f"bar.red.{operation}", result, Immediate(0), convert(predicate, BOOL).register), S32)


def syncthreads_count(predicate: Any) -> Any:
    """Wait for the whole block, and count the threads whose `predicate` holds."""
    return _reducing_barrier("popc.u32", predicate)


def syncthreads_and(predicate: Any) -> Any:
    """Wait for the whole block. Returns 1 if `predicate` holds in every thread, and otherwise 0."""
    return _reducing_barrier("and.pred", predicate)


def syncthreads_or(predicate: Any) -> Any:
    """Wait for the whole block. Returns 1 if `predicate` holds in any thread, and otherwise 0."""
    return _reducing_barrier("or.pred", predicate)


def syncwarp(mask: Any = FULL_MASK) -> None:
    """Wait for the lanes of `mask`, and order their memory accesses."""
    current_builder().emit("bar.warp.sync", operand(mask, U32))


def threadfence() -> None:
    """Every thread of the GPU sees this thread's earlier writes before its later ones. It is not a barrier."""
    current_builder().emit("membar.gl")


def threadfence_block() -> None:
    """Like `threadfence`, but only for the threads of this block."""
    current_builder().emit("membar.cta")


def threadfence_system() -> None:
    """Like `threadfence`, and for the host too."""
    current_builder().emit("membar.sys")


def nanosleep(nanoseconds: Any) -> None:
    current_builder().emit("nanosleep.u32", operand(nanoseconds, U32))
