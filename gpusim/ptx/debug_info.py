"""The C++ names and types of a file's kernels, parameters and variables, from the PTX of `nvcc -G -ptx`.

Optimised PTX has only mangled names and arrays of bytes. A debug build of the same file describes them in DWARF.
"""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

from gpusim.ptx.debug_types import DeclaredName, DeclaredType, declared_type, readable_name
from gpusim.ptx.dwarf import DwarfTree, assemble_section, attribute, type_entry
from gpusim.ptx.mangling import name_parts, stable_symbol

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

__all__ = ["DebugNames", "DeclaredName", "DeclaredType", "KernelNames", "read_names"]

_Item = TypeVar("_Item")
_PIECE = re.compile(r"(.+)_\$_(\d+)")
_KERNEL_HEADER = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")


@dataclass(frozen=True)
class KernelNames:
    name: str
    """As the user would write it: `physics::reduce<float, 256>`."""
    parameters: tuple[DeclaredName, ...]
    """One for each `.param`. An unnamed one has the name "", and those of a pack are `rest#0`, `rest#1` and so on."""


@dataclass(frozen=True)
class DebugNames:
    kernels: dict[str, KernelNames] = field(default_factory=dict)
    """By mangled entry name."""
    variables: dict[str, DeclaredName] = field(default_factory=dict)
    """The `__device__`, `__constant__`, `__managed__` and `__shared__` variables, by PTX symbol."""

    def kernel(self, entry: str) -> KernelNames | None:
        """The kernel with this entry name in any build of the same file."""
        return _find(self.kernels, entry)

    def variable(self, symbol: str) -> DeclaredName | None:
        """The variable with this symbol in any build of the same file.

        The optimiser may split a small array into one variable for each item: `tile_$_2` is then `tile[2]`.
        """
        if piece := _PIECE.fullmatch(symbol):
            whole = self.variable(piece[1])
            return _array_item(whole, int(piece[2])) if whole else None
        return _find(self.variables, symbol)

    def as_json(self) -> dict[str, Any]:
        """Data for `json.dumps`."""
        return asdict(self)

    @staticmethod
    def from_json(data: dict[str, Any]) -> DebugNames:
        kernels = {
            entry: KernelNames(kernel["name"], tuple(map(DeclaredName.from_json, kernel["parameters"])))
            for entry, kernel in data["kernels"].items()
        }
        variables = {symbol: DeclaredName.from_json(variable) for symbol, variable in data["variables"].items()}
        return DebugNames(kernels, variables)


def read_names(ptx: str) -> DebugNames:
    """The names in a debug build's PTX; none if its debug sections are missing or damaged. Needs pyelftools."""
    try:
        info = assemble_section(ptx, ".debug_info")
        abbreviations = assemble_section(ptx, ".debug_abbrev")
        if info is None or abbreviations is None:
            return DebugNames()
        tree = DwarfTree(info, abbreviations)
        return DebugNames(_kernels(tree, ptx), {symbol: _declaration(entry) for symbol, entry in tree.variables()})
    except ImportError:
        raise
    except Exception:  # Given damaged bytes, pyelftools raises almost anything. A program can run without names.
        return DebugNames()


def _kernels(tree: DwarfTree, ptx: str) -> dict[str, KernelNames]:
    # DWARF does not tell kernels from device functions, so the PTX's own headers must.
    param_counts = {entry: params.count(".param") for entry, params in _KERNEL_HEADER.findall(ptx)}
    kernels = {}
    for function in tree.functions():
        entry = attribute(function, "MIPS_linkage_name")
        if entry not in param_counts:
            continue
        namespaces = name_parts(entry)[:-1]
        name = "::".join([*namespaces, readable_name(attribute(function, "name"))])
        parameters = _parameters(function)
        # Parameters are matched by position, so with one missing the others would get the wrong names.
        kernels[entry] = KernelNames(name, parameters if len(parameters) == param_counts[entry] else ())
    return kernels


def _parameters(function: DIE) -> tuple[DeclaredName, ...]:
    # The parameters come first, so the entries for the function's body need not be read.
    entries = takewhile(lambda child: child.tag == "DW_TAG_formal_parameter", function.iter_children())
    declared = [_declaration(entry) for entry in entries]
    # All the parameters of a pack have the pack's name.
    names = [parameter.name for parameter in declared]
    parameters = []
    for position, parameter in enumerate(declared):
        name = parameter.name
        if name and names.count(name) > 1:
            name += f"#{position - names.index(name)}"
        parameters.append(DeclaredName(name, parameter.type))
    return tuple(parameters)


def _declaration(entry: DIE) -> DeclaredName:
    return DeclaredName(readable_name(attribute(entry, "name", "")), declared_type(type_entry(entry)))


def _find(items: dict[str, _Item], symbol: str) -> _Item | None:
    if symbol in items:
        return items[symbol]
    wanted = stable_symbol(symbol)
    matches = [item for known, item in items.items() if stable_symbol(known) == wanted]
    return matches[0] if len(matches) == 1 else None


def _array_item(array: DeclaredName, index: int) -> DeclaredName | None:
    """None for a piece of a struct, since a `DeclaredType` does not list the members."""
    type = array.type
    length = type.shape[0] if type.shape and not type.is_pointer else 0
    if index >= length or f"[{length}]" not in type.spelling:
        return None
    spelling = type.spelling.replace(f"[{length}]", "", 1)
    item = replace(type, spelling=spelling, nbytes=type.nbytes // length, shape=type.shape[1:])
    return DeclaredName(f"{array.name}[{index}]", item)
