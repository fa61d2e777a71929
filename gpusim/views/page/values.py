"""Values as a page holds them: each once, already written out, so that they read just as in the terminal."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gpusim.analysis.contents import CellState
from gpusim.machine.program import Routine
from gpusim.numerics.formats import Array
from gpusim.views.page.schema import Index, Table
from gpusim.views.text import shown

_SHORT = 7
_MARKS = {CellState.GARBAGE: "?", CellState.IN_FLIGHT: "…"}


def lane_bits(mask: Array) -> int:
    """A bit for each lane, with lane 0 lowest."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=16)
def register_names(routine: Routine) -> dict[int, str]:
    """By slot."""
    return {slot: name for name, slot in routine.slots.items()}


def _hex(value: Any) -> str:
    return bytes(value.tobytes()[::-1]).hex()


class Values:
    def __init__(self) -> None:
        self.values: Table[tuple[str, str, str]] = Table()
        self.rows: Table[list[Index | None]] = Table()

    def _number(self, value: Any, type: str) -> Index:
        key = type, value.dtype, value.tobytes()
        if (known := self.values.indices.get(key)) is not None:
            return known
        whole, room = shown(value, type), _SHORT * (2 if type.endswith("x2") else 1)
        # An integer is never shortened, since an index or an address must be read exactly.
        short = whole if len(whole) <= room or whole.lstrip("-").isdigit() else shown(value, type, width=room)
        return self.values.add((whole, "" if short == whole else short, _hex(value)), key)

    def row(
        self, values: Array, type: str, states: Array | None = None, text: Callable[[int], str] | None = None
    ) -> Index:
        """Add a row of values.

        `states` are CellStates. `text` writes the value at an index, if it is no plain number.
        """
        values = values.ravel()
        states = np.zeros(len(values), np.uint8) if states is None else states.astype(np.uint8)
        key = type, values.dtype, values.tobytes(), states.tobytes()
        if (known := self.rows.indices.get(key)) is not None:
            return known

        def item(index: int, state: CellState) -> Index | None:
            if state != CellState.DEFINED:
                return self.values.add((_MARKS[state], "", "")) if state in _MARKS else None
            value = values[index]
            return self.values.add((text(index), "", _hex(value))) if text else self._number(value, type)

        return self.rows.add([item(index, state) for index, state in enumerate(states.tolist())], key)
