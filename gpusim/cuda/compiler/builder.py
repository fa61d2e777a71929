"""The code emitted so far."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from gpusim.cuda.compiler.types import Problem, Type
from gpusim.diagnostics import InputError, Place
from gpusim.ptx.ir import Function, Instruction, Module, Operand, Register, SourceName, Subscript, Variable

MAX_INSTRUCTIONS = 100_000
_PREFIXES = {"pred": "%p", "b16": "%h", "b32": "%r", "b64": "%rd"}

Code: TypeAlias = "list[Instruction | str | Code]"
"""Instructions, labels, and holes that are filled in later."""


class Inliner(Protocol):
    def __call__(self, function: Any, /, *args: Any, **keywords: Any) -> Any: ...


@dataclass
class Lessons:
    """What earlier attempts at this kernel found out."""

    in_memory: set[Hashable] = field(default_factory=set)
    """Local arrays that cannot be registers."""
    loops: dict[Hashable, list[dict[str, Any]]] = field(default_factory=dict)
    """For each loop, variables as they were seen to come round."""


class Builder:
    call: Inliner
    """Calls any function as a kernel's code would, inlining it if need be."""

    def __init__(self, name: str, place: Place, lessons: Lessons) -> None:
        self.function = Function(identifier(name), True, place)
        self.module = Module(functions={self.function.name: self.function})
        self.code: Code = []
        self.prologue: Code = self.hole()
        self.place, self.lessons = place, lessons
        self.site: tuple[Hashable, ...] = ()
        """The calls and unrolled trips that lead to the code in hand."""
        self.node: Hashable = None
        self.in_library = False
        """gpusim's own device functions count as part of the caller's line, and nothing in them fuses."""
        self.assigning = ""
        """The variable that the current statement assigns, after which new arrays are named."""
        self.mutable: set[str] = set()
        """The registers of local arrays. Every other register is written only by the code that asked for it."""
        self.once: dict[Hashable, Any] = {}
        self.captured: list[tuple[str, Any]] = []
        """Arrays that the kernel takes from its surroundings. They become further parameters."""
        self.frozen: dict[str, tuple[Any, Any]] = {}
        """For each global number that was read: its value then, and a function that reads it again."""
        self._count = 0

    def unique(self, stem: str) -> str:
        self._count += 1
        if self._count > 4 * MAX_INSTRUCTIONS:
            raise too_large()
        return f"{stem}{self._count}"

    def register(self, type: Type, variable: str = "") -> Register:
        stem = f"%{identifier(variable.rpartition('.')[2])}_" if variable else _PREFIXES[type.register]
        register = Register(self.unique(stem))
        self.function.registers[register.name] = type.register
        if variable:
            self.function.source_names[register.name] = SourceName(variable, type.name)
        return register

    def variable(self, space: str, source: SourceName, nbytes: int, initialiser: str = "") -> Variable:
        name = self.unique(f"{identifier(source.name)}_")
        variable = Variable(name, space, "b8", (nbytes,), self.place, 16, space == "shared" and not nbytes, initialiser)
        owner = self.function if space in ("local", "shared") and nbytes else self.module
        owner.variables[name], owner.source_names[name] = variable, source
        return variable

    def emit(
        self,
        spelling: str,
        *operands: Operand,
        guard: Register | None = None,
        subscript: Subscript | None = None,
        undefined: str = "",
    ) -> None:
        opcode, *modifiers = spelling.split(".")
        self.code.append(Instruction(opcode, tuple(modifiers), operands, self.place, guard, subscript, undefined))
        if len(self.code) > MAX_INSTRUCTIONS:
            raise too_large()

    @contextmanager
    def library_code(self) -> Iterator[None]:
        saved = self.in_library, self.assigning
        self.in_library, self.assigning = True, ""
        try:
            yield
        finally:
            self.in_library, self.assigning = saved

    def hole(self) -> Code:
        hole: Code = []
        self.code.append(hole)
        return hole

    @contextmanager
    def filling(self, hole: Code, place: Place | None = None) -> Iterator[None]:
        saved = self.code, self.place
        self.code, self.place = hole, place or self.place
        try:
            yield
        finally:
            self.code, self.place = saved


def too_large() -> Problem:
    return Problem(
        f"the kernel unrolls to over {MAX_INSTRUCTIONS:,} instructions", "loop over `range`, not a long tuple"
    )


def flattened(code: Code) -> Iterator[Instruction | str]:
    pending = code[::-1]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += reversed(item)
        else:
            yield item


def identifier(name: str) -> str:
    """A name that PTX accepts."""
    text = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return text if text[:1].isalpha() else f"v{text}"


ACTIVE: ContextVar[Builder] = ContextVar("builder")


def building() -> Builder:
    if (builder := ACTIVE.get(None)) is None:
        raise InputError("this works only inside a kernel; decorate the function with @cuda.jit and launch it")
    return builder
