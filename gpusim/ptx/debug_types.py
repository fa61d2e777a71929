"""From a DWARF type to what gpusim shows of it: its C++ spelling, and its layout as an array of PTX scalars."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gpusim.diagnostics import InputError
from gpusim.ptx.dwarf import DAMAGED, attribute, children, member_offset, type_entry
from gpusim.ptx.mangling import name_parts
from gpusim.ptx.types import DTYPES, size_of

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_T = TypeVar("_T")
POINTER_BYTES = 8
MAX_PARAMETER_BYTES = 32764

_POINTERS = {"DW_TAG_pointer_type": "*", "DW_TAG_reference_type": "&", "DW_TAG_rvalue_reference_type": "&&"}
_QUALIFIERS = {"DW_TAG_const_type": "const", "DW_TAG_volatile_type": "volatile", "DW_TAG_restrict_type": "__restrict__"}
_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
# The first letter of the PTX type for each DWARF encoding: boolean, float, signed, signed char, unsigned,
# unsigned char and Unicode character.
_ENCODINGS = {2: "u", 4: "f", 5: "s", 6: "s", 7: "u", 8: "u", 16: "u"}
_BOOLEAN = 2
# CUDA's and PyTorch's headers define these as structs around an `unsigned short`.
_FLOAT_STRUCTS = {"__half": "f16", "__nv_bfloat16": "bf16", "Half": "f16", "BFloat16": "bf16"}
# nvcc describes a base class as a member with such a name: `__b_4Base`, or `__v_4Base` if it is virtual.
_BASE_CLASS = re.compile(r"__[bv]_")
_LAMBDA = re.compile(r"(?:struct |class )?lambda \[.*? at line \d+, col\. \d+|^_Z\w*Ul\w*E\d*_$")


@dataclass(frozen=True)
class DeclaredType:
    spelling: str
    """As C++ writes it: `const float*`, `float[16][17]`, `Matrix`. A typedef keeps its own name."""
    nbytes: int
    """Of the whole thing: 8 for a pointer, and 0 for `extern __shared__ float s[]`."""
    is_pointer: bool
    """A reference counts as a pointer."""
    element: str
    """The PTX type of its scalars, or for a pointer of those it points to. `b8` for void and for a mixed struct."""
    shape: tuple[int, ...]
    """Of one object (for a pointer, one pointee) in `element`s: `()` for float, `(4,)` for float4.

    An unknown length is 0. That includes a struct that device code only points to, which nvcc does not describe.
    """
    pointer_members: tuple[tuple[int, DeclaredName], ...] = ()
    """For a struct by value, the byte offset of each pointer in it, under a name such as `in.rows[1]`."""


@dataclass(frozen=True)
class DeclaredName:
    name: str
    type: DeclaredType

    @staticmethod
    def from_json(data: dict[str, Any]) -> DeclaredName:
        """The inverse of `dataclasses.asdict`, after JSON has turned the tuples into lists."""
        fields = data["type"]
        members = tuple((offset, DeclaredName.from_json(member)) for offset, member in fields["pointer_members"])
        tuples = {"shape": tuple(fields["shape"]), "pointer_members": members}
        return DeclaredName(data["name"], DeclaredType(**(fields | tuples)))


class Member(NamedTuple):
    """A member of a struct, or an item of an array."""

    name: str
    """As it is written after the name of the whole: `.x` or `[2]`."""
    type: SourceType
    offset: int
    bits: range | None = None
    """For a bit field, which bits of a whole `type` it has."""


def _reads_dwarf(part: Callable[[SourceType], _T]) -> Callable[[SourceType], _T]:
    @wraps(part)
    def read(type: SourceType) -> _T:
        try:
            return part(type)
        except Exception:  # Given damaged bytes, pyelftools raises almost anything.
            raise InputError(DAMAGED) from None

    return read


class SourceType:
    """A variable's type in full, for the stepper. Its parts are read only when they are asked for."""

    def __init__(self, entry: DIE) -> None:
        self._entry = entry

    @cached_property
    @_reads_dwarf
    def _bare(self) -> DIE:
        return _bare(self._entry)

    @cached_property
    @_reads_dwarf
    def declared(self) -> DeclaredType:
        return declared_type(self._entry)

    @cached_property
    @_reads_dwarf
    def spelling(self) -> str:
        return _spelling(self._entry)

    @cached_property
    @_reads_dwarf
    def nbytes(self) -> int:
        return _nbytes(self._bare)

    @property
    @_reads_dwarf
    def has_gaps(self) -> bool:
        return has_gaps(self._bare)

    @property
    @_reads_dwarf
    def is_bool(self) -> bool:
        return self._bare.tag == "DW_TAG_base_type" and attribute(self._bare, "encoding") == _BOOLEAN

    @property
    def is_array(self) -> bool:
        return bool(self._bare.tag == "DW_TAG_array_type")

    @property
    def is_reference(self) -> bool:
        return self._bare.tag in ("DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")

    @cached_property
    @_reads_dwarf
    def scalar(self) -> str:
        """The PTX type of a number or a pointer; "" for anything else."""
        if self.is_array or (self._bare.tag in _STRUCTS and attribute(self._bare, "name") not in _FLOAT_STRUCTS):
            return ""
        element, shape = _layout(self._bare)
        return "" if shape or not self.nbytes else element

    @cached_property
    @_reads_dwarf
    def target(self) -> SourceType | None:
        """What a pointer or a reference points to."""
        return SourceType(type_entry(self._bare)) if self._bare.tag in _POINTERS else None

    @cached_property
    @_reads_dwarf
    def enumerators(self) -> dict[int, str]:
        values = children(self._bare, "DW_TAG_enumerator") if self._bare.tag == "DW_TAG_enumeration_type" else []
        return {attribute(value, "const_value"): attribute(value, "name") for value in reversed(values)}

    @cached_property
    @_reads_dwarf
    def items(self) -> tuple[tuple[int, ...], SourceType] | None:
        """For an array: the length of each axis, 0 if it is unknown, and the type of one item."""
        if not self.is_array:
            return None
        item = SourceType(type_entry(self._bare))
        lengths, innermost = item.items or ((), item)
        return (*_lengths(self._bare), *lengths), innermost

    @cached_property
    @_reads_dwarf
    def members(self) -> list[Member]:
        """Of a struct. C++ names those of a base class or an anonymous union as the struct's own."""
        found = []
        for entry in _members(self._bare) if self._bare.tag in _STRUCTS and not self.scalar else ():
            name, type, offset = attribute(entry, "name", ""), SourceType(type_entry(entry)), member_offset(entry)
            if not name or _BASE_CLASS.match(name):
                found += [member._replace(offset=offset + member.offset) for member in type.members]
            elif size := attribute(entry, "bit_size"):  # DWARF counts its offset from the highest bit.
                end = 8 * type.nbytes - attribute(entry, "bit_offset", 0)
                found.append(Member(f".{name}", type, offset, range(end - size, end)))
            elif name != "__vptr":
                found.append(Member(f".{name}", type, offset))
        return found

    def scalars(self) -> Iterator[Member]:
        """Every number and pointer in an object, under a name such as `.rows[1].x`.

        A member such as `._data` is a library's own business, and is left out.
        """
        if self.scalar:
            yield Member("", self, 0)
        parts: Iterable[Member] = [member for member in self.members if not re.match(r"\._[a-z]", member.name)]
        if self.items:
            lengths, item = self.items
            indices = enumerate(product(*map(range, lengths)))
            parts = (Member(_subscripts(index), item, number * item.nbytes) for number, index in indices)
        for part in parts:
            for inner in part.type.scalars():
                yield Member(part.name + inner.name, inner.type, part.offset + inner.offset, part.bits or inner.bits)


