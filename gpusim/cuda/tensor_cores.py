"""`mma` and `ldmatrix`. `gpusim mma` draws which lane holds which element."""

from functools import reduce
from typing import Any

from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.expressions import unrolled
from gpusim.cuda.compiler.types import F16, F32, S32, U32, Problem, Type, common_type
from gpusim.cuda.compiler.values import Value, convert, halves, pair, type_of
from gpusim.cuda.memory import element_at
from gpusim.layout.fragments import mma_atoms
from gpusim.ptx.ir import Group

_SUMS = {"f16": (F16, F32), "bf16": (F32,), "tf32": (F32,), "s8": (S32,), "u8": (S32,)}


def _registers(items: tuple[Any, ...], element: Type) -> list[Value]:
    """A fragment's values, packed into 32-bit registers."""
    if any(type_of(item).is_pair for item in items):
        return [convert(item, Type(f"{element.name}x2")) for item in items]
    if element.size == 2:
        return [pair(low, high, Type(f"{element.name}x2")) for low, high in zip(items[::2], items[1::2])]
    if element.size == 1:
        parts: list[Any] = [convert(item, U32) for item in items]
        words = (
            sum((part & 0xFF) << 8 * n for n, part in enumerate(parts[at : at + 4])) for at in range(0, len(parts), 4)
        )
        return [convert(word, U32) for word in words]
    return [convert(item, element) for item in items]


def mma(a: Any, b: Any, c: Any) -> Any:
    """One tensor-core instruction by the whole warp: returns this lane's values of A B + C, as a tuple.

    `a`, `b` and `c` are this lane's fragments: tuples, local arrays or tensors, of elements or of `half2`s. Their
    types and lengths choose the instruction; 8, 4 and 4 halves make m16n8k16. float32 inputs are read as tf32.
    """
    fragments = [unrolled(fragment) for fragment in (a, b, c)]
    if not all(fragments):
        raise Problem("a fragment cannot be empty", "`gpusim mma` shows what each lane holds")
    types = [reduce(common_type, map(type_of, fragment)) for fragment in fragments]
    lengths = [len(fragment) * (2 if type.is_pair else 1) for fragment, type in zip(fragments, types)]
    inputs, other = ("tf32" if type == F32 else type.half.name for type in types[:2])
    total = (F32 if types[0].is_float else S32) if types[2].weak else types[2].half
    if total not in _SUMS.get(inputs, ()) or (inputs != other and {inputs, other} != {"s8", "u8"}):
        help = "use float16 with float16 or float32; bfloat16 or float32 with float32; or int8 with int32"
        raise Problem(f"no tensor core multiplies {types[0]} by {types[1]} into {types[2]}", help)
    shapes = {tuple(atom.elements(matrix).shape[1] for matrix in "abc"): atom for atom in mma_atoms(inputs)}
    if (atom := shapes.get(tuple(lengths))) is None:
        help = "give " + ", or ".join(f"{counts} for {atom.name}" for counts, atom in shapes.items())
        raise Problem(f"no `mma` has {tuple(lengths)} elements of A, B and C in each lane", help)

    builder = building()
    sources = [_registers(*pair) for pair in zip(fragments, (types[0].half, types[1].half, total))]
    results = [Value(builder.register(value.type), value.type) for value in sources[2]]
    spelling = f"mma.sync.aligned.{atom.name}.row.col.{total.name}.{inputs}.{other}.{total.name}"
    builder.emit(spelling, *(Group(tuple(value.register for value in group)) for group in (results, *sources)))
    return (
        tuple(half for value in results for half in halves(value))
        if total == F16 and not types[2].is_pair
        else tuple(results)
    )


def ldmatrix(array: Any, index: Any, count: int = 4, transpose: bool = False) -> Any:
    """The warp loads `count` 8 x 8 matrices of 16-bit floats from shared memory. Each lane gets a `half2` of each.

    Lanes 8i to 8i + 7 each point, with `index`, at one row of matrix i.
    """
    builder, row = building(), element_at(array, index)
    if (
        row.space != "shared"
        or row.type.name not in ("f16", "bf16")
        or not isinstance(count, int)
        or count not in (1, 2, 4)
    ):
        raise Problem(
            "`ldmatrix` loads 1, 2 or 4 matrices of float16 or bfloat16 from shared memory", "stage the tile there"
        )
    type = Type(f"{row.type.name}x2")
    results = tuple(Value(builder.register(type), type) for _ in range(count))
    spelling = f"ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * bool(transpose)}.shared.b16"
    builder.emit(spelling, Group(tuple(value.register for value in results)), row.address)
    return results
