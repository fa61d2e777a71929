"""Copies and memsets: checking their two ends as a GPU does, and moving the bytes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from gpusim.analysis.footprint import ByteSet, Touch
from gpusim.diagnostics import Finding, plural
from gpusim.machine.allocations import Allocation, MemoryKind, byte_flags
from gpusim.numerics.formats import Array
from gpusim.programs.call_sites import CallSite
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.program_memory import element_at
from gpusim.programs.queues import Action, NodeType
from gpusim.runtime.execution import report
from gpusim.runtime.schedule import Task
from gpusim.runtime.streams import Stream
from gpusim.runtime.tasks import host_copy, library_kernel

_ELEMENT_SIZES = (2, 4, 8, 12, 16)


class Direction(IntEnum):
    """As in `cudaMemcpyKind`."""

    HostToHost, HostToDevice, DeviceToHost, DeviceToDevice, Default = range(5)


@dataclass(frozen=True)
class Box:
    """How much is copied: `depth` slices, each of `height` rows of `width` bytes."""

    width: int
    height: int = 1
    depth: int = 1

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.depth

    @property
    def is_empty(self) -> bool:
        return not self.nbytes


@dataclass(frozen=True)
class End:
    """The source or the destination of a copy."""

    site: CallSite
    argument: int | None
    """Which argument of the call it is."""
    address: int
    box: Box
    pitch: int
    slice_pitch: int
    allocation: Allocation | None
    """None for the host's own memory."""

    @property
    def name(self) -> str:
        """As the call writes it."""
        otherwise = self.allocation.view.name if self.allocation else "the pointer"
        return otherwise if self.argument is None else self.site.argument(self.argument, otherwise)

    @property
    def offset(self) -> int:
        return self.address - (self.allocation.address if self.allocation else 0)

    @property
    def extent(self) -> int:
        """From its first byte to its last."""
        return (self.box.depth - 1) * self.slice_pitch + (self.box.height - 1) * self.pitch + self.box.width

    @property
    def is_dense(self) -> bool:
        return self.extent == self.box.nbytes

    def row_offsets(self) -> list[int]:
        slices, rows = range(self.box.depth), range(self.box.height)
        return [self.offset + z * self.slice_pitch + y * self.pitch for z in slices for y in rows]

    def within(self, flat: Array) -> Array:
        """Its part of an allocation's bytes, or of their flags, as (depth, height, width)."""
        shape, strides = (self.box.depth, self.box.height, self.box.width), (self.slice_pitch, self.pitch, 1)
        return np.ndarray(shape, flat.dtype, flat, self.offset, strides)

    def touches(self, writes: bool) -> list[Touch]:
        if self.allocation is None:
            return []
        members = None
        if not self.is_dense:
            self.within(flags := np.zeros(self.offset + self.extent, bool))[...] = True
            members = flags[self.offset :]
        return [Touch(self.allocation, ByteSet(self.offset, self.offset + self.extent, members), writes)]


def end_at(
    program: HostProgram, argument: int | None, address: int, box: Box, pitch: int = 0, slice_rows: int = 0
) -> End:
    pitch, allocation = pitch or box.width, program.memory.allocation_at(address)
    end = End(program.site, argument, address, box, pitch, pitch * (slice_rows or box.height), allocation)
    if not address:
        raise CudaError(
            "InvalidValue", f"`{end.name}` is a null pointer", "allocate it first, and check that this worked"
        )
    return end


def check_bounds(program: HostProgram, end: End, verb: str) -> None:
    """`verb` is "reads" or "writes"."""
    if (allocation := end.allocation) is None:
        return
    name = allocation.view.name
    if allocation.kind is MemoryKind.KERNEL_HEAP:
        cause = f"this {verb} {name}, but the host's calls cannot use what a kernel allocated"
        raise CudaError("InvalidValue", cause, "let a kernel copy it to memory from `cudaMalloc`")
    if not program.memory.is_live(allocation):
        cause = f"this {verb} `{name}`, which has been freed"
        raise CudaError("InvalidValue", cause, "free it after its last use", *allocation.origin, kind="copy-after-free")
    if not 0 <= end.offset <= allocation.nbytes - end.extent:
        start = f", from byte {end.offset:,} on" if end.offset else ""
        cause = f"this {verb} {plural(end.extent, 'byte')} of `{name}`{start}, but it has only {allocation.nbytes:,}"
        help = _overrun_help(end.extent, allocation.nbytes)
        raise CudaError("InvalidValue", cause, help, *allocation.origin, kind="copy-overrun")


def _overrun_help(wanted: int, available: int) -> str:
    if available and wanted % available == 0 and wanted // available in _ELEMENT_SIZES:
        return (
            f"the array is 1/{wanted // available} of that: check that it was allocated in bytes, "
            "with a `sizeof`, and for the same type"
        )
    return "sizes are in bytes; make them agree"


