"""What crosses between the machine and native code: registers, special registers, and counts of barriers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import ALL, NONE, reinterpret
from gpusim.native.code import BOOL, U8
from gpusim.native.registers import MOST_THREADS, FileLayout, flag_of, register_of
from gpusim.native.sections import slots_read, slots_written
from gpusim.native.translation import Translation
from gpusim.native.windows import Windows, address_of
from gpusim.numerics.formats import Array

_LEAST_WORK = 8
_WORK_OF_AN_ACCESS = 8


class Entry(NamedTuple):
    """What native code may do once lanes enter it at some place."""

    touched: list[int]
    written: list[int]
    """Slots in the register file."""
    pays: bool
    """Whether that is more than NumPy would do in the time that the crossing takes."""

    @classmethod
    def at(cls, translation: Translation, pc: int) -> Entry:
        ops, layout = translation.sections.reachable(pc), translation.layout
        written = layout.with_flags(slots_written(ops)) & layout.offsets.keys()
        touched = written | (layout.with_flags(slots_read(ops)) & layout.offsets.keys())
        work = sum(_WORK_OF_AN_ACCESS if op.effects.touches_memory or op.effects.is_collective else 1 for op in ops)
        loops = any(target <= op.index for op in ops for target in op.branch_targets)
        return cls(sorted(touched), sorted(written), loops or work >= _LEAST_WORK)


class Clocks:
    """One batch's counts of the barriers that each block and each warp has passed, and its blocks' signatures."""

    def __init__(self, batch: Batch) -> None:
        rows, warps = len(batch.blocks), batch.geometry.warps
        self.words = words = np.ones(rows * (2 + warps), np.int64)
        self.block_periods, self.signatures = words[:rows], words[rows : 2 * rows].view(np.uint64)
        self.warp_periods = words[2 * rows :].reshape(rows, warps)
        first = address_of(words)
        self.addresses = (first, first + 16 * rows, first + 8 * rows)
        """In the order of `Argument`."""


class FrameState:
    """What goes with one frame: its tables of special registers and addresses, and its flags."""

    def __init__(self, layout: FileLayout, frame: Frame) -> None:
        self._layout, self._registers = layout, frame.registers
        self.flags: dict[int, Array] = {flag_of(slot): NONE for slot in layout.flagged}
        self.flags |= {flag_of(slot): ALL for slot in frame.routine.unset if slot in layout.flagged}
        self.kept_tables: tuple[Array, Array] | None = None
        self._addresses = (0, 0)

    def tables(self, batch: Batch, windows: Windows) -> tuple[int, int]:
        """The addresses of the tables by row and by thread."""
        if self.kept_tables is None:
            layout, registers, (rows, width) = self._layout, self._registers, batch.shape
            by_row = np.empty((rows, layout.columns), np.int64)
            by_thread = np.empty((len(layout.by_thread), MOST_THREADS), np.uint32)
            for column, slot in enumerate(layout.by_row):
                by_row[:, column : column + 1] = registers[slot]
            for line, slot in enumerate(layout.by_thread):
                by_thread[line, :width] = registers[slot]
            for number, address in enumerate(layout.shared_arrays):
                region = batch.region_near(address)
                assert region is not None
                for column, array in enumerate(
                    (region.data, windows.watch(region).cells), len(layout.by_row) + 2 * number
                ):
                    assert array is not None
                    by_row[:, column : column + 1] = address_of(array) + batch.rows * (array.nbytes // rows)
            self.kept_tables, self._addresses = (by_row, by_thread), (address_of(by_row), address_of(by_thread))
        return self._addresses

    def get(self, slot: int) -> Array:
        return self.flags[slot] if slot < 0 else self._registers[slot]

    def set(self, slot: int, value: Array) -> None:
        (self.flags if slot < 0 else self._registers)[slot] = value


class RegisterFile:
    """One function's, for batches of one shape. It holds values only during a crossing."""

    def __init__(self, layout: FileLayout, shape: tuple[int, int]) -> None:
        self._layout, self._shape = layout, shape
        rows, width = shape
        self._bytes = np.empty((rows, width // WARP_SIZE, max(layout.warp_bytes, 1)), np.uint8)
        self.places = np.empty(shape, np.uint16)
        self.address, self.places_address = address_of(self._bytes), address_of(self.places)
        self._views: dict[int, Array] = {}

    def _view(self, slot: int) -> Array:
        if slot not in self._views:
            dtype, start = self._layout.dtypes[slot], self._layout.offsets[slot]
            self._views[slot] = self._bytes[..., start : start + WARP_SIZE * dtype.itemsize].view(dtype)
        return self._views[slot]

    def fill(self, state: FrameState, slots: list[int], live: int) -> None:
        for slot in slots:
            if live >> register_of(slot) & 1:
                view, value = self._view(slot), state.get(slot)
                value = value if value.dtype is view.dtype else reinterpret(value, view.dtype)
                view[...] = value.reshape(len(value), -1, min(value.shape[1], WARP_SIZE))

    def empty(self, state: FrameState, slots: list[int], live: int) -> None:
        for slot in slots:
            if live >> register_of(slot) & 1:
                view = self._view(slot)
                copy = view.view(U8) != 0 if view.dtype == BOOL else view.copy()
                state.set(slot, copy.reshape(self._shape))
