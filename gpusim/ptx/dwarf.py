"""From the debug sections of `nvcc -G -ptx` to DWARF entries.

DWARF describes a program as a tree of entries (DIEs): one for each function, variable and type. PTX holds that tree
as data directives, such as `.b8 102,0` and `.b64 tile`. This module assembles them into bytes for pyelftools.
"""

from __future__ import annotations

import inspect
import io
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elftools.dwarf.compileunit import CompileUnit
    from elftools.dwarf.die import DIE

_DIRECTIVE = re.compile(r"^[ \t]*\.b(8|16|32|64)[ \t]+([^/\n]+)", re.MULTILINE)
_IN_LOCATIONS = ".debug_loc"
"""`.debug_loc+40` is an offset into that section."""
_ADDRESS, _ADD, _REGISTER = 0x03, 0x23, 0x90
"""Steps of the little programs that say where a variable is: DW_OP_addr, DW_OP_plus_uconst and DW_OP_regx."""
_LOCAL_SPACE = 6
_FUNCTION_LABEL = "$L__func_begin"
# Labels, sections, stack frames and parameters have addresses too.
_NOT_A_VARIABLE = re.compile(r"[$.]|__local_depot|.*_param_\d+$")


@dataclass(frozen=True)
class Section:
    data: bytes
    symbols: dict[str, int]
    """The byte offset at which each symbol's address is first used. Only a linker knows it, so `data` has zeros."""
    addresses: frozenset[int] = frozenset()
    """The byte offset of every use of a symbol."""


def assemble_section(ptx: str, name: str) -> Section | None:
    """The section with that name, such as `.debug_info`, or None if the PTX has none."""
    found = re.search(rf"\.section\s+{re.escape(name)}\s*\{{([^}}]*)\}}", ptx)
    if found is None:
        return None
    data = bytearray()
    symbols: dict[str, int] = {}
    addresses = set()
    for bits, operands in _DIRECTIVE.findall(found[1]):
        nbytes = int(bits) // 8
        for operand in operands.split(","):
            operand = operand.strip()
            if operand[0] in "-0123456789":
                data += int(operand, 0).to_bytes(nbytes, "little", signed=operand[0] == "-")
            elif operand.startswith(_IN_LOCATIONS):
                data += int(operand.removeprefix(_IN_LOCATIONS) or 0).to_bytes(nbytes, "little")
            else:
                symbols.setdefault(operand, len(data))
                addresses.add(len(data))
                data += bytes(nbytes)
    return Section(bytes(data), symbols, frozenset(addresses))


class DwarfTree:
    """Finds the entries of functions and variables without reading the whole tree.

    Most of the tree describes the insides of library functions, and DWARF has no index. But an entry holds the
    address of what it describes, and PTX writes that as a symbol, so we know where in the bytes to look.
    """

    def __init__(self, info: Section, abbreviations: Section) -> None:
        self._info = info
        self._unit = _compile_unit(info, abbreviations)
        self._function_addresses = [at for symbol, at in info.symbols.items() if symbol.startswith(_FUNCTION_LABEL)]
        # Entries vary in length, so reading must begin where one is known to begin.
        self._known_starts = [self._unit.cu_die_offset]
        self._known_starts += [at - 1 for at in self._function_addresses if self._starts_function(at - 1)]

    def functions(self) -> Iterator[DIE]:
        """The entry of each kernel and device function that has code."""
        return self._entries_holding(self._function_addresses)

    def variables(self) -> Iterator[tuple[str, DIE]]:
        """The symbol and entry of each variable in global, constant or shared memory."""
        addresses = {symbol: at for symbol, at in self._info.symbols.items() if not _NOT_A_VARIABLE.match(symbol)}
        for symbol, entry in zip(addresses, self._entries_holding(list(addresses.values()))):
            if entry.tag == "DW_TAG_variable":
                yield symbol, entry

    def _starts_function(self, offset: int) -> bool:
        """A function's entry opens with its abbreviation's code, nearly always one byte, and then its address."""
        abbreviation = self._unit.get_abbrev_table().get_abbrev(self._info.data[offset])
        return bool(abbreviation["tag"] == "DW_TAG_subprogram")

    def _entries_holding(self, offsets: list[int]) -> Iterator[DIE]:
        """The entry that each of these ascending byte offsets lies in."""
        position = 0
        for offset in offsets:
            position = max(position, self._known_starts[bisect_right(self._known_starts, offset) - 1])
            entry = self._unit.get_DIE_from_refaddr(position)
            while position + entry.size <= offset:
                position += entry.size
                entry = self._unit.get_DIE_from_refaddr(position)
            yield entry


