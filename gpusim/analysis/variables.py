"""The variables in scope at any point of a recording, with their values in every thread; and the call stack.

A Python kernel's registers carry its variables' names. A debug build of C++ has scopes and types. Any other PTX has
neither, and its registers stand in for variables.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpusim.analysis.contents import Cells, Memory
from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.analysis.values import Assigned, InMemory, InRegisters, Value
from gpusim.diagnostics import Place
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.numerics.formats import Array
from gpusim.ptx.debug_scopes import LocalVariable, Scope
from gpusim.ptx.debug_types import SourceType
from gpusim.ptx.dwarf import Holder
from gpusim.ptx.ir import Symbol
from gpusim.ptx.types import DTYPES

MOST_SCALARS = 256
"""Of one struct or local array."""


class Call(NamedTuple):
    """One function on the call stack."""

    function: str
    """Its name; "" where that is not known."""
    place: Place
    """The line that it has reached."""
    frame: Frame
    op: Op
    inlining: int = 0
    """How many of the user's functions it is inlined into."""


@dataclass(eq=False)
class Local:
    """A variable that is in scope."""

    name: str
    declared: str
    """Its type: as C++ spells it, or else PTX's."""
    values: list[Value]
    """Its value; or for a struct or a local array, that of each number in it. Empty for an array in shared memory."""
    source_type: SourceType | None = None
    addresses: Array | None = None
    """For each thread, if it is in memory."""
    is_kept: bool = True
    """False if the compiler left it out, as it does one that is never used."""


def _calls_in(frame: Frame, op: Op) -> Iterator[Call]:
    """The user's functions that one frame is in, innermost first. There are several if some were inlined."""
    function = frame.routine.function
    place: Place | None = op.instruction.place
    if function.scope:
        names = [scope.function for scope in function.scope.around(op.index) if scope.function and scope.is_users]
    elif frame.caller and _is_debug(frame):
        return  # A library's function.
    else:
        names = []
    while place and (names or not function.scope):
        name = names.pop() if names else ""
        yield Call(name, place, frame, op, len(names))
        place = place.caller


def _is_debug(frame: Frame) -> bool:
    return any(each.routine.function.scope for each in frame.call_stack())


def call_stack(event: RecordedStep) -> list[Call]:
    """The user's functions that an instruction is in: the innermost first, and the kernel last."""
    frame, op, calls = event.frame, event.op, list[Call]()
    while True:
        calls += _calls_in(frame, op)
        if frame.caller is None:  # Damaged debug information may not say that the kernel is the user's.
            return calls or [Call("", op.instruction.place, frame, op, 0)]
        frame, op = frame.caller


