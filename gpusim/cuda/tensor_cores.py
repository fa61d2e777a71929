"""The tensor-core intrinsics `mma` and `ldmatrix`.

A matrix is spread over the lanes of a warp, and a lane's share of it is a fragment. The command `gpusim mma` draws
which lane holds which element.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.compiler.types import F16, F32, S32, U32, Problem, Type, common_type
from gpusim.cuda.compiler.values import Value, convert, halves, pair, type_of
from gpusim.cuda.memory import element_at
from gpusim.layout.fragments import mma_atoms
from gpusim.ptx.ir import Group

_ACCUMULATOR_TYPES = {"f16": (F16, F32), "bf16": (F32,), "tf32": (F32,), "s8": (S32,), "u8": (S32,)}
"""For each type of A and B, the types that C may have."""


def pack_fragment(items: tuple[Any, ...], element: Type) -> list[Value]:
    """A fragment's values, packed into 32-bit registers."""
    if any(type_of(item).is_pair for item in items):
        return [convert(item, Type(f"{element.name}x2")) for item in items]
    if element.size == 2:
        return [pair(low, high, Type(f"{element.name}x2")) for low, high in zip(items[::2], items[1::2])]
    if element.size == 1:
        widened = [convert(item, U32) for item in items]
        return [_pack_bytes(widened[first : first + 4]) for first in range(0, len(widened), 4)]
    return [convert(item, element) for item in items]


def _pack_bytes(values: list[Value]) -> Value:
    """The low byte of each of four values, in one register. The first is the least significant."""
    word = sum((value & 0xFF) << 8 * position for position, value in enumerate(values))
    return convert(word, U32)


def input_name(type: Type) -> str:
    """How `mma` spells the type of A or B."""
    return "tf32" if type == F32 else type.half.name


def _accumulator_type(a: Type, b: Type, c: Type) -> Type:
    """The element type of C and of the result. Raises if no tensor core takes these three types."""
    default = F32 if a.is_float else S32  # for a C of literals, such as (0, 0, 0, 0)
    accumulator = default if c.weak else c.half
    inputs = {input_name(a), input_name(b)}
    inputs_agree = len(inputs) == 1 or inputs == {"s8", "u8"}
    if not inputs_agree or accumulator not in _ACCUMULATOR_TYPES.get(input_name(a), ()):
        help = "use float16 with float16 or float32; bfloat16 or float32 with float32; or int8 with int32"
        raise Problem(f"no tensor core multiplies {a} by {b} into {c}", help)
    return accumulator


def _shape_name(inputs: str, lengths: tuple[int, ...]) -> str:
    """The shape, such as `m16n8k16`, in which each lane holds these numbers of elements of A, B and C."""
    shapes = {tuple(atom.elements(matrix).shape[1] for matrix in "abc"): atom.name for atom in mma_atoms(inputs)}
    if lengths not in shapes:
        help = "give " + ", or ".join(f"{counts} for {name}" for counts, name in shapes.items())
        raise Problem(f"no `mma` has {lengths} elements of A, B and C in each lane", help)
    return shapes[lengths]


def mma(a: Any, b: Any, c: Any) -> Any:
    """One tensor-core instruction by the whole warp: returns this lane's values of A B + C, as a tuple.

    `a`, `b` and `c` are this lane's fragments: tuples, local arrays or tensors, of elements or of `half2`s. Their
    types and lengths choose the instruction; 8, 4 and 4 halves make m16n8k16. float32 inputs are read as tf32.
    """
    fragments = [unrolled(fragment) for fragment in (a, b, c)]
    if not all(fragments):
        raise Problem("a fragment cannot be empty", "`gpusim mma` shows what each lane holds")
    types = [reduce(common_type, map(type_of, fragment)) for fragment in fragments]
    a_type, b_type, c_type = types
    accumulator = _accumulator_type(a_type, b_type, c_type)
    lengths = tuple(len(fragment) * (2 if type.is_pair else 1) for fragment, type in zip(fragments, types))
    shape = _shape_name(input_name(a_type), lengths)

    builder = current_builder()
    a_registers, b_registers, c_registers = map(pack_fragment, fragments, (a_type.half, b_type.half, accumulator))
    results = [Value(builder.register(value.type), value.type) for value in c_registers]
    suffix = f"{accumulator.name}.{input_name(a_type)}.{input_name(b_type)}.{accumulator.name}"
    operands = map(register_group, (results, a_registers, b_registers, c_registers))
    builder.emit(f"mma.sync.aligned.{shape}.row.col.{suffix}", *operands)
    if accumulator == F16 and not c_type.is_pair:  # C came as single halves, so the result is unpacked to match
        return tuple(half for value in results for half in halves(value))
    return tuple(results)


def register_group(values: Sequence[Value]) -> Group:
    return Group(tuple(value.register for value in values))


def ldmatrix(array: Any, index: Any, count: int = 4, transpose: bool = False) -> Any:
    """The warp loads `count` 8 x 8 matrices of 16-bit floats from shared memory. Each lane gets a `half2` of each.

    Lanes 8i to 8i + 7 each point, with `index`, at one row of matrix i.
    """
    builder = current_builder()
    row = element_at(array, index)
    is_valid_count = isinstance(count, int) and count in (1, 2, 4)
    if row.space != "shared" or row.type.name not in ("f16", "bf16") or not is_valid_count:
        raise Problem(
            "`ldmatrix` loads 1, 2 or 4 matrices of float16 or bfloat16 from shared memory", "stage the tile there"
        )
    type = Type(f"{row.type.name}x2")
    results = tuple(Value(builder.register(type), type) for _ in range(count))
    trans = ".trans" if transpose else ""
    builder.emit(f"ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16", register_group(results), row.address)
    return results