def _check_direction(program: HostProgram, target: End, source: End, direction: Direction) -> None:
    """A GPU refuses host memory where device memory is declared. It lets the opposite pass, but promises nothing."""
    if direction is Direction.Default:
        return

    def is_pageable(end: End) -> bool:
        return end.allocation is None and not program.memory.registration_at(end.address)

    def is_only_on_device(end: End) -> bool:
        return end.allocation is not None and end.allocation.kind is MemoryKind.DEVICE

    source_side, target_side = direction.name.split("To")
    right = "To".join("Host" if is_pageable(end) or _is_pinned(end) else "Device" for end in (source, target))
    help = f"the destination comes first, and then the source: swap them, or say `cudaMemcpy{right}`"
    ends = ((target, "destination", target_side), (source, "source", source_side))
    for end, role, side in ends:
        if side == "Device" and is_pageable(end):
            cause = f"the copy says `cudaMemcpy{direction.name}`, but its {role} `{end.name}` is host memory"
            raise CudaError("InvalidValue", cause, help, kind="copy-direction")
    for end, role, side in ends:
        if side == "Host" and end.allocation and is_only_on_device(end) and program.checks:
            cause = f"the copy says `cudaMemcpy{direction.name}`, but its {role} `{end.name}` is device memory"
            notes = (*end.allocation.origin, "an H100 copies it all the same, but CUDA leaves this undefined")
            report(Finding("copy-direction", cause, program.site.labels(), notes, help))
            return


def _is_pinned(end: End) -> bool:
    return end.allocation is not None and end.allocation.kind is MemoryKind.PINNED


def _check_host_block(program: HostProgram, end: End, verb: str) -> None:
    """A GPU cannot know the size of the host's arrays. It reads or overwrites whatever comes after them."""
    if end.allocation is None and 0 < (size := program.memory.heap_block_size(end.address)) < end.extent:
        cause = f"this {verb} {plural(end.extent, 'byte')} of the host's `{end.name}`, but it has only {size:,}"
        note = "a GPU would go past its end without an error, and might corrupt the heap"
        raise CudaError("InvalidValue", cause, _overrun_help(end.extent, size), note, kind="copy-overrun")


def check_count(program: HostProgram, end: End, size_argument: int) -> None:
    """Catch `n` where `n * sizeof(float)` was meant. A copy may well be of a part, so the source must show it too."""
    allocation, site, nbytes = end.allocation, program.site, end.extent
    if not program.checks or allocation is None or end.offset or allocation.nbytes % nbytes:
        return
    if allocation.nbytes // nbytes not in _ELEMENT_SIZES or "sizeof" in (
        size := site.argument(size_argument, "sizeof")
    ):
        return
    count = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", size)))
    whole_operand = (
        rf"[=,(]\s*(?:\(size_t\)\s*)?\(?{count}\)?\s*\*\s*sizeof|sizeof\s*\([^()]*\)\s*\*\s*\(?{count}\)?\s*[;,)]"
    )
    if re.search(whole_operand, site.code):
        message = f"`{size}` is a count of elements, so this covers only {nbytes:,} of the {allocation.nbytes:,} bytes"
        help = f"sizes are in bytes: write `{size} * sizeof(...)`"
        report(
            Finding(
                "count-for-bytes",
                f"{message} of `{allocation.view.name}`",
                site.labels(),
                tuple(allocation.origin),
                help,
            )
        )


def copy(program: HostProgram, target: End, source: End, kind: int, stream: Stream, is_async: bool) -> None:
    action = copy_action(program, target, source, kind)
    program.submit(stream, NodeType.MEMCPY, action)
    # NVIDIA's rules: only a copy within the device never blocks the host, and one into pageable memory always does.
    within_device = all(
        end.allocation and not program.memory.is_host_visible(end.allocation) for end in (target, source)
    )
    into_pageable = target.allocation is None and not program.memory.registration_at(target.address)
    if (into_pageable if is_async else not within_device) and not program.capture_of(stream):
        program.wait_for(stream)


def copy_action(program: HostProgram, target: End, source: End, kind: int) -> Action:
    if kind not in list(Direction):
        raise CudaError("InvalidMemcpyDirection", f"there is no direction {kind}", "give a `cudaMemcpyKind`")
    _check_direction(program, target, source, Direction(kind))
    for end, verb in ((target, "writes"), (source, "reads")):
        check_bounds(program, end, verb)
        _check_host_block(program, end, verb)
    site = program.site

    def action(on: Stream) -> None:
        for end, verb in ((target, "writes"), (source, "reads")):  # A graph may run it after the memory is freed.
            check_bounds(program, end, verb)
        program.memory.check_room(target.box.nbytes if target.allocation else 0, "a copy")
        touches = [*source.touches(writes=False), *target.touches(writes=True)]
        program.issue(on, "the copy", site, touches, lambda: _copy_task(program, target, source))
        _move(program, target, source)
        _pass_on_defined(program, target, source, site)

    return action