class Variables:
    """An index of a recording's assignments, from which any variable's value at any point is quick to find."""

    def __init__(self, recording: Recording, memory: Memory) -> None:
        self._recording, self._memory = recording, memory
        self._width = recording.job.geometry.width
        self._histories: dict[str | tuple[Frame, LocalVariable], list[Assigned]] = defaultdict(list)
        self._entries: dict[tuple[Frame, int], list[int]] = defaultdict(list)
        """The events that enter a scope, by its frame and its first instruction."""
        self._named: dict[tuple[str, int], Local] = {}
        if recording.is_debug:
            self._index_scopes()
        else:
            self._index_registers()

    def _index_registers(self) -> None:
        shown: dict[Frame, dict[int, tuple[str, str]]] = {}
        for number, event in enumerate(self._recording.events):
            if event.frame not in shown:
                shown[event.frame] = _variables_by_slot(event.frame)
            for output, (slot, value) in enumerate(zip(event.op.targets, event.outputs)):
                if slot in shown[event.frame] and not event.op.instruction.undefined:
                    name, type = shown[event.frame][slot]
                    type = type or _type_of_result(event, value)
                    self._histories[name].append(Assigned(number, event.threads, type, (number, output)))

    def _index_scopes(self) -> None:
        tables: dict[Scope, _ScopeTable] = {}
        latest: dict[tuple[Frame, int], Assigned] = {}
        """For each register that holds a variable, the instructions that have written it, the latest first."""
        for number, event in enumerate(self._recording.events):
            frame, index = event.frame, event.op.index
            if (scope := frame.routine.function.scope) is None:
                continue
            table = tables.get(scope) or tables.setdefault(scope, _ScopeTable(scope, frame))
            if index in table.starts:
                self._entries[frame, index].append(number)
            for output, slot in enumerate(event.op.targets if event.outputs else ()):
                if slot in table.slots:
                    latest[frame, slot] = Assigned(
                        number, event.threads, "", (number, output), latest.get((frame, slot))
                    )
            for variable, holder in table.assignments.get(index, ()):
                source = latest.get((frame, frame.routine.slots.get(holder, -1))) if isinstance(holder, str) else holder
                self._histories[frame, variable].append(Assigned(number, event.threads, variable.type.scalar, source))

    def in_scope(self, numbers: list[int], level: int = 0, only: Container[str] | None = None) -> list[Local]:
        """After the last of these events, which are one step's. They come in the order of their declaration.

        `level` picks a function on the call stack. Variables that `only` does not name may be left out.
        """
        if self._recording.is_debug:
            return self._declared(numbers, level, only)
        found = []
        for name, history in self._histories.items():
            if count := bisect_right(history, numbers[-1], key=lambda each: each.number):
                key = (str(name), count)
                if key not in self._named:
                    value = InRegisters(key[0], history[count - 1].type, None, self._recording, history, count)
                    self._named[key] = Local(value.name, value.type, [value])
                found.append(self._named[key])
        return found

    def _declared(self, numbers: list[int], level: int, only: Container[str] | None) -> list[Local]:
        """The C++ variables in scope. An inner variable hides an outer one of its name."""
        events = self._recording.events
        call = call_stack(events[numbers[0]])[level]
        outermost = call.frame.routine.function.scope
        assert outermost
        ops = {call.op.index: call.op} | {
            events[n].op.index: events[n].op for n in numbers if events[n].frame is call.frame
        }
        scopes: dict[Scope, None] = {}
        for index in (index for index, op in ops.items() if op is call.op or op.instruction.place == call.place):
            around = [scope for scope in outermost.around(index) if scope.is_users]
            starts = [depth for depth, scope in enumerate(around) if scope.function] + [len(around)]
            scopes |= dict.fromkeys(
                around[starts[call.inlining] : starts[call.inlining + 1]] if starts[call.inlining + 1 :] else ()
            )
        visible: dict[str, tuple[Scope, LocalVariable]] = {}
        for scope in scopes:
            for variable in (each for each in scope.variables if only is None or each.name in only):
                if variable.line <= call.place.line or self._is_assigned_in(call.frame, variable, numbers):
                    visible[variable.name] = scope, variable
        return [self._local(call.frame, scope, variable, numbers[-1]) for scope, variable in visible.values()]

    def _is_assigned_in(self, frame: Frame, variable: LocalVariable, numbers: list[int]) -> bool:
        """A statement that declares several variables over several lines counts as being on its first."""
        history = self._histories.get((frame, variable), [])
        count = bisect_right(history, numbers[-1], key=lambda each: each.number)
        return bool(count) and history[count - 1].number >= numbers[0]

    def _local(self, frame: Frame, scope: Scope, variable: LocalVariable, number: int) -> Local:
        type, name = variable.type, variable.name
        local = Local(name, type.spelling, [], type)
        lifetime_start = self._lifetime_start(frame, scope, variable, number)
        if variable.symbol:
            if (address := _address_of(frame, variable.symbol)) is None:
                local.is_kept = False
                return local
            local.addresses = np.full(self._width, address + variable.offset)
            lifetime_start = lifetime_start if self._space_at(local.addresses) == "local" else None
            local.values = self.values_at(name, type, local.addresses, number, lifetime_start)
        elif type.scalar and (variable.assignments or variable.constant is not None):
            history = self._histories.get((frame, variable), [])
            if variable.constant is not None:
                history, lifetime_start = [Assigned(-1, -1, type.scalar, variable.constant)], None
            count = bisect_right(history, number, key=lambda each: each.number)
            local.values = [InRegisters(name, type.scalar, type, self._recording, history, count, lifetime_start)]
        else:
            local.is_kept = False
        if type.is_reference and type.target and local.values:  # It stands for what it refers to.
            pointer = local.values[0].reading
            local.source_type, local.addresses = (
                type.target,
                np.where(pointer.assigned, pointer.values.view(np.int64), 0),
            )
            local.values = self.values_at(name, type.target, local.addresses, number)
        return local

    def _space_at(self, addresses: Array) -> str:
        found = self._memory.locate(int(addresses.max()))
        return found[0].space if found else ""

    def _lifetime_start(self, frame: Frame, scope: Scope, variable: LocalVariable, number: int) -> Array | None:
        """For each thread, the event at which it last entered the variable's scope, so that earlier trips' values end.

        A thread that has not entered the scope this time, while others of its warp have, has no such variable.
        """
        entries = self._entries.get((frame, scope.span.start), [])
        count = bisect_right(entries, number)
        is_argument = variable.line == 0
        if not count or is_argument or any(index not in scope.span for index in variable.assignments):
            return None
        events, geometry = self._recording.events, self._recording.job.geometry
        own, left = np.full(self._width, -1), (1 << geometry.threads) - 1
        for entry in (entries[at] for at in range(count - 1, -1, -1)):
            if events[entry].threads & left:
                own = np.where(events[entry].mask[0] & (own < 0), entry, own)
                if not (left := left & ~events[entry].threads):
                    break
        warps = np.repeat(own.reshape(geometry.warps, -1).max(axis=1), self._width // geometry.warps)
        return np.where(events[number].mask[0], own, warps)

    def values_at(
        self, name: str, type: SourceType, addresses: Array, number: int, lifetime_start: Array | None = None
    ) -> list[Value]:
        """The numbers in an object in memory. An array that the whole block shares has its own picture instead."""
        if type.is_array and self._space_at(addresses) != "local":
            return []
        members = list(islice(type.scalars(), MOST_SCALARS))
        nbytes = max((member.offset + member.type.nbytes for member in members), default=0)
        whole = _Aggregate(self._memory, number, addresses, nbytes)
        return [
            InMemory(
                name + m.name,
                m.type.scalar,
                m.type,
                addresses + m.offset,
                whole.part(m.offset, m.type.nbytes),
                lifetime_start,
                m.bits,
            )
            for m in members
        ]


@dataclass
class _Aggregate:
    """A struct or an array, which is read from memory once for all of its parts."""

    memory: Memory
    number: int
    addresses: Array
    nbytes: int

    @cached_property
    def _cells(self) -> Cells:
        return self.memory.read(self.number, self.addresses, self.nbytes)

    def part(self, offset: int, nbytes: int) -> Callable[[], Cells]:
        return lambda: Cells(*(array[:, offset : offset + nbytes] for array in self._cells))


class _ScopeTable:
    """What to note at each instruction of one function."""

    def __init__(self, outermost: Scope, frame: Frame) -> None:
        self.starts = {scope.span.start for scope in outermost.walk() if scope.variables}
        self.assignments: dict[int, list[tuple[LocalVariable, Holder]]] = defaultdict(list)
        self.slots: set[int | None] = set()
        for variable in outermost.all_variables():
            for index, holder in variable.assignments.items():
                self.assignments[index].append((variable, holder))
                self.slots.add(frame.routine.slots.get(holder) if isinstance(holder, str) else None)


def _address_of(frame: Frame, symbol: str) -> int | None:
    """None if the function never uses it."""
    slots = (slot for each, (slot, _) in frame.routine.symbols.items() if each == Symbol(symbol))
    return next((int(frame.registers[slot].item(0)) for slot in slots), None)


def _variables_by_slot(frame: Frame) -> dict[int, tuple[str, str]]:
    """(name, type). If the source names no variables, registers stand in for them, with no type."""
    slots, source_names = frame.routine.slots, frame.routine.function.source_names
    named = {slots[register]: (known.name, known.type) for register, known in source_names.items() if register in slots}
    return named or {slot: (register, "") for register, slot in slots.items()}


def _type_of_result(event: RecordedStep, value: Array) -> str:
    if value.dtype == bool:
        return "pred"
    type = event.op.form.get("T", "b32")
    return type if DTYPES[type].itemsize == value.itemsize else f"b{8 * value.itemsize}"
