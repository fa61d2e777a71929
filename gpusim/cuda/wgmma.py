"""`cuda.wgmma`: Hopper's MMA. All 128 threads of a warpgroup make each call, and go on while the tensor cores work.

A tile in shared memory has rows of 16, 32, 64 or 128 bytes. All but the first kind are swizzled, as a tensor copy with
that swizzle leaves them. A wider tile is several such panels: an array of (panel, row, column).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpusim.cuda.compiler.array_registers import ArrayRegisters
from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.compiler.types import BOOL, F32, S32, U32, U64, Problem, Type
from gpusim.cuda.compiler.values import compute, constant_integer, convert, describe, type_of
from gpusim.cuda.tensor_cores import input_name, pack_fragment, register_group
from gpusim.ptx.ir import Group, Immediate, Operand

__all__ = ["commit", "fence", "mma", "wait"]

_ROWS, _DEPTH_BYTES = 64, 32
_SUM_TYPES = {"f16": F32, "bf16": F32, "tf32": F32, "e4m3": F32, "e5m2": F32, "s8": S32, "u8": S32}
_MIXTURES = ({"s8", "u8"}, {"e4m3", "e5m2"})
_SWIZZLE_CODES = {16: 0, 128: 1, 64: 2, 32: 3}
"""By the bytes in a row."""
_FIELD_MASK = 0x3FFF
"""A descriptor has 14 bits for an address or a stride, which it counts in units of 16 bytes."""


class _Matrix(NamedTuple):
    """A or B, as the instruction takes it."""

    operand: Operand
    type: Type
    extent: int
    """M or N."""
    depth: int


def _in_shared_memory(tile: Any, is_k_major: bool) -> _Matrix:
    """In a K-major tile, k runs along each row."""
    if not (isinstance(tile, KernelArray) and tile.space == "shared" and tile.ndim in (2, 3)):
        raise Problem(f"`wgmma` cannot multiply {describe(tile)}", "give a shared array of two or three dimensions")
    panels, rows, columns = (1, *tile.shape)[-3:]
    panel_bytes, row_bytes, element_bytes = (0, *tile.strides)[-3:]
    is_constant = all(isinstance(number, int) for number in (*tile.shape, *tile.strides))
    if not (is_constant and element_bytes == tile.itemsize and row_bytes in _SWIZZLE_CODES and panel_bytes % 16 == 0):
        help = "slice, with constant lengths, an array whose rows have 16, 32, 64 or 128 bytes"
        raise Problem(f"`wgmma` cannot read this part of `{tile.name}`", help)
    if panels > 1 and columns * element_bytes != row_bytes:
        raise Problem(f"this leaves gaps between the panels of `{tile.name}`", "take their whole rows")
    if not is_k_major and tile.itemsize != 2:
        raise Problem(f"a tile of {tile.type} must have k along its rows", "store A as M x K, and B as N x K")

    leading, stride = panel_bytes, 8 * row_bytes
    if row_bytes == 16 and not is_k_major:
        leading, stride = stride, leading
    layout = _SWIZZLE_CODES[row_bytes] << 62 | (stride >> 4) << 32 | (leading >> 4) << 16
    start = convert(tile.pointer + tile.displacement, U32) >> 4
    descriptor = compute("or.b64", U64, convert(start & _FIELD_MASK, U64).register, Immediate(layout))
    extent, depth = (rows, panels * columns) if is_k_major else (panels * columns, rows)
    return _Matrix(descriptor.register, tile.type, extent, depth)


def _in_registers(fragment: Sequence[Any]) -> _Matrix:
    """Each warp holds 16 rows of A, as for `cuda.mma`."""
    type = type_of(fragment[0]) if fragment else F32
    values = len(fragment) * (2 if type.is_pair else 1)
    return _Matrix(register_group(pack_fragment(tuple(fragment), type.half)), type.half, _ROWS, 2 * values)


def _sum_registers(sums: Any, type: Type, count: int) -> Group:
    if not (isinstance(sums, KernelArray) and isinstance(sums.base, ArrayRegisters) and sums.contiguous):
        raise Problem("the sums must be in registers", "use `cuda.local.array`, and index it only with constants")
    if sums.type != type or sums.size != count:
        raise Problem(f"each thread holds {count} sums of {type}, not {sums.size} of {sums.type}", "that is N / 2")
    return Group(sums.base.registers[sums.displacement // sums.itemsize :][:count])


def mma(
    a: Any, b: Any, sums: Any, transpose_a: bool = False, transpose_b: bool = False, accumulate: Any = True
) -> None:
    """Start `sums += A B`, or `sums = A B` if `accumulate` is false. A is 64 x K, B is K x N, and K spans 32 bytes.

    With `transpose_a`, `a` is stored as K x 64; with `transpose_b`, `b` as N x K. `a` may also be this lane's fragment.
    """
    is_shared = isinstance(a, KernelArray) and a.space == "shared"
    if transpose_a and not is_shared:
        raise Problem("only a tile in shared memory can be transposed", "leave out `transpose_a`")
    left = _in_shared_memory(a, is_k_major=not transpose_a) if is_shared else _in_registers(unrolled(a))
    right = _in_shared_memory(b, is_k_major=bool(transpose_b))
    inputs = [input_name(matrix.type) for matrix in (left, right)]
    if inputs[0] not in _SUM_TYPES or (inputs[0] != inputs[1] and set(inputs) not in _MIXTURES):
        raise Problem(
            f"`wgmma` does not multiply {left.type} by {right.type}", "use float16, bfloat16, float32, float8 or int8"
        )
    sum_type, n, k = _SUM_TYPES[inputs[0]], right.extent, _DEPTH_BYTES // left.type.size
    step = 16 if sum_type == S32 and n > 32 else 8
    if (left.extent, left.depth, right.depth) != (_ROWS, k, k) or n % step or not 0 < n <= 256:
        message = f"no `wgmma` multiplies {left.extent} x {left.depth} by {right.depth} x {n}"
        raise Problem(message, f"give 64 x {k} and {k} x N, where N is a multiple of {step} up to 256")

    scales = [1, 1] if sum_type == F32 else []
    is_mn_major = [*([transpose_a] if is_shared else []), not transpose_b] if left.type.size == 2 else []
    current_builder().emit(
        f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{sum_type.name}.{inputs[0]}.{inputs[1]}",
        *(_sum_registers(sums, sum_type, n // 2), left.operand, right.operand, convert(accumulate, BOOL).register),
        *(Immediate(int(option)) for option in (*scales, *is_mn_major)),
    )


def fence() -> None:
    """Call it before the first `mma`, and whenever this thread has used the sums or changed a fragment since."""
    current_builder().emit("wgmma.fence.sync.aligned")


def commit() -> None:
    """Close the group of MMAs that this warpgroup has started since the last call."""
    current_builder().emit("wgmma.commit_group.sync.aligned")


def wait(pending: int = 0) -> None:
    """Wait until at most `pending` groups are still running. Only then may their sums and tiles be touched."""
    current_builder().emit("wgmma.wait_group.sync.aligned", Immediate(max(constant_integer(pending, "`pending`"), 0)))
