"""The C++ names and types of a file's kernels, parameters and variables, from the PTX of `nvcc -G -ptx`.

Optimised PTX has only mangled names and arrays of bytes. A debug build of the same file describes them in DWARF.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

from gpusim.ptx.debug_types import DeclaredName, DeclaredType, declared_type, has_gaps, readable_name
from gpusim.ptx.dwarf import DwarfTree, Section, assemble_section, attribute, frame_offset, registers_of, type_entry
from gpusim.ptx.mangling import name_parts, stable_symbol

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

__all__ = ["DebugNames", "DeclaredName", "DeclaredType", "KernelNames", "LocalVariable", "read_locals", "read_names"]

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


@dataclass(frozen=True)
class LocalVariable:
    """A function's variable or parameter. It is either in the function's stack frame, or in registers."""

    name: str
    type: DeclaredType
    has_gaps: bool
    """Whether some of its bytes may belong to no member, as padding does."""
    frame_bytes: range
    registers: tuple[str, ...]
    """Each register that holds it at some time."""


def read_locals(ptx: str, functions: Collection[str]) -> dict[str, list[LocalVariable]]:
    """The variables of these functions, by mangled name. None if the debug sections are missing or damaged."""
    info, abbreviations, locations = (assemble_section(ptx, f".debug_{name}") for name in ("info", "abbrev", "loc"))
    if info is None or abbreviations is None:
        return {}
    try:
        return {
            name: list(_locals(function, locations))
            for function in DwarfTree(info, abbreviations).functions()
            if (name := attribute(_origin(function), "MIPS_linkage_name")) in functions
        }
    except ImportError:
        raise
    except Exception:  # As in `read_names`.
        return {}


def _origin(entry: DIE) -> DIE:
    """What is inlined has its name and type in one entry, to which each copy refers."""
    is_copy = "DW_AT_abstract_origin" in entry.attributes
    return entry.get_DIE_from_attribute("DW_AT_abstract_origin") if is_copy else entry


def _locals(scope: DIE, locations: Section | None) -> Iterator[LocalVariable]:
    for entry in scope.iter_children():
        if entry.tag in ("DW_TAG_lexical_block", "DW_TAG_inlined_subroutine"):
            yield from _locals(entry, locations)
        elif entry.tag in ("DW_TAG_variable", "DW_TAG_formal_parameter") and attribute(_origin(entry), "name"):
            declared, offset = _declaration(_origin(entry)), frame_offset(entry)
            frame_bytes = range(0) if offset is None else range(offset, offset + declared.type.nbytes)
            gaps = has_gaps(type_entry(_origin(entry)))
            yield LocalVariable(declared.name, declared.type, gaps, frame_bytes, registers_of(entry, locations))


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
