"""Modules, functions and instructions, as data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from gpusim.diagnostics import Place
from gpusim.ptx.types import size_of

if TYPE_CHECKING:
    from gpusim.ptx.debug_scopes import Scope


@dataclass(frozen=True, slots=True)
class Register:
    """A register by name. A predicate may be read negated, as in `!%p`."""

    name: str
    negated: bool = False
    part: str = ""
    """In a video instruction, the bytes or halves that are meant: "b2" for `%r.b2`."""
    minus: bool = False
    """`vmad` can read it as `-%r`."""


@dataclass(frozen=True, slots=True)
class Immediate:
    """A number that is written into the instruction."""

    value: int | float
    float_bytes: int = 0
    """4 or 8 if `value` is a float's bit pattern, written 0f... or 0d..."""


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable, function, label or special register; or `_`, which discards a result."""

    name: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Address:
    """`[base+offset]`"""

    base: Register | Symbol | Immediate
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Group:
    """Operands in braces (a vector), in parentheses (a call's), joined by `|`, or in brackets (a texture's)."""

    items: tuple[Operand, ...]
    style: str = "{"


Operand: TypeAlias = Register | Immediate | Symbol | Address | Group


def leaves(operand: Operand) -> Iterator[Register | Immediate | Symbol]:
    if isinstance(operand, Group):
        for item in operand.items:
            yield from leaves(item)
    else:
        yield operand.base if isinstance(operand, Address) else operand


def registers_in(operands: tuple[Operand, ...]) -> list[str]:
    names = []
    for operand in operands:
        if type(operand) is Register:
            names.append(operand.name)
        elif type(operand) is Group:
            names += registers_in(operand.items)
        elif type(operand) is Address and type(operand.base) is Register:
            names.append(operand.base.name)
    return names


@dataclass(frozen=True, slots=True)
class Subscript:
    """What a Python kernel wrote for a memory access, so that each axis can be checked."""

    array: str
    indices: tuple[Register | Immediate, ...]
    extents: tuple[Register | Immediate, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    """One instruction as it is written. What it does is declared elsewhere: see `effects.py`."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    place: Place
    """The user's own line: Python, C++, or failing those the PTX."""
    guard: Register | None = None
    subscript: Subscript | None = None
    undefined: str = ""
    """Set if this gives a placeholder to a variable, named here, that the user never assigned."""

    @property
    def spelling(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


@dataclass(frozen=True)
class Variable:
    """A parameter, or a variable in global, constant, shared or local memory."""

    name: str
    space: str
    type: str
    shape: tuple[int, ...]
    place: Place
    align: int = 0
    extern: bool = False
    initialiser: str = ""
    """Its text; see `initialisers.py`. Libraries leave thousands of unused ones, so they are read on demand."""
    visible: bool = False
    """Whether other modules can link to it."""

    @property
    def nbytes(self) -> int:
        return size_of(self.type) * math.prod(self.shape)

    @property
    def alignment(self) -> int:
        return self.align or size_of(self.type)


@dataclass(frozen=True, slots=True)
class SourceName:
    """What the user calls a register or a variable, and the type and shape that they gave it."""

    name: str
    type: str
    shape: tuple[int, ...] = ()


@dataclass(eq=False)
class Function:
    """A kernel, which PTX calls an entry, or a device function."""

    name: str
    is_entry: bool
    place: Place
    params: list[Variable] = field(default_factory=list)
    returns: list[Variable] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)
    """Empty for a mere declaration."""
    labels: dict[str, int] = field(default_factory=dict)
    rolled_loops: set[str] = field(default_factory=set)
    """The labels of the loops that say `.pragma "nounroll"`."""
    branch_tables: dict[str, list[str]] = field(default_factory=dict)
    registers: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    source_names: dict[str, SourceName] = field(default_factory=dict)
    debug: bool = False
    """Whether its file's `.target` says `debug`, as with `nvcc -G`. The assembler then optimises nothing."""
    scope: Scope | None = None
    """In a debug build, the C++ variables of a function that has any of the user's code."""


@dataclass(eq=False)
class PtxModule:
    """The contents of one PTX file, or of several that were linked."""

    version: str = "8.0"
    target: str = "sm_80"
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    source_names: dict[str, SourceName] = field(default_factory=dict)
    user_files: dict[int, str] = field(default_factory=dict)
    """The user's own source files, by the numbers that `.file` gives them."""
