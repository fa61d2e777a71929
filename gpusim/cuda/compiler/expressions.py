"""Expressions. Each `visit_X` evaluates one kind of node, to a Python object or to a run-time Value."""

from __future__ import annotations

import ast
import builtins
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import islice
from types import ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array, null_pointer, undefine
from gpusim.cuda.compiler.builder import MAX_INSTRUCTIONS, Builder, too_large
from gpusim.cuda.compiler.complex_numbers import Complex, complex_binary
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.joins import MISSING, Variables, choose, settled
from gpusim.cuda.compiler.loops import counted
from gpusim.cuda.compiler.operators import binary, unary
from gpusim.cuda.compiler.parameters import captured, is_host_array
from gpusim.cuda.compiler.source import Source, look_up
from gpusim.cuda.compiler.types import BOOL, WEAK_INT, Problem
from gpusim.cuda.compiler.values import Special, Value, describe, halves, is_number, truth, type_of
from gpusim.cuda.compiler.whole_arrays import check
from gpusim.diagnostics import CompileError, InputError, Place, did_you_mean

OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Not: "not_",
}
_ATTRIBUTES = {
    Array: ("T", "dtype", "itemsize", "nbytes", "ndim", "ravel", "reshape", "shape", "size", "strides", "view"),
    Value: ("dtype", "view", "x", "y"),
}
_INSTEAD: dict[type, str] = {
    ast.Try: "test for the case with `if`",
    ast.With: "do that on the host, around the launch",
    ast.Match: "use `if` and `elif`",
    ast.Nonlocal: "return the new value",
    ast.Delete: "leave it out: a variable costs nothing once it is no longer used",
    **dict.fromkeys((ast.Dict, ast.DictComp, ast.Set, ast.SetComp), "use a tuple, or make it a global"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "return a tuple, or fill an array"),
}
_DOCS = "docs/language.md lists what kernels have"


