"""Which bytes of an instruction's results depend on which bytes of its operands.

Bytes matter because a register often holds two halves, of which only one is garbage, or only one is stored.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL
from gpusim.numerics.formats import Array

_WHOLE = slice(None)


class Step(Protocol):
    """A step as it runs, or as it was recorded."""

    op: Op
    inputs: list[Array]
    outputs: list[Array]


class Route(NamedTuple):
    """In the lanes of `when`, all of `output_bytes` depend on all of `input_bytes`."""

    output: int
    output_bytes: slice
    input: int
    input_bytes: slice
    when: Array = ALL


def _byte(index: int, count: int = 1) -> slice:
    return slice(index, index + count)


def _constant(step: Step, index: int) -> int | None:
    """An operand's value, if every lane has the same."""
    return int(step.inputs[index].item()) if step.inputs[index].size == 1 else None


def routes(step: Step) -> Iterator[Route]:
    """For instructions that stay within a lane and touch no memory."""
    form, inputs, outputs = step.op.form, step.inputs, step.outputs
    opcode, size = form.opcode, outputs[0].itemsize if outputs else 0
    if opcode == "mov" or (opcode == "cvt" and form["T"][0] in "su" and form["A"][0] in "su" and "sat" not in form):
        yield from _moved(step)
    elif opcode == "selp":
        yield Route(0, _WHOLE, 2, _WHOLE)
        for byte in range(size):
            yield from (
                Route(0, _byte(byte), 0, _byte(byte), inputs[2]),
                Route(0, _byte(byte), 1, _byte(byte), ~inputs[2]),
            )
    elif opcode in ("and", "or", "xor"):
        yield from _bitwise(step)
    elif opcode in ("shl", "shr") and (count := _constant(step, 1)) is not None and inputs[0].dtype.kind == "u":
        for byte in range(size):
            low = 8 * byte + (-count if opcode == "shl" else count)
            if -8 < low < 8 * size:
                yield Route(0, _byte(byte), 0, slice(max(low // 8, 0), (low + 7) // 8 + 1))
    elif opcode == "prmt" and "MODE" not in form and (selector := _constant(step, 2)) is not None:
        yield from (Route(0, _byte(b), selector >> 4 * b + 2 & 1, _byte(selector >> 4 * b & 3)) for b in range(4))
    elif opcode == "cvt" and len(inputs) == 2:
        yield from (Route(0, _byte(half * size // 2, size // 2), 1 - half, _WHOLE) for half in range(2))
    elif form.get("T", "").endswith("x2") and size == 4 and all(value.itemsize == 4 for value in inputs):
        yield from (Route(0, _byte(b, 2), i, _byte(b, 2)) for i in range(len(inputs)) for b in (0, 2))
    else:
        yield from (Route(o, _WHOLE, i, _WHOLE) for o in range(len(outputs)) for i in range(len(inputs)))


def _moved(step: Step) -> Iterator[Route]:
    """The operands' bytes, side by side, become the results' bytes, side by side."""
    sources = [(index, byte) for index, value in enumerate(step.inputs) for byte in range(value.itemsize)]
    targets = [(index, byte) for index, value in enumerate(step.outputs) for byte in range(value.itemsize)]
    if sources and step.inputs[0].dtype.kind == "i":
        sources += sources[-1:] * (len(targets) - len(sources))  # sign extension
    yield from (Route(o, _byte(to), i, _byte(at)) for (o, to), (i, at) in zip(targets, sources))


def _bitwise(step: Step) -> Iterator[Route]:
    """x & 0 and x | 1 do not depend on x."""
    opcode, (a, b) = step.op.form.opcode, step.inputs
    for byte in range(a.itemsize):
        if a.dtype == bool:
            a_settles, b_settles = (a, b) if opcode == "or" else (~a, ~b)
        else:
            a_settles, b_settles = (x >> 8 * byte & 0xFF == (0xFF if opcode == "or" else 0) for x in (a, b))
        if opcode == "xor":
            a_settles = b_settles = ~ALL
        yield Route(0, _byte(byte), 0, _byte(byte), ~b_settles)
        yield Route(0, _byte(byte), 1, _byte(byte), ~a_settles)
