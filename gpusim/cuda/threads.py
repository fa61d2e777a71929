"""Who a thread is, and how it waits for others."""

from typing import Any

from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.types import BOOL, S32, U32, Problem
from gpusim.cuda.compiler.values import Special, Value, compute, convert, operand
from gpusim.machine.lanes import FULL_MASK
from gpusim.ptx.ir import Immediate


class Dim3:
    def __init__(self, register: str) -> None:
        self.x: Any = Special(f"{register}.x")
        self.y: Any = Special(f"{register}.y")
        self.z: Any = Special(f"{register}.z")


threadIdx, blockIdx, blockDim, gridDim = map(Dim3, ("%tid", "%ctaid", "%ntid", "%nctaid"))
laneid: Any = Special("%laneid")
warpsize = 32


def _by_axis(ndim: int, *dims: Dim3) -> Any:
    if not isinstance(ndim, int) or not 1 <= ndim <= 3:
        raise Problem("the number of dimensions must be the constant 1, 2 or 3", "for example, `cuda.grid(1)`")
    spelling = "mad.lo.s32" if len(dims) == 3 else "mul.lo.s32"
    values = [compute(spelling, S32, *(getattr(dim, axis).read().register for dim in dims)) for axis in "xyz"[:ndim]]
    return values[0] if ndim == 1 else tuple(values)


def grid(ndim: int) -> Any:
    """The thread's position in the whole grid: blockIdx * blockDim + threadIdx."""
    return _by_axis(ndim, blockIdx, blockDim, threadIdx)


def gridsize(ndim: int) -> Any:
    """The number of threads along each axis of the whole grid."""
    return _by_axis(ndim, gridDim, blockDim)


def syncthreads() -> None:
    """Wait for the whole block."""
    building().emit("bar.sync", Immediate(0))


def _reducing_barrier(operation: str, predicate: Any) -> Value:
    result = S32 if operation.startswith("popc") else BOOL
    return convert(compute(f"bar.red.{operation}", result, Immediate(0), convert(predicate, BOOL).register), S32)


def syncthreads_count(predicate: Any) -> Any:
    return _reducing_barrier("popc.u32", predicate)


def syncthreads_and(predicate: Any) -> Any:
    return _reducing_barrier("and.pred", predicate)


def syncthreads_or(predicate: Any) -> Any:
    return _reducing_barrier("or.pred", predicate)


def syncwarp(mask: Any = FULL_MASK) -> None:
    """Wait for the lanes of `mask`, and order their memory accesses."""
    building().emit("bar.warp.sync", operand(mask, U32))


def threadfence() -> None:
    building().emit("membar.gl")


def threadfence_block() -> None:
    building().emit("membar.cta")


def threadfence_system() -> None:
    building().emit("membar.sys")


def nanosleep(nanoseconds: Any) -> None:
    building().emit("nanosleep.u32", operand(nanoseconds, U32))
