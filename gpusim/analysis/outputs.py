"""Who wrote an output: one element's history, or the owner of every element."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpusim.analysis.exact import Rounding
from gpusim.analysis.provenance import Node, Walker, author
from gpusim.analysis.recording import MAX_EVENTS, Recording
from gpusim.diagnostics import InputError, did_you_mean
from gpusim.machine.allocations import Allocation, ArrayView
from gpusim.machine.decode import Op
from gpusim.machine.job import Job, PlacedArray
from gpusim.machine.lanes import lane_of
from gpusim.machine.memory import RESERVED_SHARED, Access
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import FORMAT_OF, Array
from gpusim.ptx.effects import Operation

MAX_TRACED_BLOCKS = 16
"""Of the blocks whose atomics make one output."""
MAX_TRACED_ATOMICS = 20_000
_ELEMENT = re.compile(r"\s*(\w+(?:(?:\.|->)\w+)*)\s*((?:\[\s*-?\d{1,18}(?:\s*,\s*-?\d{1,18})*\s*\]\s*)*)")


def named_arrays(job: Job) -> list[PlacedArray]:
    """A program's allocations, under the host's names, and then the array arguments, under the parameters'."""
    allocations = [allocation for allocation in job.memory if allocation.host_name]
    on_host = [PlacedArray(-1, replace(each.view, name=each.host_name), each) for each in allocations]
    return [*on_host, *job.arrays]


def shared_names(job: Job) -> list[str]:
    names = (job.program.view_of(variable, variable.nbytes).name for variable in job.program.shared.values())
    return [name for name in dict.fromkeys(names) if not name.startswith(RESERVED_SHARED)]


def find_array(job: Job, name: str, or_shared: bool = False) -> PlacedArray:
    """`or_shared` says that the caller takes shared arrays too, so that an error lists them."""
    arrays = {array.view.name: array for array in named_arrays(job)}
    if name not in arrays:
        names = [*arrays, *(shared_names(job) if or_shared else ())]
        message = f"the kernel has no array `{name}`; its arrays are {', '.join(names)}. {did_you_mean(name, names)}"
        raise InputError(message.strip())
    return arrays[name]


def array_name(element: str) -> str:
    if not (found := _ELEMENT.fullmatch(element)):
        raise InputError(f'cannot read {element!r} as an element; write it like "y[3]" or "c[2, 5]"')
    return found[1]


def offset_in(view: ArrayView, element: str) -> int:
    """Of an element such as "c[2, 5]" or "c[2][5]"."""
    index = [int(digits) for digits in re.findall(r"-?\d+", element.partition("[")[2])]
    if len(index) == 1 and view.rank > 1 and 0 <= index[0] < np.prod(view.shape):  # a flat index, as in C
        index = [int(at) for at in np.unravel_index(index[0], view.shape)]
    if len(index) != view.rank or not all(-extent <= at < extent for at, extent in zip(index, view.shape)):
        raise InputError(f"there is no {element.strip()}: `{view.name}` has shape {view.shape}")
    return view.offset + sum(at % extent * stride for at, extent, stride in zip(index, view.shape, view.byte_strides))


class Element(NamedTuple):
    """One element of an array argument."""

    allocation: Allocation
    view: ArrayView
    offset: int

    @classmethod
    def named(cls, job: Job, text: str) -> Element:
        _, view, allocation = find_array(job, array_name(text), or_shared=True)
        return cls(allocation, view, offset_in(view, text))

    @property
    def name(self) -> str:
        return self.view.element(self.offset)

    def value_in(self, data: Array) -> Any:
        return data[self.offset : self.offset + self.view.dtype.itemsize].view(self.view.dtype)[0]

    def writers(self, access: Access, shape: tuple[int, int]) -> list[list[int]]:
        """The (row, thread) of each lane that writes this element in an access."""
        if access.kind == "load" or access.region.allocation is not self.allocation:
            return []
        hits = access.mask & (access.offset <= self.offset) & (self.offset < access.offset + access.size)
        lanes: list[list[int]] = np.argwhere(np.broadcast_to(hits, shape)).tolist()
        return lanes


class _Write(NamedTuple):
    op: Op
    block: int
    thread: int
    before: Any
    """For an atomic, the value that it found; None for a plain store."""
    operand: Any


