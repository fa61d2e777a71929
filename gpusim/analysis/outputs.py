"""Who wrote an output: one element's history, or the owner of every element."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from gpusim.analysis.exact import Rounding
from gpusim.analysis.provenance import Node, Walker
from gpusim.analysis.recording import MAX_EVENTS, Recording, record
from gpusim.diagnostics import InputError, did_you_mean
from gpusim.machine.decode import Op
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.lanes import lane_of
from gpusim.machine.memory import FAR_SHIFT, Access, ArrayView
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import FORMAT_OF, Array

MAX_TRACED_BLOCKS = 16
"""Of the blocks whose atomics make one output."""


def find_array(job: Job, name: str) -> tuple[int, ArrayView]:
    """The buffer that holds an array argument, and the array."""
    arrays = {view.name: (number, view) for number, buffer in enumerate(job.buffers) for view in buffer.views}
    if name not in arrays:
        raise InputError(
            (
                f"the kernel has no array `{name}`; its arrays are {', '.join(arrays)}. {did_you_mean(name, arrays)}"
            ).strip()
        )
    return arrays[name]


def _find_element(job: Job, text: str) -> tuple[int, ArrayView, int]:
    if not (found := re.fullmatch(r"\s*(\w+)\s*((?:\[\s*-?\d{1,18}(?:\s*,\s*-?\d{1,18})*\s*\]\s*)*)", text)):
        raise InputError(f'cannot read {text!r} as an element; write it like "y[3]" or "c[2, 5]"')
    (number, view), index = find_array(job, found[1]), [int(digits) for digits in re.findall(r"-?\d+", found[2])]
    if len(index) == 1 and view.rank > 1 and 0 <= index[0] < np.prod(view.shape):  # a flat index, as in C
        index = [int(at) for at in np.unravel_index(index[0], view.shape)]
    if len(index) != view.rank or not all(-extent <= at < extent for at, extent in zip(index, view.shape)):
        raise InputError(f"there is no {text.strip()}: `{view.name}` has shape {view.shape}")
    return (
        number,
        view,
        view.offset + sum(at % extent * stride for at, extent, stride in zip(index, view.shape, view.strides)),
    )


def _covers(access: Access, buffer: int, offset: int) -> Array | None:
    if access.kind == "load" or access.allocation.address >> FAR_SHIFT != buffer + 1:
        return None
    return np.asarray(access.mask & (access.offset <= offset) & (offset < access.offset + access.size))


class _Write(NamedTuple):
    op: Op
    block: int
    thread: int
    before: Any
    """For an atomic, the value that it found."""
    operand: Any


class _History(Observer):
    """The writes to one element, from its last plain store on."""

    def __init__(self, buffer: int, offset: int, view: ArrayView) -> None:
        self.buffer, self.offset, self.dtype = buffer, offset, view.dtype
        self.writes: list[_Write] = []

    def on_effect(self, step: Step) -> None:
        for access in step.accesses:
            if (hit := _covers(access, self.buffer, self.offset)) is None or access.values is None:
                continue
            for row, thread in np.argwhere(np.broadcast_to(hit, step.batch.shape)).tolist():
                byte, before, operand = self.offset - int(lane_of(access.offset, row, thread)), None, None
                if access.kind == "store":
                    self.writes.clear()
                elif access.size >= self.dtype.itemsize:
                    raw = (lane_of(x, row, thread).tobytes()[byte:] for x in (access.values, step.inputs[-1]))
                    before, operand = (np.frombuffer(data, self.dtype, 1)[0] for data in raw)
                self.writes.append(_Write(step.op, step.batch.blocks[row], thread, before, operand))


def explain(job: Job, element: str) -> Node:
    """The tree behind one element of an array argument, as it is after the launch."""
    buffer, view, offset = _find_element(job, element)
    history = _History(buffer, offset, view)
    data = Run(job, [history]).execute().buffers[buffer]
    value = data[offset : offset + view.dtype.itemsize].view(view.dtype)[0]
    if not history.writes:
        return Node("input", f"{view.element(offset)}, which the kernel never writes", value)

    blocks = list(dict.fromkeys(write.block for write in history.writes))[-MAX_TRACED_BLOCKS:]
    stored = {block: _stored_by_thread(record(job, block), buffer, offset, view) for block in blocks}
    node, after = None, value
    chain = []
    for write in reversed(history.writes):
        mine = stored.get(write.block, {}).get(write.thread)
        shown = after if write.before is None else write.operand
        part = mine.pop() if mine else Node("untraced", f"from block {write.block}, not traced", shown)
        chain.append((write, part, after))
        after = write.before
    for write, part, after in reversed(chain):
        if write.before is not None:
            earlier, operation = (
                node or Node("input", f"{view.element(offset)} before the launch", write.before),
                write.op.form["OP"],
            )
            rounding = (
                Rounding("add", (write.before, part.value), after)
                if operation == "add" and view.dtype in FORMAT_OF
                else None
            )
            label = f"atomic {operation} by block {write.block}"
            part = Node("operation", label, after, write.op.instruction.place, write.thread, rounding, [earlier, part])
        node = part
    assert node
    last = history.writes[-1]
    return Node("memory", view.element(offset), value, last.op.instruction.place, last.thread, children=[node])


def _stored_by_thread(recording: Recording, buffer: int, offset: int, view: ArrayView) -> dict[int, list[Node]]:
    if recording.cut:
        raise InputError(
            f"block {recording.block} runs over {MAX_EVENTS:,} instructions, too many to trace; use a smaller size"
        )
    walker, stored = Walker(recording), dict[int, list[Node]]()
    for number, event in enumerate(recording.events):
        for access in event.accesses:
            hit = _covers(access, buffer, offset)
            for thread in (
                () if hit is None else np.flatnonzero(np.broadcast_to(hit, (1, recording.job.geometry.width))).tolist()
            ):
                position = access.position + offset - int(lane_of(access.offset, 0, thread))
                stored.setdefault(thread, []).append(
                    walker.explain_operand(walker.stored_piece(number, thread, position, view.dtype))
                )
    return stored


class Owners(Observer):
    """For each element of each buffer, the thread of the grid that stored it last, or -1."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.by_buffer: dict[int, Array] = {}

    def on_effect(self, step: Step) -> None:
        batch = step.batch
        for access in step.accesses:
            number = (access.allocation.address >> FAR_SHIFT) - 1
            if access.kind != "load" and 0 <= number < len(self._job.buffers):
                size = access.allocation.views[0].dtype.itemsize
                owners = self.by_buffer.setdefault(number, np.full(access.allocation.nbytes // size, -1))
                who = (batch.rows + batch.blocks.start) * batch.geometry.width + batch.geometry.thread_ids
                offset, active = (np.broadcast_to(x, batch.shape) for x in (access.offset, access.mask))
                owners[offset[active][:, None] // size + np.arange(max(access.size // size, 1))] = who[active][:, None]

    def last_written(self) -> str:
        if not self.by_buffer:
            raise InputError("the kernel writes no array, so there is nothing to draw")
        return self._job.buffers[max(self.by_buffer)].views[-1].name

    def of(self, name: str) -> Array:
        """In the shape of that array."""
        number, view = find_array(self._job, name)
        if number not in self.by_buffer:
            raise InputError(f"the kernel never writes `{name}`; name an output")
        size, owners = view.dtype.itemsize, self.by_buffer[number]
        strides = [stride // size * owners.itemsize for stride in view.strides]
        return np.ndarray(view.shape, owners.dtype, owners, view.offset // size * owners.itemsize, strides)