def _compile_unit(info: Section, abbreviations: Section) -> CompileUnit:
    # Imported here, because pyelftools is optional.
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    # DWARFInfo requires an argument for every section that it knows, and each release knows more.
    arguments: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    arguments["config"] = DwarfConfig(little_endian=True, machine_arch="x64", default_address_size=8)
    for name, section in (("debug_info", info), ("debug_abbrev", abbreviations)):
        arguments[f"{name}_sec"] = DebugSectionDescriptor(io.BytesIO(section.data), name, 0, len(section.data), 0)
    return next(DWARFInfo(**arguments).iter_CUs())


def attribute(entry: DIE, name: str, default: Any = None) -> Any:
    """The value of `DW_AT_<name>`, with text decoded."""
    found = entry.attributes.get(f"DW_AT_{name}")
    if found is None:
        return default
    return found.value.decode(errors="replace") if isinstance(found.value, bytes) else found.value


def children(entry: DIE, tag: str) -> list[DIE]:
    return [child for child in entry.iter_children() if child.tag == tag]


def type_entry(entry: DIE) -> DIE:
    """The type of a variable or member; or the type that a pointer, array, typedef or qualifier is built on."""
    return entry.get_DIE_from_attribute("DW_AT_type")


def member_offset(member: DIE) -> int:
    """The byte offset of a struct's member. DWARF 2 gives it as a program of one step: "add this constant"."""
    _add, *digits = attribute(member, "data_member_location", [None])
    return _number(digits)


def frame_offset(variable: DIE) -> int | None:
    """Where a variable lies in its function's stack frame. DWARF says: "take this address, and add this constant"."""
    location = attribute(variable, "location")
    if attribute(variable, "address_class") != _LOCAL_SPACE or not isinstance(location, list):
        return None
    return _number(location[10:]) if location[:1] == [_ADDRESS] and location[9:10] == [_ADD] else None


def registers_of(variable: DIE, locations: Section | None) -> tuple[str, ...]:
    """The registers that hold a variable. One that moves has a list of places, in the section `.debug_loc`."""
    location = attribute(variable, "location")
    programs = [location] if isinstance(location, list) else []
    if locations and isinstance(location, int):
        programs = _location_list(locations, location)
    # A register's number is its name in ASCII.
    numbers = [_number(program[1:]) for program in programs if program[:1] == [_REGISTER]]
    return tuple(number.to_bytes(16).lstrip(b"\0").decode(errors="replace") for number in numbers)


def _location_list(section: Section, offset: int) -> list[list[int]]:
    """Each item is two code addresses, a length and a program. Two zeros, where there would be labels, end the list."""
    programs = []
    while offset in section.addresses:
        length = int.from_bytes(section.data[offset + 16 : offset + 18], "little")
        programs.append(list(section.data[offset + 18 : offset + 18 + length]))
        offset += 18 + length
    return programs


def _number(digits: list[int]) -> int:
    """In LEB128: seven bits in each byte, lowest first. The top bit is set in all bytes but the last."""
    count = next((place for place, digit in enumerate(digits, 1) if digit < 0x80), 0)
    return sum((digit & 0x7F) << (7 * place) for place, digit in enumerate(digits[:count]))
