"""Decides what an operator of the syntax tree means for its operands: numbers, tuples, complex numbers or None."""

import ast
import operator
from functools import partial, reduce
from typing import Any

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.dialect import Dialect
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.iteration import as_runtime_range, unrolled
from gpusim.cuda.compiler.operators import binary, unary
from gpusim.cuda.compiler.types import BOOL, Problem
from gpusim.cuda.compiler.values import Value, is_number, type_of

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
"""The name that each has in Python's `operator` module, which is also how `binary` and `unary` know it."""
_LITERAL_NODES = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop)


def apply_operator(op: ast.operator | ast.cmpop, a: Any, b: Any, dialect: Dialect | None = None) -> Any:
    """Compile `a op b`, for any binary operator or comparison."""
    if isinstance(op, ast.Is | ast.IsNot):
        return _identity_test(a, b, negated=isinstance(op, ast.IsNot))
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(b, a)
        return found if isinstance(op, ast.In) else unary("not_", found)
    if isinstance(a, KernelArray) or isinstance(b, KernelArray) or type(op) not in OPERATORS:
        help = "each thread works on elements: index the arrays, or loop"
        raise Problem("kernels have no whole-array arithmetic", help)
    if isinstance(op, ast.Mod) and isinstance(a, str):
        raise Problem("kernels have no `%` formatting", "use an f-string, or give `print` several arguments")
    if isinstance(op, ast.Eq | ast.NotEq):
        if isinstance(a, tuple) and isinstance(b, tuple):
            equal = _equal(a, b)
            return equal if isinstance(op, ast.Eq) else unary("not_", equal)
        if a is None or b is None:
            return _identity_test(a, b, negated=isinstance(op, ast.NotEq))
    return (dialect or current_builder().dialect).binary(OPERATORS[type(op)], a, b)


def is_literal(node: ast.expr) -> bool:
    """Whether it is made of literals alone, as `(1 << 64) - 1` is. Python works those out before any compiler does."""
    return all(isinstance(part, _LITERAL_NODES) for part in ast.walk(node))


def _identity_test(a: Any, b: Any, negated: bool) -> Any:
    """`a is b`. It is decided at compile time, except between bools, as in `flag is True`."""
    at_run_time = isinstance(a, Value) or isinstance(b, Value)
    if at_run_time and is_number(a) and is_number(b):
        if not type_of(a) == type_of(b) == BOOL:
            raise Problem("`is` cannot compare run-time numbers", "use `==`")
        return binary("ne" if negated else "eq", a, b)
    return a is not b if negated else a is b


def _equal(a: Any, b: Any) -> Any:
    """`a == b`, item by item for tuples."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        if len(a) != len(b):
            return False
        return reduce(partial(binary, "and_"), map(_equal, a, b), True)
    return current_builder().dialect.binary("eq", a, b)


def _contains(items: Any, wanted: Any) -> Any:
    """`wanted in items`: by arithmetic for an integer in a range, and otherwise by comparing it with every item."""
    counts = as_runtime_range(items)
    if counts and not counts.item and not type_of(wanted).is_float:
        return counts.contains(wanted)
    if isinstance(items, str):
        return on_host(operator.contains, items, wanted)
    return reduce(partial(binary, "or_"), (_equal(wanted, item) for item in unrolled(items)), False)