class History(Observer):
    """The writes to one element, from its last plain store on."""

    def __init__(self, element: Element) -> None:
        self.element = element
        self.writes: list[_Write] = []
        self.last_block: int | None = None
        self._count = 0
        """How many there are. Too many to trace are only counted."""

    def on_effect(self, step: Step) -> None:
        element, dtype = self.element, self.element.view.dtype
        for access in step.accesses:
            if access.values is None:
                continue
            writers = element.writers(access, step.batch.shape)
            if writers and access.kind == "store":
                self.writes, self._count, writers = [], 0, writers[-1:]
            self._count += len(writers)
            self.last_block = step.batch.blocks[writers[-1][0]] if writers else self.last_block
            for row, thread in writers if self._count <= MAX_TRACED_ATOMICS else ():
                before = operand = None
                if access.kind != "store" and access.size >= dtype.itemsize:
                    byte = element.offset - int(lane_of(access.offset, row, thread))
                    brought = access.copied_from[0].values if access.copied_from else step.inputs[-1]
                    assert brought is not None
                    raw = (lane_of(x, row, thread).tobytes()[byte:] for x in (access.values, brought))
                    before, operand = (np.frombuffer(data, dtype, 1)[0] for data in raw)
                issuer = thread if access.issuer is None else int(lane_of(access.issuer, row, thread))
                self.writes.append(_Write(step.op, step.batch.blocks[row], issuer, before, operand))

    def tree(self, value: Any, record: Callable[[int], Recording]) -> Node:
        """The tree behind the element's final `value`. `record` gives the recording of a block."""
        element = self.element
        if self._count > MAX_TRACED_ATOMICS:
            raise InputError(
                f"{element.name} = {value} is made by {self._count:,} atomic updates, and at most "
                f"{MAX_TRACED_ATOMICS:,} can be traced; use a smaller size"
            )
        if not self.writes:
            return Node("input", f"{element.name}, which the kernel never writes", value)
        stored = {block: _stored_by_thread(record(block), element) for block in self._blocks_to_trace(value)}

        # Going backwards, each write left what the next one found.
        chain, after = [], value
        for write in reversed(self.writes):
            traced = stored.get(write.block, {}).get(write.thread)
            shown = after if write.before is None else write.operand
            brought = traced.pop() if traced else Node("untraced", f"from block {write.block}, not traced", shown)
            chain.append((write, brought, after))
            after = write.before

        node: Node | None = None
        for write, brought, after in reversed(chain):
            node = brought if write.before is None else self._atomic_node(write, node, brought, after)
        assert node
        last = self.writes[-1]
        return Node("memory", element.name, value, last.op.instruction.place, last.thread, children=[node])

    def _blocks_to_trace(self, value: Any) -> list[int]:
        """The last ones. But of many, only one matters if the result is not finite: the first that made it so."""
        blocks = list(dict.fromkeys(write.block for write in self.writes))
        if len(blocks) > MAX_TRACED_BLOCKS and value.dtype in FORMAT_OF and not np.isfinite(value):
            left_behind = [*(write.before for write in self.writes[1:]), value]
            for write, left in zip(self.writes, left_behind):
                if left is not None and not np.isfinite(left):
                    return [write.block]
        return blocks[-MAX_TRACED_BLOCKS:]

    def _atomic_node(self, write: _Write, earlier: Node | None, brought: Node, after: Any) -> Node:
        operation, rounding = write.op.effects.operation, None
        earlier = earlier or Node("input", f"{self.element.name} before the launch", write.before)
        if operation is Operation.ADD and self.element.view.dtype in FORMAT_OF:
            rounding = Rounding(operation, (write.before, brought.value), after)
        label = f"atomic {operation} by block {write.block}"
        return Node("operation", label, after, write.op.instruction.place, write.thread, rounding, [earlier, brought])


def _stored_by_thread(recording: Recording, element: Element) -> dict[int, list[Node]]:
    """For each thread of a block, the tree behind each value that it wrote to the element."""
    if recording.cut:
        raise InputError(
            f"block {recording.block} runs over {MAX_EVENTS:,} instructions, too many to trace; use a smaller size"
        )
    walker, stored = Walker(recording), dict[int, list[Node]]()
    for number, event in enumerate(recording.events):
        for access in event.accesses:
            for _, thread in element.writers(access, (1, recording.job.geometry.width)):
                node = walker.explain_stored(number, access, element.offset, thread, element.view.dtype)
                stored.setdefault(author(access, thread), []).append(node)
    return stored


class Owners(Observer):
    """For each element of each array argument, the thread of the grid that stored it last, or -1."""

    def __init__(self, job: Job) -> None:
        self._job, self._arguments = job, {array.allocation for array in named_arrays(job)}
        self._owners: dict[Allocation, Array] = {}

    def on_effect(self, step: Step) -> None:
        batch = step.batch
        for access in step.accesses:
            allocation = access.region.allocation
            if access.kind == "load" or allocation is None or allocation not in self._arguments:
                continue
            size = access.region.views[0].dtype.itemsize
            if allocation not in self._owners:
                self._owners[allocation] = np.full(allocation.nbytes // size, -1)
            thread = (batch.rows + batch.blocks.start) * batch.geometry.width + batch.geometry.thread_ids
            offset, active = (np.broadcast_to(x, batch.shape) for x in (access.offset, access.mask))
            elements = offset[active][:, None] // size + np.arange(max(access.size // size, 1))
            self._owners[allocation][elements] = thread[active][:, None]

    def last_written(self) -> str:
        if not self._owners:
            raise InputError("the kernel writes no array, so there is nothing to draw")
        return [array.view.name for array in named_arrays(self._job) if array.allocation in self._owners][-1]

    def of(self, name: str) -> Array:
        """In the shape of that array."""
        _, view, allocation = find_array(self._job, name)
        if allocation not in self._owners:
            raise InputError(f"the kernel never writes `{name}`; name an output")
        size, owners = view.dtype.itemsize, self._owners[allocation]
        strides = [stride // size * owners.itemsize for stride in view.byte_strides]
        return np.ndarray(view.shape, owners.dtype, owners, view.offset // size * owners.itemsize, strides)