def _copy_task(program: HostProgram, target: End, source: End) -> Task | None:
    """A copy from the host to the host is no work of the GPU's."""
    on_host = [end for end in (target, source) if end.allocation is None or _is_pinned(end)]
    if not on_host:
        return library_kernel(program.gpu, 2 * target.box.nbytes)
    is_pinned = _is_pinned(on_host[0]) or bool(program.memory.registration_at(on_host[0].address))
    return host_copy(program.gpu, target.box.nbytes, on_host[0] is target, is_pinned) if len(on_host) == 1 else None


def _move(program: HostProgram, target: End, source: End) -> None:
    memory = program.memory
    if target.allocation and source.allocation:
        target.within(target.allocation.data)[...] = source.within(source.allocation.data)
        return
    if target.is_dense and source.is_dense:
        pieces = [(target.offset, source.offset, target.extent)]
    else:
        pieces = [(to, at, target.box.width) for to, at in zip(target.row_offsets(), source.row_offsets())]
    for to, at, nbytes in pieces:
        if target.allocation:
            memory.copy_from_host(target.allocation, to, at, nbytes)
        elif source.allocation:
            memory.copy_to_host(to, source.allocation, at, nbytes)
        else:
            memory.write(to, memory.read(at, nbytes))


def _pass_on_defined(program: HostProgram, target: End, source: End, site: CallSite) -> None:
    """Unwritten bytes stay so when they are copied. On the host they cannot be followed, so that gets a hint."""
    origin, destination = source.allocation, target.allocation
    defined = None if origin is None or origin.defined is None else source.within(origin.defined)
    if origin is None or defined is None or defined.all():
        mark_defined(target)
    elif destination and destination.kind is MemoryKind.DEVICE:
        if destination.defined is None:
            destination.defined = ~byte_flags(destination.nbytes)
        target.within(destination.defined)[...] = defined
    elif program.checks and not program.failures.fault_in_flight:
        _hint_at_unwritten(origin, source, defined, site)


def _hint_at_unwritten(allocation: Allocation, source: End, defined: Array, site: CallSite) -> None:
    view = allocation.view
    element_bytes = view.dtype.itemsize * int(np.prod(view.shape[1:]))
    if not source.is_dense or source.extent % element_bytes or source.offset % element_bytes:
        element_bytes = 1
    unwritten = ~defined.reshape(-1, element_bytes).any(axis=1)  # A struct's padding is never written, and is harmless.
    if not unwritten.any():
        return
    slice_number, row, byte = np.unravel_index(int(unwritten.argmax()) * element_bytes, defined.shape)
    first = element_at(allocation, source.offset + int(slice_number * source.slice_pitch + row * source.pitch + byte))
    noun = "byte" if element_bytes == 1 else "element"
    message = f"this copies {plural(int(unwritten.sum()), noun)} of `{view.name}` that nothing wrote, from {first} on"
    help = "if the host uses those, check that the grid covers the whole array, and that this is the right pointer"
    report(Finding("unwritten-copy", message, site.labels(), tuple(allocation.origin), help, is_hint=True))


def mark_defined(end: End) -> None:
    allocation = end.allocation
    if allocation is None or allocation.defined is None:
        return
    if end.is_dense and end.extent == allocation.nbytes:
        allocation.defined = None
    else:
        end.within(allocation.defined)[...] = True


def fill_action(program: HostProgram, target: End, pattern: bytes) -> Action:
    if target.allocation is None and not program.memory.registration_at(target.address):
        cause = f"`{target.name}` is host memory, which a GPU cannot set"
        raise CudaError("InvalidValue", cause, "use `memset` on the host", kind="copy-direction")
    check_bounds(program, target, "writes")
    site = program.site

    def action(on: Stream) -> None:
        check_bounds(program, target, "writes")
        program.memory.check_room(target.box.nbytes, "a memset")
        program.issue(
            on, "the memset", site, target.touches(writes=True), partial(library_kernel, program.gpu, target.box.nbytes)
        )
        if target.allocation:
            items = np.frombuffer(pattern, f"u{len(pattern)}")
            target.within(target.allocation.data).view(items.dtype)[...] = items[0]
            mark_defined(target)
        else:
            for address in target.row_offsets():
                program.memory.write(address, pattern * (target.box.width // len(pattern)))

    return action
