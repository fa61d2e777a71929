"""The C types of parameters and variables, which PTX does not record.

A probe is a `static_assert` that makes the compiler describe a type in a warning (see probes.h). This module writes
probes, and reads their answers from the compiler's log.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gpusim.numerics.formats import DType
from gpusim.ptx.ir import SourceName
from gpusim.ptx.types import DTYPES

PROBES = Path(__file__).with_name("probes.h")
REPORT = re.compile(r"gpusim_probe::report<Facts\.\.\.>\(\) \[with Facts=<([\dL, ]+)>\]")
_KINDS = {"v": "void", "c": "char", "?": "bool", "f": "f", "b": "bf", "s": "s", "u": "u", "r": "record"}


@dataclass(frozen=True)
class CType:
    """A value's type, or for a pointer the type of what it points to."""

    is_pointer: bool
    kind: str
    """void, char, bool, record, or the start of a PTX type's name: f, bf, s or u. An enum is its integer type."""
    lanes: int
    """4 for `float4`, 2 for `half2`, and 1 for a scalar."""
    element_bytes: int
    extents: tuple[int, ...] = ()
    """Of an array; 0 for `[]`."""

    @property
    def nbytes(self) -> int:
        return self.element_bytes * math.prod(self.extents)

    @property
    def ptx_type(self) -> str:
        """Of one lane. A record is bytes, unless it is the size of a word."""
        prefix = {"char": "s", "bool": "u", "record": "b", "void": "b"}.get(self.kind, self.kind)
        name = f"{prefix}{8 * self.element_bytes // self.lanes}"
        return name if name in DTYPES else "b8"

    @property
    def dtype(self) -> DType:
        return DTYPES["pred" if self.kind == "bool" else self.ptx_type]

    def named(self, name: str) -> SourceName:
        """A variable of this type. The lanes of a vector, or the bytes of a record, are its last axis."""
        if self.is_pointer:
            return SourceName(name, "u64")
        parts = self.element_bytes // self.dtype.itemsize
        return SourceName(name, self.ptx_type, (*self.extents, parts) if parts > 1 else self.extents)


def variable_probe(number: int, name: str, is_managed: bool) -> str:
    """CUDA forbids a plain `decltype` of a managed variable."""
    type = f"::gpusim_probe::Referred<decltype(({name}))>::type" if is_managed else f"decltype({name})"
    return f"static_assert(::gpusim_probe::Variable<{number}, {type}>::done);"


def kernel_probe(number: int, address: str) -> str:
    return f"static_assert(::gpusim_probe::Parameters<{number}, decltype({address})>::done);"


def reported(log: str) -> dict[tuple[int, int], set[CType]]:
    """The types in a log, by (probe number, parameter position). A probe in a template reports once for each type."""
    types: dict[tuple[int, int], set[CType]] = defaultdict(set)
    for found in REPORT.finditer(log):
        number, position, pointer, letter, lanes, size, *extents = map(int, re.findall(r"\d+", found[1]))
        types[number, position].add(CType(bool(pointer), _KINDS[chr(letter)], lanes, size, tuple(extents)))
    return types
