"""Registers, as native code sees them: variables while a thread runs, and a file in memory in between."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.program import Routine
from gpusim.machine.special import is_special
from gpusim.native.code import BOOL, DOUBLE, FLOAT, U8, U32, Value, Variable
from gpusim.native.facts import RoutineFacts
from gpusim.native.sections import Sections, slots_read, slots_written
from gpusim.numerics.formats import SIGNED, UNSIGNED, DType
from gpusim.ptx.types import size_of

if TYPE_CHECKING:
    from gpusim.native.translation import BlockCode

MOST_THREADS = 1024
_VARYING_BY_THREAD = ("%tid", "%laneid", "%lanemask", "%warpid")


def flag_of(slot: int) -> int:
    """A register that may be unassigned has a flag that says so. That is kept like a register, in a negative slot."""
    return ~slot


def register_of(slot: int) -> int:
    return max(slot, ~slot)


class FileLayout:
    """Where one function's values are kept.

    Each warp has its registers together, each as 32 values side by side. Only those that are live at some place are
    there. Special registers and addresses never change, and are in a table by thread or in one by row.
    """

    def __init__(self, sections: Sections, facts: RoutineFacts, tracks_unassigned: bool) -> None:
        routine = sections.routine
        kinds = {"pred": BOOL, "f32": FLOAT, "f64": DOUBLE}
        types = routine.function.registers.values()
        self.dtypes = {slot: kinds.get(type) or UNSIGNED[size_of(type)] for slot, type in enumerate(types)}
        self.flagged = facts.maybe_unassigned if tracks_unassigned else set()
        self.dtypes |= {flag_of(slot): BOOL for slot in self.flagged}

        live, waits = 0, [routine.ops[pc] for pc in sections.waits]
        for pc in sections.numbers:
            live |= sections.live[pc]
        of_waits = slots_read(waits) | slots_written(waits)
        self.offsets: dict[int, int] = {}
        self.warp_bytes = 0
        for slot, dtype in self.dtypes.items():
            if live >> register_of(slot) & 1 or register_of(slot) in of_waits:
                self.offsets[slot] = self.warp_bytes
                self.warp_bytes += WARP_SIZE * dtype.itemsize

        names = {slot: symbol.name for symbol, (slot, _) in routine.symbols.items()}
        self.specials = {slot for slot, name in names.items() if is_special(name)}
        self.by_thread = [slot for slot in self.specials if names[slot].startswith(_VARYING_BY_THREAD)]
        self.shared_addresses = {
            slot: facts.shared[slot][0] + symbol.offset % 2**32
            for symbol, (slot, _) in routine.symbols.items()
            if slot in facts.shared
        }
        self.by_row = [slot for slot in names if slot not in self.by_thread and slot not in facts.shared]
        self.shared_arrays = sorted({address for address, _ in facts.shared_array_of.values()})
        """After the slots, the table by row has two columns for each: where its bytes are, and its cells."""
        self.columns = len(self.by_row) + 2 * len(self.shared_arrays)

    def with_flags(self, slots: set[int]) -> set[int]:
        """The registers among some slots, and their flags."""
        return (slots & self.dtypes.keys()) | {flag_of(slot) for slot in slots & self.flagged}

    def live(self, slots: set[int], live: int) -> list[int]:
        return sorted(slot for slot in slots if live >> register_of(slot) & 1 and slot in self.offsets)


def reinterpret(value: Value, dtype: DType) -> Value:
    """As `lanes.reinterpret`: a wider register gives its low bits, and a narrower one is sign-extended."""
    if BOOL in (dtype, value.dtype):
        return value.astype(dtype)
    return value.view(SIGNED[value.dtype.itemsize]).astype(SIGNED[dtype.itemsize]).view(dtype)


class Registers:
    """One thread's registers, read from the file and written straight to it."""

    def __init__(self, block: BlockCode, thread: Value, count: int = 1) -> None:
        """With a `count`, each value is a vector over that many threads of one warp."""
        self._count = count
        self._block, self._thread, self._layout = block, thread, block.layout
        self._routine: Routine = block.routine
        self._warp = block.registers + (thread >> 5) * self._layout.warp_bytes

    def _address(self, slot: int) -> Value:
        return self._warp + (self._thread & 31) * self._layout.dtypes[slot].itemsize + self._layout.offsets[slot]

    def load(self, slot: int) -> Value:
        dtype = self._layout.dtypes[slot]
        value = self._address(slot).load(U8 if dtype == BOOL else dtype, count=self._count)
        return value.astype(dtype)

    def store(self, slot: int, value: Value) -> None:
        self._address(slot).store(value.astype(U8) if value.dtype == BOOL else value)

    def _get(self, slot: int) -> Value:
        return self.load(slot)

    def _set(self, slot: int, value: Value) -> None:
        self.store(slot, value)

    def read(self, slot: int, dtype: DType) -> Value:
        value = reinterpret(self._get(slot) if slot in self._layout.dtypes else self._fixed(slot), dtype)
        return value if value.count == self._count else value.repeated(self._count)

    def write(self, slot: int, value: Value) -> None:
        if slot in self._layout.dtypes:  # Otherwise it is the sink, `_`.
            self._set(slot, reinterpret(value, self._layout.dtypes[slot]))

    def _fixed(self, slot: int) -> Value:
        """A value that no instruction writes: a special register, an address or a constant."""
        block, layout, code = self._block, self._layout, self._thread.code
        if slot in layout.by_thread:
            row = block.by_thread + layout.by_thread.index(slot) * MOST_THREADS * 4
            return (row + self._thread * 4).load(U32, is_constant=True, count=self._count)
        if slot in layout.by_row:
            value = block.by_row.field(layout.by_row.index(slot), is_constant=True)
            return value.astype(U32) if slot in layout.specials else value
        if slot in layout.shared_addresses:
            return code.constant(layout.shared_addresses[slot])
        constant = self._routine.initial[slot]
        dtype = BOOL if constant.dtype == np.bool_ else UNSIGNED[constant.itemsize]
        return code.constant(constant.view(dtype).item(), dtype)


class RegistersInVariables(Registers):
    """One thread's registers while it runs a section, as variables that LLVM can keep in the processor's own."""

    def __init__(self, block: BlockCode, thread: Value, slots: set[int]) -> None:
        super().__init__(block, thread)
        self.variables: dict[int, Variable] = {slot: thread.code.variable(block.layout.dtypes[slot]) for slot in slots}

    def _get(self, slot: int) -> Value:
        return self.variables[slot].get()

    def _set(self, slot: int, value: Value) -> None:
        self.variables[slot].set(value)
