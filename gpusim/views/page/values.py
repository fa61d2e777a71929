"""Values as a page holds them: each once, already written out, so that they read just as in the terminal."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusim.numerics.formats import Array
from gpusim.views.page.schema import Index, Table
from gpusim.views.text import shown

_SHORT = 7


def lane_bits(mask: Array) -> int:
    """A bit for each lane, with lane 0 lowest."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class Values:
    def __init__(self) -> None:
        self.values: Table[tuple[str, str, str]] = Table()
        self.rows: Table[list[Index | None]] = Table()

    def value(self, value: Any, type: str) -> Index:
        key = type, value.dtype, value.tobytes()
        if (known := self.values.indices.get(key)) is not None:
            return known
        whole, room = shown(value, type), _SHORT * (2 if type.endswith("x2") else 1)
        # An integer is never shortened, since an index or an address must be read exactly.
        short = whole if len(whole) <= room or whole.lstrip("-").isdigit() else shown(value, type, width=room)
        return self.values.add((whole, "" if short == whole else short, value.tobytes()[::-1].hex()), key)

    def row(self, values: Array, type: str, present: Array | None = None) -> Index:
        values = values.ravel()
        present = np.ones(len(values), bool) if present is None else present.ravel()
        key = type, values.dtype, values.tobytes(), present.tobytes()
        if (known := self.rows.indices.get(key)) is not None:
            return known
        return self.rows.add([self.value(value, type) if has else None for value, has in zip(values, present)], key)
