"""One step of one warp, seen from one lane: what every view of the stepper draws from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusim.analysis.contents import KernelArray, Memory
from gpusim.analysis.exact import Rounding, rounded_format
from gpusim.analysis.expressions import Evaluator, parse_for
from gpusim.analysis.recording import RecordedStep
from gpusim.analysis.timeline import Round, Timeline, Version, landmark
from gpusim.analysis.values import Value
from gpusim.analysis.variables import Call, Local, call_stack
from gpusim.diagnostics import Finding, InputError, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.address_map import ARRAYS_PER_RANK, SCRATCH_END, SCRATCH_SHIFT, rank_of, without_window
from gpusim.machine.allocations import ArrayView
from gpusim.machine.lanes import reinterpret
from gpusim.machine.memory import Access, Region
from gpusim.numerics.formats import Array, DType
from gpusim.ptx.effects import Operation, Proxy
from gpusim.ptx.types import DTYPES
from gpusim.views.text import shown

_INTEGER_DIGITS = 20


@dataclass(frozen=True)
class Moment:
    """`span` has the positions of the step's events in the timeline. `style` is how numbers are shown."""

    timeline: Timeline
    span: range
    lane: int = 0
    style: str = "decimal"
    printed: str = ""
    """An expression of the user's, to show among the variables."""

    @property
    def events(self) -> list[RecordedStep]:
        return self.timeline.events[self.span.start : self.span.stop]

    @property
    def place(self) -> Place:
        return self.timeline.events[self.span.start].op.instruction.place

    @cached_property
    def states(self) -> list[str]:
        return self.timeline.states(self.span)

    @property
    def number(self) -> int:
        """Of the step's last event in the recording. Variables and memory are shown as they are after it."""
        return self.timeline.numbers[self.span[-1]]

    @property
    def thread(self) -> int:
        """The chosen lane's number in its block."""
        return self.timeline.warp * WARP_SIZE + self.lane

    @property
    def memory(self) -> Memory:
        return self.timeline.history.memory

    @cached_property
    def stack(self) -> list[Call]:
        """The function that this line is in, then its caller, and so on up to the kernel."""
        return call_stack(self.timeline.events[self.span.start])

    @cached_property
    def locals(self) -> list[Local]:
        """Every variable in scope, whether or not it has a value yet."""
        return self.timeline.locals(self.span)

    @cached_property
    def variables(self) -> dict[str, Version]:
        """The numbers that have a value in some lane, such as `acc`, `v.x` and `row[2]`.

        A Python device function's name is left off its variables, unless that would make two alike.
        """
        versions = (self.timeline.version(value, self.span) for local in self.locals for value in local.values)
        found = {version.name: version for version in versions if version}
        if not self.timeline.recording.is_debug:
            short = {name: name.rpartition(".")[2] for name in found}
            counts = Counter(short.values())
            found = {short[name] if counts[short[name]] == 1 else name: version for name, version in found.items()}
        if self.printed and self.printed not in found:
            with suppress(InputError):  # Its variables may be out of scope for now.
                found[self.printed] = Version(
                    self.evaluate(self.printed), self.timeline.warp, -1, len(self.timeline.recording.events)
                )
        return found

    def evaluate(self, text: str) -> Value:
        """An expression of the user's, after this step."""
        numbers = self.timeline.numbers[self.span.start : self.span.stop]
        return Evaluator(self.timeline.history, numbers).value(parse_for(self.timeline.recording, text), text)

    @cached_property
    def changed(self) -> list[str]:
        """The variables that this step assigns, the newest last."""
        return [name for name in self.by_age if self.variables[name].position in self.span]

    @cached_property
    def by_age(self) -> list[str]:
        """The variables, the newest last. Of a local array, only the elements that this step writes count."""
        names = (name for name, version in self.variables.items() if "[" not in name or version.position in self.span)
        return sorted(names, key=lambda name: (self._rank(name), self.variables[name].position))

    def _rank(self, name: str) -> int:
        """Of the bare registers that a step writes, the one to show is what it loads or shuffles."""
        version = self.variables[name]
        if version.position not in self.span:
            return 0
        event = self.timeline.events[version.position]
        arrives = event.source_threads is not None or any(event is other for other, _ in self.accesses)
        return 2 if not name.startswith("%") or (arrives and version.type != "pred") else 1

    def show(self, value: Any, type: str, width: int = 24) -> str:
        return shown(value, type, self.style, width)

    def text(self, version: Version, lane: int, width: int = 24) -> str:
        """A variable's value in one lane: "–" if it has none, and "?" if it was made from an undefined value."""
        if not version.assigned[lane]:
            return "–"
        if version.garbage[lane]:
            return "?"
        value, type = version.values[lane], version.value.source_type
        if type is None or self.style != "decimal":
            return self.show(value, version.type, width)
        if type.target:
            return self._pointer(int(value))
        if type.is_bool:
            return "true" if value else "false"
        width = width if type.scalar[0] in "fb" else max(width, _INTEGER_DIGITS)
        return type.enumerators.get(value.item()) or self.show(value, version.type, width)

    def _pointer(self, address: int) -> str:
        """Such as `&tile[2, 0]`; or `&tile[2, 0]@1`, in the cluster's block 1."""
        found = self.memory.locate(address)
        if without_window(address) < SCRATCH_END and (rank := int(rank_of(np.array(address)))) >= 0:
            own = without_window(address) % (ARRAYS_PER_RANK << SCRATCH_SHIFT)
            return f"{self._pointer(own)}@{rank}"
        if found is None or not self.memory.is_variable(found[0]):
            return hex(address) if address else "nullptr"
        region, offset = found
        view = region.view_at(offset)
        inside = (offset - view.offset) % view.dtype.itemsize
        return f"&{view.element(offset)}" + (f"+{inside}B" if inside else "")

    def landmark(self, kind: str) -> RecordedStep | None:
        return next((event for event in self.events if landmark(event) == kind), None)

    @cached_property
    def round(self) -> Round | None:
        shuffles = (p for p in self.span if self.timeline.events[p].source_threads is not None)
        return next((self.timeline.rounds[position] for position in shuffles), None)

    @cached_property
    def accesses(self) -> list[tuple[RecordedStep, Access]]:
        """The memory accesses that the user's code makes, and this warp takes part in."""
        return [
            (event, access)
            for event in self.events
            for access in event.accesses
            if self.memory.shows(event, access) and not _is_bulk(access)
            if self.timeline.lanes(access.mask).any()
        ]

    @cached_property
    def bulk_accesses(self) -> list[tuple[RecordedStep, Access]]:
        """The accesses of the copy engine and the tensor cores, which no one lane makes. A copy's landing is one."""
        found = ((event, access) for event in self.events for access in event.own_accesses if _is_bulk(access))
        return [(event, access) for event, access in found if access.mask.any()]

    def rank_of(self, access: Access) -> int | None:
        """If an access is to the shared memory of another block of the cluster, that block's rank."""
        return None if access.owners is None else int(access.owners.item())

    @cached_property
    def arrays(self) -> list[KernelArray]:
        """The arrays that this warp touches, in the order that it does."""
        found = (
            KernelArray(access.region, self.view_of(access))
            for _, access in (*self.accesses, *self.bulk_accesses)
            if access.owners is None
        )
        return [array for array in dict.fromkeys(found) if array.size]

    def view_of(self, access: Access) -> ArrayView:
        """The array that this warp's part of an access is in."""
        offsets, mask = np.broadcast_arrays(access.offset, access.mask)
        if self.timeline.lanes(mask).any():
            offsets, mask = self.timeline.lanes(offsets), self.timeline.lanes(mask)
        return self.view_at(access.region, int(offsets[mask][0]))

    def view_at(self, region: Region, offset: int) -> ArrayView:
        carved = (each.view for each in self.carved_arrays if each.region is region)
        return next((view for view in carved if view.holds(offset)), None) or region.view_at(offset)

    @cached_property
    def carved_arrays(self) -> list[KernelArray]:
        """Shared memory is often declared as bytes, and cut into arrays by pointers of other types.

        Each pointer that the whole block agrees on starts an array, which runs up to the next.
        """
        starts: dict[tuple[Region, int], tuple[str, DType]] = {}
        levels = range(len(self.stack)) if self.timeline.recording.is_debug and self._has_dynamic_shared else ()
        for value in (
            v for level in levels for local in self.timeline.locals(self.span, level) for v in local.values[:1]
        ):
            if (target := value.source_type and value.source_type.target) and target.scalar:
                addresses = np.unique(value.reading.values[value.reading.assigned])
                found = self.memory.locate(int(addresses[0])) if len(addresses) == 1 else None
                if found and found[0].space == "shared" and 0 <= found[1] < found[0].nbytes:
                    starts[found] = value.name, DTYPES[target.scalar]
        arrays = []
        for (region, start), (name, dtype) in starts.items():
            stop = min((at for other, at in starts if other is region and at > start), default=region.nbytes)
            if dtype != region.views[0].dtype:
                arrays.append(
                    KernelArray(region, ArrayView(name, dtype, ((stop - start) // dtype.itemsize,), (), start))
                )
        return arrays

    @property
    def _has_dynamic_shared(self) -> bool:
        return self.timeline.recording.job.shared_bytes > 0

    @cached_property
    def all_arrays(self) -> list[KernelArray]:
        """The shared arrays first. A local one counts only while it is in scope, and one of mbarriers never."""
        levels = range(len(self.stack)) if self.timeline.recording.is_debug else ()
        in_scope = {local.name for level in levels for local in self.timeline.locals(self.span, level)}
        barriers = Counter(barrier.region for barrier in self.events[-1].pending.barriers)
        hidden = {array.region for array in self.carved_arrays}
        hidden |= {region for region, count in barriers.items() if 8 * count >= region.nbytes - region.start}
        others = [
            array
            for array in self.memory.arrays()
            if array.region not in hidden
            and (array.region.space != "local" or not levels or array.view.name in in_scope)
        ]
        return [array for array in (*self.carved_arrays, *others) if array.size]

    @cached_property
    def roundings(self) -> list[Rounding]:
        """The chosen lane's floating-point operations."""
        return [rounding for event in self.events for rounding in self._roundings_of(event)]

    @property
    def has_garbage(self) -> bool:
        """Whether the chosen lane works on an undefined value."""
        lanes = self.timeline.lanes
        return any(lanes(each)[self.lane].any() for event in self.events for each in event.garbage.values())

    def _roundings_of(self, event: RecordedStep) -> Iterator[Rounding]:
        """One; or two, for an instruction on packed pairs."""
        effects, lanes = event.op.effects, self.timeline.lanes
        fmt = rounded_format(effects)
        if not (fmt and event.outputs and lanes(event.mask)[self.lane]):
            return
        if 0 in event.garbage and lanes(event.garbage[0])[self.lane].any():
            return  # A GPU would have had other operands.
        operands = [lanes(value)[self.lane] for value in event.inputs]
        results = np.frombuffer(lanes(event.outputs[0])[self.lane].tobytes(), fmt.dtype)
        for half in range(2 if effects.packed else 1):
            if effects.operation is Operation.CVT:  # Its last operand becomes the lower half.
                mine = [operands[-1 - half]]
            else:
                mine = [np.frombuffer(value.tobytes(), fmt.dtype)[half] for value in operands]
            yield Rounding(effects.operation, tuple(mine), results[half])

    @property
    def fault(self) -> Finding | None:
        recording = self.timeline.recording
        at_end = self.timeline.numbers[self.span[-1]] == len(recording.events) - 1
        return recording.fault if at_end and recording.fault and recording.fault.block == recording.block else None

    @property
    def findings(self) -> list[Finding]:
        """The hazards that involve this line."""
        here = self.place.whole_line
        return [f for f in self.timeline.recording.findings if any(place.whole_line == here for place in f.places)]


def _is_bulk(access: Access) -> bool:
    return access.operation is not None or access.proxy is not Proxy.GENERIC


def round_values(round: Round, raw: Array) -> tuple[Array, str]:
    """A shuffle moves 32 plain bits; this gives them their type back, if they are the whole value."""
    type = round.type if DTYPES[round.type].itemsize <= raw.itemsize else "b32"
    return reinterpret(raw, DTYPES[type]), type