class Expressions:
    """Compiles one function body, as reached through one call."""

    def __init__(self, builder: Builder, source: Source, variables: Variables, caller: Place | None) -> None:
        self.builder, self.source, self.variables, self.caller = builder, source, variables, caller
        self.outer: Expressions | None = None
        """The function that this one was defined in, if that is a kernel too."""
        self.assignments = 0
        """How many `:=` have been compiled."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Whatever is emitted, or goes wrong, in this block belongs to `node`."""
        builder, saved = self.builder, self.builder.place
        if not builder.in_library:
            builder.place = self.source.place(node, self.caller)
        try:
            yield
        except CompileError:
            raise
        except Problem as problem:
            raise CompileError.at(builder.place, problem.message, problem.help) from None
        except InputError as error:  # from a layout, or an array argument
            message, _, help = str(error).partition("; ")
            raise CompileError.at(builder.place, message, help or "check the arguments") from None
        finally:
            builder.place = saved

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        with self.at(node):
            if (method := getattr(self, f"visit_{type(node).__name__}", None)) is None:
                words = ast.unparse(node).split("\n")[0]
                raise Problem(f"kernels have no `{words[:40]}`", _INSTEAD.get(type(node), _DOCS))
            return _as_kernels_see_it(method(node))

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        scope: Expressions | None = self
        while scope and node.id not in scope.variables:
            scope = scope.outer
        if scope is None:
            return self._global(node.id)
        if (
            value := settled(scope.variables[node.id])
        ) is MISSING:  # assigned further down a loop, so perhaps by an earlier trip
            value = Value(self.builder.register(WEAK_INT), WEAK_INT)
            undefine(value.register, value.type, node.id)
        return value

    def _global(self, name: str) -> Any:
        code = self.source.function.__code__
        if name in code.co_varnames + code.co_cellvars:
            raise Problem(f"`{name}` is used before it is assigned", "give it a value above this line")
        try:
            value = look_up(self.source.function, name)
        except KeyError:
            known = [*self.variables, *self.source.function.__globals__, *dir(builtins)]
            raise Problem(f"`{name}` is not defined", did_you_mean(name, known) or "define or import it") from None
        if is_number(value) and not self.builder.in_library:
            self.builder.frozen[name] = (value, partial(look_up, self.source.function, name))
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        owner = self.as_array(owner, node.value) if not isinstance(owner, np.ndarray) else owner
        allowed = None if self.builder.in_library else _ATTRIBUTES.get(type(owner))
        found = on_host(getattr, owner, node.attr, MISSING) if not allowed or node.attr in allowed else MISSING
        if found is MISSING:
            hint = did_you_mean(node.attr, allowed or [name for name in dir(owner) if not name.startswith("_")])
            what = f"in a kernel, {describe(owner)}" if allowed else f"`{ast.unparse(node.value)}`"
            if type(owner) is tuple:
                hint = "lists and tuples cannot change in a kernel; use `cuda.local.array`"
            raise Problem(f"{what} has no `{node.attr}`", hint or _DOCS)
        return found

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
            return self._item_at_run_time(owner, index)
        if is_number(owner):
            raise Problem(f"this is {describe(owner)}, not an array", "index it with fewer axes, or pass an array")
        return null_pointer()[()] if owner is None else on_host(operator.getitem, owner, index)

    def _item_at_run_time(self, items: Any, index: Value) -> Any:
        if not items or index.type.is_float:
            raise Problem(f"cannot index {len(items)} items with {describe(index)}", "use an integer that is in range")
        self.builder.call(check, binary("ge", index, 0) & (index < len(items)), "a tuple's index is in range")
        result = items[-1]
        for position, item in enumerate(items[:-1]):
            result = choose(binary("eq", index, position), partial(settled, item), partial(settled, result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.condition(node.operand) if isinstance(node.op, ast.Not) else self.visit(node.operand)
        return unary(OPERATORS[type(node.op)], operand)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        """`a + b + c` nests to the left. A loop follows that, so that a sum may be of any length."""
        chain = [node]
        while isinstance(inner := chain[-1].left, ast.BinOp):
            chain.append(inner)
        result = self.visit(inner)
        for link in reversed(chain):
            with self.at(link):
                result = self.operate(link.op, result, self.visit(link.right))
        return result

    def operate(self, op: ast.operator | ast.cmpop, a: Any, b: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            if any(isinstance(x, Value) for x in (a, b)) and is_number(a) and is_number(b):
                if not type_of(a) == type_of(b) == BOOL:
                    raise Problem("`is` cannot compare run-time numbers", "use `==`")
                return binary("eq" if isinstance(op, ast.Is) else "ne", a, b)
            return (a is b) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn):
            return _contains(b, a) if isinstance(op, ast.In) else unary("not_", _contains(b, a))
        if isinstance(a, Array) or isinstance(b, Array) or type(op) not in OPERATORS:
            help = "each thread works on elements: index the arrays, or loop"
            raise Problem("kernels have no whole-array arithmetic", help)
        if isinstance(op, ast.Mod) and isinstance(a, str):
            raise Problem("kernels have no `%` formatting", "use an f-string, or give `print` several arguments")
        if isinstance(op, ast.Eq | ast.NotEq):
            if isinstance(a, tuple) and isinstance(b, tuple):
                return _equal(a, b) if isinstance(op, ast.Eq) else unary("not_", _equal(a, b))
            if a is None or b is None:
                return (a is b) == isinstance(op, ast.Eq)
        if isinstance(a, Complex) or isinstance(b, Complex):
            return complex_binary(OPERATORS[type(op)], a, b)
        return binary(OPERATORS[type(op)], a, b)

    def visit_Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, index: int) -> Any:
            right = self.visit(node.comparators[index])
            holds = self.operate(node.ops[index], left, right)
            return holds if index + 1 == len(node.ops) else self.either(holds, lambda: chain(right, index + 1), bool)

        return chain(self.visit(node.left), 0)

    def visit_BoolOp(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any] | None = None) -> Any:
        evaluate = evaluate or self.visit
        result = evaluate(node.values[0])
        for following in node.values[1:]:
            arms = [partial(evaluate, following), partial(settled, result)]
            result = self.either(truth(result), *(arms if isinstance(node.op, ast.And) else arms[::-1]))
        return result

    def condition(self, node: ast.expr) -> Value | bool:
        with self.at(node):
            return truth(self.visit_BoolOp(node, self.condition) if isinstance(node, ast.BoolOp) else self.visit(node))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        return self.either(self.condition(node.test), lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def either(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        before = self.assignments
        result = choose(condition, then, otherwise)
        if self.assignments != before and isinstance(condition, Value):
            raise Problem("`:=` cannot stand in a part of an expression that may be skipped", "use an `if` statement")
        return result

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.bind(node.target, self.visit(node.value))
        self.assignments += 1
        return self.variables[node.target.id]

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
                if all(self.condition(test) for test in generators[0].ifs):
                    yield from expand(generators[1:])

        before, result = self.assignments, tuple(expand(node.generators))
        if self.assignments != before:
            raise Problem("`:=` cannot stand in a comprehension", "use a `for` statement")
        self.variables, self.builder.site = saved, site
        return result

    visit_GeneratorExp = visit_ListComp

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Formatted | str:
        fields = Formatted(map(self._field, node.values))
        if all(isinstance(value, str | int | float) for value, _ in fields):
            return "".join(on_host(format, *field) for field in fields)
        return fields

    def _field(self, part: ast.expr) -> tuple[Any, str]:
        if not isinstance(part, ast.FormattedValue):
            return self.visit(part), ""
        value, spec = self.visit(part.value), self.visit(part.format_spec) if part.format_spec else ""
        if not isinstance(spec, str):
            raise Problem("a format must be a constant", "use a literal width and precision")
        quoted = part.conversion == ord("r") and isinstance(value, str)
        return repr(value) if quoted else value, spec

    def bind(self, target: ast.expr, value: Any, shown: bool = True) -> None:
        raise NotImplementedError


class Formatted(tuple[tuple[Any, str], ...]):
    """An f-string: its pieces, each with its format."""


def _as_kernels_see_it(thing: Any) -> Any:
    if isinstance(thing, Special):
        return thing.read()
    if isinstance(thing, complex | np.complexfloating):
        return Complex(thing.real, thing.imag)
    if isinstance(thing, ModuleType) and thing.__name__ == "numba.cuda":
        return sys.modules["gpusim.cuda"]
    return thing


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and reduce(partial(binary, "and_"), map(_equal, a, b), True)
    return binary("eq", a, b)


def _contains(items: Any, wanted: Any) -> Any:
    if (counter := counted(items)) and not counter.item and not type_of(wanted).is_float:
        return counter.holds(wanted)
    if isinstance(items, str):
        return on_host(operator.contains, items, wanted)
    return reduce(partial(binary, "or_"), (_equal(wanted, item) for item in unrolled(items)), False)


def unrolled(thing: Any) -> tuple[Any, ...]:
    """The items of something whose length is known now."""
    if isinstance(thing, Value) and thing.type.is_pair:
        return halves(thing)
    if not hasattr(thing, "__iter__"):
        raise Problem(f"cannot unpack or unroll {describe(thing)}", "it needs a length that is known at compile time")
    items: tuple[Any, ...] = on_host(tuple, islice(on_host(iter, thing), MAX_INSTRUCTIONS))
    if len(items) == MAX_INSTRUCTIONS:
        raise too_large()
    return items