def declared_type(type: DIE) -> DeclaredType:
    bare = _bare(type)
    is_pointer = bare.tag in _POINTERS
    element, shape = _layout(type_entry(bare) if is_pointer else bare)
    members = tuple(_pointers_in(bare, "", 0)) if bare.tag in _STRUCTS else ()
    return DeclaredType(_spelling(type), _nbytes(bare), is_pointer, element, shape, members)


def has_gaps(type: DIE) -> bool:
    """Whether an object of this type can be complete while some of its bits are unset."""
    type = _bare(type)
    if type.tag == "DW_TAG_array_type":
        return has_gaps(type_entry(type))
    if type.tag not in _STRUCTS:
        return False
    members = _members(type)
    if any(attribute(member, "bit_size") or has_gaps(type_entry(member)) for member in members):
        return True
    return sum(_nbytes(type_entry(member)) for member in members) != _nbytes(type)


def readable_name(name: str) -> str:
    """The name of a type, function or variable as the user would write it, from the one in its DWARF entry."""
    name = _LAMBDA.sub("lambda", name)
    name = "::".join(name_parts(name)) or name  # nvcc leaves some names in namespaces mangled.
    return re.sub(r" +(?=[*&>,])", "", re.sub(r", *", ", ", name))


def _bare(type: DIE) -> DIE:
    """The type under any typedefs and qualifiers."""
    return _bare(type_entry(type)) if type.tag == "DW_TAG_typedef" or type.tag in _QUALIFIERS else type


def _lengths(array: DIE) -> tuple[int, ...]:
    return tuple(attribute(axis, "count", 0) for axis in children(array, "DW_TAG_subrange_type"))


def _members(struct: DIE) -> list[DIE]:
    """The members that take room in each object, which a static member does not."""
    return [member for member in children(struct, "DW_TAG_member") if not attribute(member, "declaration")]


