"""A recursive-descent parser from PTX text to a module. Each method is named after the grammar rule that it reads."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gpusim.diagnostics import CompileError, Place, remember_source
from gpusim.ptx.ir import (
    Address,
    Function,
    Group,
    Immediate,
    Instruction,
    Operand,
    PtxModule,
    Register,
    Symbol,
    Variable,
)
from gpusim.ptx.line_table import DebugLocation, LineTable
from gpusim.ptx.tokens import PtxToken, TokenStream
from gpusim.ptx.types import DTYPES

MAX_NESTING = 64
_SPACES = (".global", ".const", ".shared", ".local", ".param")
_MODULE_SPACES = (".global", ".const", ".shared")
_LINKAGE = (".visible", ".weak", ".extern", ".common")
_VIDEO = re.compile(r"v(add|sub|avrg|absdiff|min|max|shl|shr|mad|set)[24]?")
_T = TypeVar("_T")


def parse(text: str, file: str = "<ptx>", user_source: Callable[[str], str | None] = lambda _: None) -> PtxModule:
    """Raises CompileError, with line and column.

    `user_source` gives the text of a file that a `.loc` names, or None unless it is the user's own and at hand.
    """
    remember_source(file, text)
    return _Parser(TokenStream(text, file), LineTable(user_source)).module()


@dataclass
class _Scope:
    """One pair of braces. Inner names get a suffix, so that every name in a function is unique."""

    parent: _Scope | None
    suffix: str
    registers: dict[str, str] = field(default_factory=dict)
    register_ranges: dict[str, tuple[int, str]] = field(default_factory=dict)
    """`.reg .b32 %r<10>` declares %r0 to %r9, and is kept as "%r": (10, "b32")."""
    vector_lengths: dict[str, int] = field(default_factory=dict)
    """For the registers and ranges that are vectors. A `.b128` register is one, of two `.b64`."""
    symbols: set[str] = field(default_factory=set)
    """Variables and labels."""

    def declaration(self, name: str) -> tuple[str, int] | None:
        """A register's type, and its length if it is a vector, or else 0."""
        # A range's own name may end in digits, so %r12 could be number 12 of %r or number 2 of %r1.
        prefix = name.rstrip("0123456789")
        for split in range(len(prefix), min(len(name), len(prefix) + 8)):
            count, type = self.register_ranges.get(name[:split], (0, ""))
            if len(name) - split < 12 and int(name[split:]) < count:
                return type, self.vector_lengths.get(name[:split] + "<", 0)
        return (self.registers[name], self.vector_lengths.get(name, 0)) if name in self.registers else None

    def resolve(self, symbol: Symbol, function: Function) -> Register | Symbol | Group:
        """Look a name up from the innermost scope outwards. A register is added to the function's when it is used."""
        name, _, component = symbol.name.partition(".")
        if declared := self.declaration(name):
            (type, length), name = declared, name + self.suffix
            if not length and not component:
                function.registers[name] = type
                return Register(name)
            parts = [Register(f"{name}${letter}") for letter in "xyzw"[:length]]
            function.registers |= {part.name: type for part in parts}
            if not component:
                return Group(tuple(parts))
            return dict(zip("xyzw", parts), **dict(zip("rgba", parts))).get(component, symbol)
        if symbol.name in self.symbols:
            return Symbol(symbol.name + self.suffix, symbol.offset)
        return self.parent.resolve(symbol, function) if self.parent else symbol


