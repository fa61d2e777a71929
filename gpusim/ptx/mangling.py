"""The little that gpusim needs to know about mangled C++ names.

A mangled name spells each part as its length and then its letters: `physics::origin` is `_ZN7physics6originE`.
"""

from __future__ import annotations

import re

_INTERNAL = re.compile(r"([1-9]\d*)(?=_INTERNAL_|_GLOBAL__N_)")
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_PART_LENGTH = re.compile(r"L?([1-9]\d*)")  # `L` marks a name with internal linkage.


def without_unit_name(mangled: str) -> str:
    """A mangled name, less the parts that make what is internal unique to one compilation."""
    while found := _INTERNAL.search(mangled):
        mangled = f"{mangled[: found.start()]}::{mangled[found.end() + int(found[1]) :]}"
    return mangled


def without_static_prefix(symbol: str) -> str:
    """With `-rdc`, the static `table` becomes `__nv_static_<length>_<unit name>_table`. This undoes that."""
    prefix = _STATIC_PREFIX.match(symbol)
    return symbol[prefix.end() + int(prefix[1]) + 1 :] if prefix else symbol


def stable_symbol(symbol: str) -> str:
    """What stays the same in a PTX symbol from one build of a file to another."""
    # The compiler tells symbols of one name apart by a number after a `$`.
    return without_unit_name(without_static_prefix(symbol).partition("$")[0])


def name_parts(mangled: str) -> list[str]:
    """The namespaces and then the name itself, without template arguments: `["physics", "origin"]`.

    Anonymous namespaces are left out. The list is empty for a name that is not mangled, or is inside a function.
    """
    mangled = without_static_prefix(mangled)
    if not mangled.startswith("_Z"):
        return []
    is_nested = mangled.startswith("_ZN")
    position = len("_ZN" if is_nested else "_Z")
    parts = []
    while length := _PART_LENGTH.match(mangled, position):
        position = length.end() + int(length[1])
        parts.append(mangled[length.end() : position])
        if not is_nested:
            break  # A function's parameter types follow.
    return [part for part in parts if not part.startswith(("_INTERNAL_", "_GLOBAL__N_"))]
