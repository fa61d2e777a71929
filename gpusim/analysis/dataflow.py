"""Which bytes of an instruction's results depend on which bytes of its operands.

Bytes matter because a register often holds two halves, of which only one is garbage, or only one is stored.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL, NONE
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

_WHOLE = slice(None)


class ExecutedOp(Protocol):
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


def _constant(step: ExecutedOp, index: int) -> int | None:
    """An operand's value, if every lane has the same."""
    return int(step.inputs[index].item()) if step.inputs[index].size == 1 else None


def routes(step: ExecutedOp) -> Iterator[Route]:
    """For instructions that stay within a lane and touch no memory."""
    operation, inputs, outputs = step.op.effects.operation, step.inputs, step.outputs
    size = outputs[0].itemsize if outputs else 0
    is_logical_shift = operation in (Operation.SHL, Operation.SHR) and inputs[0].dtype.kind == "u"
    if operation in (Operation.MOVE, Operation.RESIZE):
        yield from _moved(step)
    elif operation is Operation.SELECT:
        yield Route(0, _WHOLE, 2, _WHOLE)
        for byte in range(size):
            yield Route(0, _byte(byte), 0, _byte(byte), when=inputs[2])
            yield Route(0, _byte(byte), 1, _byte(byte), when=~inputs[2])
    elif operation in (Operation.AND, Operation.OR, Operation.XOR):
        yield from _bitwise(step)
    elif is_logical_shift and (count := _constant(step, 1)) is not None:
        for byte in range(size):
            lowest_bit = 8 * byte + (-count if operation is Operation.SHL else count)
            if -8 < lowest_bit < 8 * size:
                yield Route(0, _byte(byte), 0, slice(max(lowest_bit // 8, 0), (lowest_bit + 7) // 8 + 1))
    elif operation is Operation.PERMUTE and (selector := _constant(step, 2)) is not None:
        for byte in range(4):
            operand, source_byte = divmod(selector >> 4 * byte & 7, 4)
            yield Route(0, _byte(byte), operand, _byte(source_byte))
    elif operation is Operation.CVT and len(inputs) == 2:  # The first operand becomes the upper half.
        yield from (Route(0, _byte(half * size // 2, size // 2), 1 - half, _WHOLE) for half in range(2))
    elif step.op.effects.packed and size == 4 and all(value.itemsize == 4 for value in inputs):
        yield from (Route(0, _byte(half, 2), index, _byte(half, 2)) for index in range(len(inputs)) for half in (0, 2))
    else:
        yield from (Route(o, _WHOLE, i, _WHOLE) for o in range(len(outputs)) for i in range(len(inputs)))


def _moved(step: ExecutedOp) -> Iterator[Route]:
    """The operands' bytes, side by side, become the results' bytes, side by side."""
    sources = [(index, byte) for index, value in enumerate(step.inputs) for byte in range(value.itemsize)]
    targets = [(index, byte) for index, value in enumerate(step.outputs) for byte in range(value.itemsize)]
    if sources and step.inputs[0].dtype.kind == "i":
        sources += sources[-1:] * (len(targets) - len(sources))  # sign extension
    yield from (Route(o, _byte(to), i, _byte(at)) for (o, to), (i, at) in zip(targets, sources))


def _bitwise(step: ExecutedOp) -> Iterator[Route]:
    """Where one operand decides the result alone, as in x & 0 or x | 1, the other does not matter."""
    operation, (a, b) = step.op.effects.operation, step.inputs

    def decides(x: Array, byte: int) -> Array:
        if operation is Operation.XOR:
            return NONE
        if x.dtype == bool:
            return x if operation is Operation.OR else ~x
        return np.asarray(x >> 8 * byte & 0xFF == (0xFF if operation is Operation.OR else 0))

    for byte in range(a.itemsize):
        yield Route(0, _byte(byte), 0, _byte(byte), when=~decides(b, byte))
        yield Route(0, _byte(byte), 1, _byte(byte), when=~decides(a, byte))