class _Parser:
    """Reads one file in two passes: the first parses it, and the second resolves each instruction's names."""

    def __init__(self, tokens: TokenStream, lines: LineTable) -> None:
        self.tokens, self.lines = tokens, lines
        self.result = PtxModule()
        self.scopes_opened = 0
        self.debug = False
        # Labels and `.file` lines may follow their uses, so instructions wait here for the second pass.
        self.pending: list[tuple[Function, _Scope, Instruction, DebugLocation | None]] = []

    def module(self) -> PtxModule:
        tokens = self.tokens
        if tokens.next.text != ".version":
            raise tokens.unexpected("`.version`, which opens every PTX file")
        while tokens.next.kind != "end":
            self.module_statement()
        for function, scope, instruction, location in self.pending:
            function.body.append(self.resolved(instruction, function, scope, location))
        self.result.user_files = self.lines.user_files
        return self.result

    def module_statement(self) -> None:
        tokens, start = self.tokens, self.tokens.next
        if start.kind == "line":
            self.line_directive()
        elif tokens.accept(".version"):
            self.result.version = tokens.take("number").text
        elif tokens.accept(".target"):
            words = self.comma_list(lambda: tokens.take("name").text)
            self.result.target, self.debug = words[0], "debug" in words
        elif tokens.accept(".address_size"):
            if tokens.integer() != 64:
                raise tokens.error("only 64-bit addresses are modelled", start, "compile with -m64")
        elif start.text == ".pragma":
            self.skip_statement()
        else:
            linkage = set()
            while tokens.next.text in _LINKAGE:
                linkage.add(tokens.take().text)
            if tokens.next.text in (".entry", ".func"):
                self.function()
            elif tokens.next.text in _MODULE_SPACES:
                for variable in self.variables(extern=".extern" in linkage):
                    self.result.variables[variable.name] = replace(variable, visible=True) if linkage else variable
            else:
                raise tokens.unexpected("a kernel, a function or a variable")

    def line_directive(self) -> None:
        token = self.tokens.take()
        if not self.lines.read(token.text):
            raise self.tokens.error("malformed line information", token)

    def skip_statement(self) -> None:
        while not self.tokens.accept(";"):
            if self.tokens.take().kind == "end":
                raise self.tokens.unexpected("`;`")

    def comma_list(self, item: Callable[[], _T], close: str = "") -> list[_T]:
        """item { "," item } [ close ]. The list may be empty only if `close` is given."""
        if close and self.tokens.accept(close):
            return []
        items = [item()]
        while self.tokens.accept(","):
            items.append(item())
        if close:
            self.tokens.expect(close)
        return items

    def attributes(self) -> tuple[str, int, tuple[int, ...]]:
        """The directives between a state space and a name. Returns type, alignment and vector shape."""
        tokens = self.tokens
        type = ""
        align = vector = 0
        pointer = False
        while tokens.next.kind == "directive":
            token = tokens.take()
            word = token.text[1:]
            if word == "align":
                value = tokens.integer()
                if not 0 < value <= 2**16 or value & (value - 1):
                    raise tokens.error("an alignment must be a power of two, up to 65,536", token)
                if not pointer:  # After `.ptr`, it is the alignment of what is pointed to.
                    align = value
            elif word in ("v2", "v4"):
                vector = int(word[1])
            elif word in DTYPES:
                type = word
            elif word == "ptr" or token.text in _SPACES:
                pointer = True
            elif word == "attribute" and tokens.accept("("):
                self.comma_list(lambda: tokens.take("directive"), ")")
            elif word == "b128":
                type, vector, align = "b64", 2, align or 16
            elif word in ("texref", "surfref", "samplerref"):
                type = "b64"  # a stand-in: the instructions that use these are refused by name
            else:
                raise tokens.error(f"unknown type or attribute `{token.text}`", token)
        if not type:
            raise tokens.unexpected("a type")
        return type, align, (vector,) if vector else ()

    def declarator(self, space: str, type: str, align: int, vector: tuple[int, ...], extern: bool = False) -> Variable:
        """name { "[" [ size ] "]" } [ "=" initialiser ]"""
        tokens = self.tokens
        name, shape = tokens.take("name"), []
        while tokens.accept("["):
            shape.append(0 if tokens.next.text == "]" else tokens.integer())
            tokens.expect("]")
        if min(shape, default=0) < 0:
            raise tokens.error("an array's size cannot be negative", name)
        initialiser = tokens.take().text[1:] if tokens.next.kind == "initialiser" else ""
        if initialiser and shape == [0]:
            shape = [initialiser.count(",") + 1]
        return Variable(name.text, space, type, (*shape, *vector), tokens.place(name), align, extern, initialiser)

    def variables(self, extern: bool = False) -> list[Variable]:
        space = self.tokens.take().text[1:]
        attributes = self.attributes()
        return self.comma_list(lambda: self.declarator(space, *attributes, extern), ";")

    def parameter(self) -> Variable:
        if self.tokens.next.text not in (".param", ".reg"):
            raise self.tokens.unexpected("`.param`")
        return self.declarator(self.tokens.take().text[1:], *self.attributes())

    def function(self) -> None:
        """( ".entry" | ".func" ) [ "(" returns ")" ] name [ "(" parameters ")" ] { directive } ( ";" | block )"""
        tokens = self.tokens
        is_entry = tokens.take().text == ".entry"
        returns = self.comma_list(self.parameter, ")") if tokens.accept("(") else []
        name = tokens.take("name")
        params = self.comma_list(self.parameter, ")") if tokens.accept("(") else []
        function = Function(name.text, is_entry, tokens.place(name), params, returns, debug=self.debug)
        while tokens.next.kind == "directive":
            if tokens.next.text == ".pragma":
                self.skip_statement()
                continue
            directive = tokens.take().text[1:]
            function.directives[directive] = (
                tuple(self.comma_list(tokens.integer)) if tokens.next.kind == "number" else ()
            )
        if tokens.accept(";"):
            self.result.functions.setdefault(function.name, function)
            return
        self.result.functions[function.name] = function
        scope = _Scope(None, "", {p.name: p.type for p in params + returns if p.space == "reg"})
        function.registers |= scope.registers
        first = len(self.pending)
        self.lines.current = None
        tokens.expect("{")
        closing = self.block(function, scope, first, 0)
        # Add a `ret` wherever control could otherwise run past the last instruction.
        ends_with_label = len(self.pending) - first in function.labels.values()
        if ends_with_label or not _never_falls_through(self.pending[-1][2]):
            ret = Instruction("ret", (), (), tokens.place(closing))
            self.pending.append((function, scope, ret, self.lines.current))

    def block(self, function: Function, scope: _Scope, first: int, depth: int) -> PtxToken:
        """Reads up to the closing brace, and returns it. `first` is where this function starts in `pending`."""
        tokens = self.tokens
        while (start := tokens.next).text != "}":
            if start.kind == "line":
                self.line_directive()
            elif tokens.accept("{"):
                if depth >= MAX_NESTING:
                    raise tokens.error(f"braces may nest at most {MAX_NESTING} deep", start)
                self.scopes_opened += 1
                self.block(function, _Scope(scope, f"${self.scopes_opened}"), first, depth + 1)
            elif tokens.accept(".reg"):
                self.registers(scope)
            elif start.text in _SPACES:
                for variable in self.variables():
                    scope.symbols.add(variable.name)
                    name = variable.name + scope.suffix
                    function.variables[name] = replace(variable, name=name)
            elif start.text in (".callprototype", ".calltargets", ";"):
                self.skip_statement()
            elif tokens.accept(".pragma"):
                if "nounroll" in tokens.next.text:
                    function.rolled_loops.update(list(function.labels)[-1:])
                self.skip_statement()
            else:
                self.label_or_instruction(function, scope, first)
        if depth == 0 and len(self.pending) == first:
            function.labels[""] = 0  # An empty body needs a `ret` too, and this nameless label asks for one.
        return tokens.take()

    def registers(self, scope: _Scope) -> None:
        tokens = self.tokens
        type, _, vector = self.attributes()

        def register() -> None:
            name = tokens.take("name").text
            if tokens.accept("<"):
                scope.register_ranges[name] = (tokens.integer(), type)
                tokens.expect(">")
                name += "<"
            else:
                scope.registers[name] = type
            if vector:
                scope.vector_lengths[name] = vector[0]

        self.comma_list(register, ";")

    def label_or_instruction(self, function: Function, scope: _Scope, first: int) -> None:
        """name ":" | [ "@" [ "!" ] predicate ] opcode { modifier } [ operands ] ";"."""
        tokens, guard = self.tokens, None
        if tokens.accept("@"):
            negated = tokens.accept("!")
            guard = Register(tokens.take("name", "a predicate").text, negated)
        word = tokens.take("name", "an instruction or `}`")
        if guard is None and tokens.accept(":"):
            if word.text in scope.symbols:
                raise tokens.error(f"`{word.text}` is defined twice", word)
            scope.symbols.add(word.text)
            if tokens.accept(".branchtargets"):
                function.branch_tables[word.text + scope.suffix] = self.comma_list(
                    lambda: tokens.take("name").text, ";"
                )
            elif tokens.next.text not in (".callprototype", ".calltargets"):
                function.labels[word.text + scope.suffix] = len(self.pending) - first
            return
        opcode, *modifiers = word.text.split(".")
        while tokens.next.kind == "directive":
            modifiers.append(tokens.take().text[1:])
        operands = self.comma_list(self.operand, ";")
        instruction = Instruction(opcode, tuple(modifiers), tuple(operands), tokens.place(word), guard)
        self.pending.append((function, scope, instruction, self.lines.current))

    def operand(self) -> Operand:
        """( "{" list "}" | "(" list ")" | address | simple_operand ) [ "|" simple_operand ]"""
        tokens = self.tokens
        for opening, closing in ("{}", "()"):
            if tokens.accept(opening):
                first: Operand = Group(tuple(self.comma_list(self.simple_operand, closing)), opening)
                break
        else:
            first = self.address() if tokens.accept("[") else self.simple_operand()
        return Group((first, self.simple_operand()), "|") if tokens.accept("|") else first

    def address(self) -> Operand:
        tokens = self.tokens
        base = self.simple_operand()
        if tokens.accept(","):  # a texture or a tensor map, and coordinates
            return Group((base, *self.comma_list(self.coordinates, "]")), "[")
        tokens.expect("]")
        return Address(Symbol(base.name), base.offset) if isinstance(base, Symbol) else Address(base)

    def coordinates(self) -> Operand:
        if self.tokens.accept("{"):
            return Group(tuple(self.comma_list(self.simple_operand, "}")))
        return self.simple_operand()

    def simple_operand(self) -> Register | Symbol | Immediate:
        """A number or a name. Names are Symbols until the second pass, but a negated one must be a predicate."""
        tokens = self.tokens
        if tokens.accept("!"):
            return Register(tokens.take("name", "a predicate").text, negated=True)
        if tokens.accept("-"):
            return (
                Symbol(f"-{tokens.take().text}") if tokens.next.kind == "name" else tokens.immediate(after_minus=True)
            )
        if tokens.next.kind == "number":
            return tokens.immediate()
        name = tokens.take("name", "an operand").text
        if name == "WARP_SZ":
            return Immediate(32)
        return Symbol(name, tokens.integer() if tokens.accept("+") or tokens.next.text == "-" else 0)

    def resolved(
        self, instruction: Instruction, function: Function, scope: _Scope, at: DebugLocation | None
    ) -> Instruction:
        """The instruction with its names looked up in `scope`, and with its place in the user's source."""

        def predicate(register: Register) -> Register:
            found = scope.resolve(Symbol(register.name), function)
            if not isinstance(found, Register) or function.registers[found.name] != "pred":
                raise _undeclared(instruction.place, register.name)
            return Register(found.name, register.negated)

        def resolve(operand: Operand) -> Operand:
            match operand:
                case Group(items, style):
                    return Group(tuple(map(resolve, items)), style)
                case Address(Symbol() as base, offset):
                    found = scope.resolve(base, function)
                    return Address(base if isinstance(found, Group) else found, offset)
                case Symbol(name) if _VIDEO.fullmatch(instruction.opcode):
                    plain, _, part = name.removeprefix("-").partition(".")
                    found = scope.resolve(Symbol(plain), function)
                    return replace(found, part=part, minus=name[0] == "-") if isinstance(found, Register) else operand
                case Symbol():
                    return scope.resolve(operand, function)
                case Register():
                    return predicate(operand)
            return operand

        return Instruction(
            instruction.opcode,
            instruction.modifiers,
            tuple(map(resolve, instruction.operands)),
            self.lines.place(at, function) or instruction.place,
            instruction.guard and predicate(instruction.guard),
        )


def _never_falls_through(instruction: Instruction) -> bool:
    return instruction.guard is None and bool(re.fullmatch("ret|exit|bra", instruction.opcode))


def _undeclared(place: Place, name: str) -> CompileError:
    return CompileError.at(
        place, f"`{name}` is not a predicate register", f"declare it: `.reg .pred {name};`", "syntax"
    )
