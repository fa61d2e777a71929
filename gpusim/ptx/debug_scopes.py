"""A debug build's scopes, the variables that each declares, and where the compiler keeps them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gpusim.diagnostics import Place
from gpusim.ptx.debug_types import SourceType, readable_name
from gpusim.ptx.dwarf import DwarfTree, Holder, LocationRange, assemble_section, attribute, type_entry

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_INLINED, _BLOCK = "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block"
_PARAMETER, _VARIABLE = "DW_TAG_formal_parameter", "DW_TAG_variable"


@dataclass(eq=False)
class LocalVariable:
    """A function's variable or parameter. It is in memory, or in registers, or a constant; or else it was not kept."""

    name: str
    type: SourceType
    line: int
    """Of its declaration; 0 for a parameter."""
    symbol: str = ""
    offset: int = 0
    """If it is in memory, it lies this many bytes past `symbol`."""
    is_static: bool = False
    """Whether many threads share it, as they do a `__shared__` one."""
    ranges: tuple[LocationRange, ...] = ()
    """If it is in registers, which one holds it in each range of the code."""
    constant: int | None = None
    """Its bits, if it only ever has one value."""
    assignments: dict[int, Holder] = field(default_factory=dict)
    """For a variable in registers: the index of each instruction that ends an assignment, and what then holds it."""


@dataclass(eq=False)
class Scope:
    """A function's body, the copy of it that was inlined at one call, or a block in braces."""

    function: str
    """The function's name; "" for a block."""
    is_users: bool
    """False in a library's code."""
    labels: tuple[str, str]
    """Where its instructions start and stop."""
    line: int = 0
    """For a function, where it is declared."""
    called_at: Place | None = None
    """For an inlined function, the call, if that is in the user's code."""
    variables: list[LocalVariable] = field(default_factory=list)
    children: list[Scope] = field(default_factory=list)
    span: range = range(0)
    """The indices of its instructions."""

    def walk(self) -> Iterator[Scope]:
        """Itself and every scope inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def all_variables(self) -> list[LocalVariable]:
        return [variable for scope in self.walk() for variable in scope.variables]

    @cached_property
    def assigning(self) -> set[int]:
        """The indices of the instructions that assign to a variable in registers."""
        return {index for variable in self.all_variables() for index in variable.assignments}

    def around(self, index: int) -> list[Scope]:
        """The scopes that hold an instruction, from this one inwards."""
        inner = next((child for child in self.children if index in child.span), None)
        return [self, *inner.around(index)] if inner else [self]


class DebugScopes(NamedTuple):
    scopes: dict[str, Scope]
    """The outermost one of each function, by its mangled name."""
    statics: dict[str, LocalVariable]
    """The user's `__shared__` and other static variables, by symbol. DWARF does not say which scope each is in."""


def read_scopes(ptx: str, functions: Collection[str], user_files: Mapping[int, str]) -> DebugScopes:
    """The scopes of these functions, from DWARF. Empty if the debug sections are damaged."""
    try:
        info, abbreviations, locations = (assemble_section(ptx, f".debug_{name}") for name in ("info", "abbrev", "loc"))
        if info is None or abbreviations is None:
            return DebugScopes({}, {})
        tree = DwarfTree(info, abbreviations, locations)
        scopes = {
            name: _scope(tree, entry, user_files, is_users=False)
            for entry in tree.functions()
            if (name := attribute(_origin(entry), "MIPS_linkage_name")) in functions
        }
        statics = (pair for pair in tree.variables() if attribute(pair[1], "decl_file") in user_files)
        return DebugScopes(scopes, {symbol: _variable(tree, entry) for symbol, entry in statics})
    except ImportError:
        raise
    except Exception:  # Given damaged bytes, pyelftools raises almost anything.
        return DebugScopes({}, {})


def _origin(entry: DIE) -> DIE:
    """The entry that has the name and type. Each inlined copy refers to such a one, and so does a method's body."""
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes and "DW_AT_name" not in entry.attributes:
            return _origin(entry.get_DIE_from_attribute(link))
    return entry


def _scope(tree: DwarfTree, entry: DIE, user_files: Mapping[int, str], is_users: bool) -> Scope:
    """`is_users` is that of the scope around it, which a block shares."""
    scope = Scope("", is_users, tree.code_labels(entry))
    if entry.tag != _BLOCK:
        scope.function = readable_name(attribute(_origin(entry), "name", "")) or "(unnamed)"
        scope.line = int(attribute(_origin(entry), "decl_line", 0))
        scope.is_users = attribute(_origin(entry), "decl_file") in user_files
    if file := user_files.get(attribute(entry, "call_file")):
        scope.called_at = Place(file, int(attribute(entry, "call_line", 0)))
    for child in entry.iter_children():
        if child.tag in (_BLOCK, _INLINED):
            scope.children.append(_scope(tree, child, user_files, scope.is_users))
        elif child.tag in (_PARAMETER, _VARIABLE) and scope.is_users and attribute(_origin(child), "name"):
            scope.variables.append(_variable(tree, child))
    scope.variables.sort(key=lambda variable: variable.line)
    return scope


def _variable(tree: DwarfTree, entry: DIE) -> LocalVariable:
    origin = _origin(entry)
    line = 0 if entry.tag == _PARAMETER else int(attribute(origin, "decl_line", 0))
    variable = LocalVariable(readable_name(attribute(origin, "name")), SourceType(type_entry(origin)), line)
    variable.symbol, variable.offset = tree.memory_of(entry)
    variable.ranges = tree.registers_of(entry)
    constant = attribute(entry, "const_value")
    variable.constant = int.from_bytes(constant, "little") if isinstance(constant, list) else constant
    return variable
