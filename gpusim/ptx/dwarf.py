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
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from elftools.dwarf.compileunit import CompileUnit
    from elftools.dwarf.die import DIE

DAMAGED = "the debug information in this PTX is damaged; compile it again, or without -G"

_DIRECTIVE = re.compile(r"^[ \t]*\.b(8|16|32|64)[ \t]+([^/\n]+)", re.MULTILINE)
_IN_LOCATIONS = ".debug_loc"
"""`.debug_loc+40` is an offset into that section."""
# Steps of the little programs that say where a variable is: DW_OP_addr, constu, consts, plus_uconst and regx.
_ADDRESS, _UNSIGNED, _SIGNED, _ADD, _REGISTER = 0x03, 0x10, 0x11, 0x23, 0x90
_FUNCTION_LABEL = "$L__func_begin"
# Labels, sections, stack frames and parameters have addresses too.
_NOT_A_VARIABLE = re.compile(r"[$.]|__local_depot|.*_param_\d+$")

Holder: TypeAlias = str | int | None
"""What holds a variable's value: a register, by name; a constant, by its bits; or nothing."""


class LocationRange(NamedTuple):
    """From one label to another. With no labels, in the whole function."""

    start: str
    stop: str
    holder: Holder


@dataclass(frozen=True)
class Section:
    data: bytes
    symbols: dict[str, int]
    """The byte offset at which each symbol's address is first used. Only a linker knows it, so `data` has zeros."""
    addresses: dict[int, str] = field(default_factory=dict)
    """Every use of a symbol, by its byte offset."""


def assemble_section(ptx: str, name: str) -> Section | None:
    """The section with that name, such as `.debug_info`, or None if the PTX has none."""
    found = re.search(rf"\.section\s+{re.escape(name)}\s*\{{([^}}]*)\}}", ptx)
    if found is None:
        return None
    data = bytearray()
    symbols: dict[str, int] = {}
    addresses = {}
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
                addresses[len(data)] = operand
                data += bytes(nbytes)
    return Section(bytes(data), symbols, addresses)


class DwarfTree:
    """Finds the entries of functions and variables without reading the whole tree.

    Most of the tree describes the insides of library functions, and DWARF has no index. But an entry holds the
    address of what it describes, and PTX writes that as a symbol, so we know where in the bytes to look.
    """

    def __init__(self, info: Section, abbreviations: Section, locations: Section | None = None) -> None:
        self._info, self._locations = info, locations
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

    def code_labels(self, scope: DIE) -> tuple[str, str]:
        """The labels at which a function or a block starts and stops."""
        low, high = (scope.attributes.get(f"DW_AT_{end}_pc") for end in ("low", "high"))
        addresses = self._info.addresses
        return (addresses.get(low.offset, ""), addresses.get(high.offset, "")) if low and high else ("", "")

    def memory_of(self, variable: DIE) -> tuple[str, int]:
        """A symbol and an offset, or "" if it is not in memory. DWARF says: "take this address, and add a constant"."""
        program = attribute(variable, "location")
        if not isinstance(program, list) or program[:1] != [_ADDRESS]:
            return "", 0
        # The program follows its length, and the address follows its first step.
        symbol = self._info.addresses.get(variable.attributes["DW_AT_location"].offset + 2, "")
        return symbol, _number(program[10:]) if program[9:10] == [_ADD] else 0

    def registers_of(self, variable: DIE) -> tuple[LocationRange, ...]:
        """A variable that moves from register to register has a list of them, in the section `.debug_loc`."""
        location = attribute(variable, "location")
        if isinstance(location, int) and self._locations:
            return tuple(_location_list(self._locations, location))
        holder = _holder(location) if isinstance(location, list) else None
        return () if holder is None else (LocationRange("", "", holder),)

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


def _location_list(section: Section, offset: int) -> Iterator[LocationRange]:
    """Each item is two code addresses, a length and a program. Two zeros, where there would be labels, end the list."""
    while offset in section.addresses:
        length = int.from_bytes(section.data[offset + 16 : offset + 18], "little")
        program = list(section.data[offset + 18 : offset + 18 + length])
        yield LocationRange(section.addresses[offset], section.addresses[offset + 8], _holder(program))
        offset += 18 + length


def _holder(program: list[int]) -> Holder:
    first, *digits = program or [0]
    number = _number(digits)
    if first == _REGISTER:  # A register's number is its name in ASCII.
        return number.to_bytes(16).lstrip(b"\0").decode(errors="replace")
    if first == _SIGNED:  # The highest bit of the last digit is the sign.
        bits = 7 * next(place for place, digit in enumerate(digits, 1) if digit < 0x80)
        return number - (number >> (bits - 1) << bits)
    return number if first == _UNSIGNED else None


def _number(digits: list[int]) -> int:
    """In LEB128: seven bits in each byte, lowest first. The top bit is set in all bytes but the last."""
    count = next((place for place, digit in enumerate(digits, 1) if digit < 0x80), 0)
    return sum((digit & 0x7F) << (7 * place) for place, digit in enumerate(digits[:count]))