def _nbytes(type: DIE) -> int:
    type = _bare(type)
    if type.tag in _POINTERS:
        return POINTER_BYTES
    if type.tag == "DW_TAG_array_type":
        return math.prod(_lengths(type)) * _nbytes(type_entry(type))
    return int(attribute(type, "byte_size", 0))


def _layout(type: DIE) -> tuple[str, tuple[int, ...]]:
    """One object of the type as an array: the PTX type of its elements, and its shape."""
    type = _bare(type)
    if type.tag in _POINTERS:
        return "u64", ()
    if type.tag == "DW_TAG_array_type":
        element, shape = _layout(type_entry(type))
        return element, (*_lengths(type), *shape)
    if type.tag in _STRUCTS:
        return _struct_layout(type)
    if type.tag == "DW_TAG_base_type":
        kind = _ENCODINGS.get(attribute(type, "encoding"), "b")
    elif type.tag == "DW_TAG_enumeration_type":
        # nvcc records an enum's size but not its sign, which matters only if a value is negative.
        values = [attribute(value, "const_value", 0) for value in children(type, "DW_TAG_enumerator")]
        kind = "s" if any(value < 0 for value in values) else "u"
    else:
        return "b8", ()  # Void, or a function.
    element = f"{kind}{8 * _nbytes(type)}"
    return (element, ()) if element in DTYPES else ("b8", (_nbytes(type),))


def _struct_layout(struct: DIE) -> tuple[str, tuple[int, ...]]:
    if element := _FLOAT_STRUCTS.get(attribute(struct, "name")):
        return element, ()
    elements = {_layout(type_entry(member))[0] for member in _members(struct)}
    element = elements.pop() if len(elements) == 1 else "b8"
    return element, (_nbytes(struct) // size_of(element),)


def _pointers_in(type: DIE, path: str, offset: int) -> Iterator[tuple[int, DeclaredName]]:
    """The pointers in an object that is named `path` and lies `offset` bytes into the outermost struct."""
    bare = _bare(type)
    if bare.tag in _POINTERS:
        yield offset, DeclaredName(path, declared_type(type))
    elif bare.tag in _STRUCTS:
        for member in _members(bare):
            name = attribute(member, "name", "")
            if name == "__vptr":
                continue  # The compiler's own pointer, to the table of virtual functions.
            # C++ names the members of a base class or an anonymous union as the struct's own.
            member_path = path if not name or _BASE_CLASS.match(name) else f"{path}.{name}".removeprefix(".")
            yield from _pointers_in(type_entry(member), member_path, offset + member_offset(member))
    # An array too large to be passed to a kernel is a data structure, perhaps of millions of pointers.
    elif bare.tag == "DW_TAG_array_type" and 0 < _nbytes(bare) <= MAX_PARAMETER_BYTES:
        item = type_entry(bare)
        if any(_pointers_in(item, path, offset)):
            for number, index in enumerate(product(*map(range, _lengths(bare)))):
                yield from _pointers_in(item, path + _subscripts(index), offset + number * _nbytes(item))


def _subscripts(numbers: tuple[int | str, ...]) -> str:
    return "".join(f"[{number}]" for number in numbers)


def _spelling(type: DIE, declarator: str = "") -> str:
    """C++ writes a type inside out, so `declarator` collects what follows the base type: `(*)[17]`."""
    if type.tag in _POINTERS:
        return _spelling(type_entry(type), _POINTERS[type.tag] + declarator)
    if type.tag in _QUALIFIERS:
        if _is_written_as_pointer(type):
            return _spelling(type_entry(type), f" {_QUALIFIERS[type.tag]}{declarator}")
        return f"{_QUALIFIERS[type.tag]} {_spelling(type_entry(type), declarator)}"
    # Subscripts and parameter lists bind more tightly than `*`.
    grouped = f" ({declarator})" if declarator.startswith(("*", "&")) else declarator
    if type.tag == "DW_TAG_array_type":
        return _spelling(type_entry(type), grouped + _subscripts(tuple(length or "" for length in _lengths(type))))
    if type.tag == "DW_TAG_subroutine_type":
        parameters = ", ".join(_spelling(type_entry(each)) for each in children(type, "DW_TAG_formal_parameter"))
        if attribute(type, "type") is None:
            return f"void{grouped}({parameters})"
        return _spelling(type_entry(type), f"{grouped}({parameters})")
    name = attribute(type, "name", "")
    is_unnamed = not name or re.fullmatch(r"__[CE]\d+", name)  # nvcc numbers the types that have no name.
    return ("(unnamed)" if is_unnamed else readable_name(name)) + declarator


def _is_written_as_pointer(type: DIE) -> bool:
    """A qualifier follows a `*`, as in `float* const`, but comes before any other type."""
    return _is_written_as_pointer(type_entry(type)) if type.tag in _QUALIFIERS else type.tag in _POINTERS
