"""Expressions. Each `visit_X` evaluates one kind of node, to a Python object or to a run-time Value."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array, null_pointer, undefine
from gpusim.cuda.compiler.builder import MAX_INSTRUCTIONS, Builder, Code, flattened, too_large
from gpusim.cuda.compiler.joins import MISSING, Conflict, Join, Variables
from gpusim.cuda.compiler.operators import binary, select, unary
from gpusim.cuda.compiler.parameters import captured, is_host_array
from gpusim.cuda.compiler.source import Source
from gpusim.cuda.compiler.types import WEAK_INT, Problem
from gpusim.cuda.compiler.values import Special, Value, describe, halves, is_number, truth
from gpusim.diagnostics import CompileError, Place, did_you_mean

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_"},
    **{ast.BitXor: "xor", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_"},
}
_HARMLESS = {
    "mov",
    "add",
    "sub",
    "mul",
    "mad",
    "and",
    "or",
    "xor",
    "not",
    "neg",
    "abs",
    "shl",
    "shr",
    "setp",
    "selp",
    "cvt",
    "min",
    "max",
}
"""Instructions that a lane may run needlessly, which spares a branch."""
_PYTHON_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, ImportError)


class Expressions:
    """Compiles one function body, as reached through one call."""

    def __init__(self, builder: Builder, source: Source, variables: Variables, caller: Place | None) -> None:
        self.builder, self.source, self.variables, self.caller = builder, source, variables, caller
        self.outer: Expressions | None = None
        """The function that this one was defined in, if that is a kernel too."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Whatever is emitted, or goes wrong, in this block belongs to `node`."""
        builder, saved = self.builder, self.builder.place
        if not builder.in_library:
            builder.place = self.source.place(node, self.caller)
        try:
            yield
        except Problem as problem:
            raise CompileError.at(builder.place, problem.message, problem.help) from None
        except CompileError:
            raise
        except _PYTHON_ERRORS as error:  # raised by ordinary Python, run at compile time
            help = "this part is worked out when the kernel is compiled; check its names and arguments"
            raise CompileError.at(builder.place, f"{type(error).__name__}: {error}", help) from None
        finally:
            builder.place = saved

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        with self.at(node):
            if (method := getattr(self, f"visit_{type(node).__name__}", None)) is None:
                words = ast.unparse(node).split("\n")[0]
                raise Problem(
                    f"kernels have no `{words[:40]}` ({type(node).__name__})", "docs/language.md lists what they have"
                )
            result = method(node)
            if isinstance(result, ModuleType) and result.__name__ == "numba.cuda":
                return sys.modules["gpusim.cuda"]
            return result.read() if isinstance(result, Special) else result

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        scope: Expressions | None = self
        while scope and node.id not in scope.variables:
            scope = scope.outer
        if scope is None:
            return self._global(node.id)
        if isinstance(value := scope.variables[node.id], Conflict):
            raise value.problem
        if value is MISSING:  # assigned further down a loop, so perhaps by an earlier trip
            value = Value(self.builder.register(WEAK_INT), WEAK_INT)
            undefine(value.register, value.type, node.id)
        return value

    def _global(self, name: str) -> Any:
        if name in self.source.function.__code__.co_varnames:
            raise Problem(f"`{name}` is used before it is assigned", "give it a value above this line")
        try:
            value = self.source.look_up(name)
        except KeyError:
            known = [*self.variables, *self.source.function.__globals__]
            raise Problem(f"`{name}` is not defined", did_you_mean(name, known) or "define or import it") from None
        if is_number(value) and not self.builder.in_library:
            self.builder.frozen[name] = (value, partial(self.source.look_up, name))
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        owner = self.as_array(owner, node.value) if not isinstance(owner, np.ndarray) else owner
        if not hasattr(owner, node.attr):
            hint = did_you_mean(node.attr, [name for name in dir(owner) if not name.startswith("_")])
            what = (
                f"`{ast.unparse(node.value)}`"
                if not isinstance(owner, Value | Array)
                else f"in a kernel, {describe(owner)}"
            )
            raise Problem(f"{what} has no `{node.attr}`", hint or "docs/language.md lists what kernels have")
        return getattr(owner, node.attr)

    def as_array(self, thing: Any, node: ast.expr) -> Any:
        return captured(ast.unparse(node), thing) if is_host_array(thing) else thing

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    visit_List = visit_Tuple

    def items(self, nodes: list[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from unrolled(self.visit(node.value))
            else:
                yield self.visit(node)

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(None if part is None else self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.element(self.as_array(self.visit(node.value), node.value), self.visit(node.slice))

    def element(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, tuple | list) and isinstance(index, Value):
            result = owner[-1]
            for position, item in enumerate(owner[:-1]):
                result = select(binary("eq", index, position), item, result)
            self.builder.call(check_position, index, len(owner))
            return result
        if is_number(owner):
            raise Problem(f"this is {describe(owner)}, not an array", "index it with fewer axes, or pass an array")
        return (null_pointer() if owner is None else owner)[() if owner is None else index]

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.condition(node.operand) if isinstance(node.op, ast.Not) else self.visit(node.operand)
        return unary(OPERATORS[type(node.op)], operand)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def operate(self, operator: ast.operator | ast.cmpop, a: Any, b: Any) -> Any:
        if isinstance(operator, ast.Is | ast.IsNot):
            return (a is b) == isinstance(operator, ast.Is)
        if isinstance(operator, ast.In | ast.NotIn):
            found: Any = False
            for item in unrolled(b):
                found = binary("or_", found, binary("eq", a, item))
            return found if isinstance(operator, ast.In) else unary("not_", found)
        if isinstance(a, Array) or isinstance(b, Array) or type(operator) not in OPERATORS:
            raise Problem(
                "kernels have no whole-array arithmetic", "each thread works on elements: index the arrays, or loop"
            )
        return binary(OPERATORS[type(operator)], a, b)

    def visit_Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, index: int) -> Any:
            right = self.visit(node.comparators[index])
            holds = self.operate(node.ops[index], left, right)
            return (
                holds
                if index + 1 == len(node.ops)
                else self.choose(holds, lambda: chain(right, index + 1), lambda: False)
            )

        return chain(self.visit(node.left), 0)

    def visit_BoolOp(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any] | None = None) -> Any:
        def rest(index: int) -> Any:
            value = (evaluate or self.visit)(node.values[index])
            if index + 1 == len(node.values):
                return value
            arms = [lambda: rest(index + 1), lambda: value]
            return self.choose(truth(value), *(arms if isinstance(node.op, ast.And) else arms[::-1]))

        return rest(0)

    def condition(self, node: ast.expr) -> Value | bool:
        with self.at(node):
            return truth(self.visit_BoolOp(node, self.condition) if isinstance(node, ast.BoolOp) else self.visit(node))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        return self.choose(self.condition(node.test), lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def choose(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Evaluate just one arm, as Python does: `a[i] if i < n else 0` must not load out of bounds."""
        if not isinstance(condition, Value):
            return then() if condition else otherwise()
        builder, arms = self.builder, []
        for arm in (then, otherwise):
            code: Code = []
            with builder.filling(code):
                arms.append((code, arm()))
        if all(
            is_number(v) and all(getattr(i, "opcode", "") in _HARMLESS for i in flattened(code)) for code, v in arms
        ):
            builder.code += [code for code, _ in arms]
            return select(condition, arms[0][1], arms[1][1])
        skip, end = Join("else"), Join("end")
        skip.jump({}, unless=condition)
        for code, value in arms:
            builder.code.append(code)
            end.jump({"the result": value})
            skip.arrive()
            skip.edges.clear()
        return settled((end.arrive() or {})["the result"])

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        """Unrolled, into a tuple."""
        saved, site = dict(self.variables), self.builder.site

        def expand(generators: list[ast.comprehension]) -> Iterator[Any]:
            if not generators:
                yield self.visit(node.elt)
                return
            here = self.builder.site
            for trip, item in enumerate(unrolled(self.visit(generators[0].iter))):
                self.builder.site = (*here, trip)
                self.bind(generators[0].target, item, shown=False)
                if all(self.visit(test) for test in generators[0].ifs):
                    yield from expand(generators[1:])

        result = tuple(expand(node.generators))
        self.variables, self.builder.site = saved, site
        return result

    visit_GeneratorExp = visit_ListComp

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Formatted:
        return Formatted(
            (
                self.visit(part.value),
                "".join(text for text, _ in self.visit(part.format_spec)) if part.format_spec else "",
            )
            if isinstance(part, ast.FormattedValue)
            else (self.visit(part), "")
            for part in node.values
        )

    def bind(self, target: ast.expr, value: Any, shown: bool = True) -> None:
        raise NotImplementedError


class Formatted(tuple[tuple[Any, str], ...]):
    """An f-string: its pieces, each with its format."""


def settled(value: Any) -> Any:
    if isinstance(value, Conflict):
        raise value.problem
    return value


def unrolled(thing: Any) -> tuple[Any, ...]:
    """The items of something whose length is known now."""
    if isinstance(thing, Value) and thing.type.is_pair:
        return halves(thing)
    if not hasattr(thing, "__iter__"):
        raise Problem(f"cannot unpack or unroll {describe(thing)}", "it needs a length that is known at compile time")
    if isinstance(thing, range) and thing[MAX_INSTRUCTIONS:]:
        raise too_large()
    return tuple(thing)


def check_position(index: int, length: int) -> None:
    """Device code."""
    assert 0 <= index < length, "a tuple's index is in range"
