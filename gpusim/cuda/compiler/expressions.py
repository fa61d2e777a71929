"""Expressions, and the base of the visitor that walks a function's syntax tree."""

from __future__ import annotations

import ast
import builtins
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.compiler import dead_arms
from gpusim.cuda.compiler.arrays import KernelArray, null_pointer
from gpusim.cuda.compiler.builder import IRBuilder
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.dialect import C_LIKE, Dialect
from gpusim.cuda.compiler.dispatch import OPERATORS, apply_operator, is_literal
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.indexing import as_index, wrapped_index
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.compiler.joins import conditional
from gpusim.cuda.compiler.liveness import constant_names
from gpusim.cuda.compiler.operators import binary
from gpusim.cuda.compiler.parameters import capture_array, is_host_array
from gpusim.cuda.compiler.phi import UNDEFINED, Variables, raise_if_conflict
from gpusim.cuda.compiler.source import FunctionSource, look_up
from gpusim.cuda.compiler.structs import Record, as_record_array, field_names
from gpusim.cuda.compiler.system_calls import FString
from gpusim.cuda.compiler.types import BOOL, UNKNOWN, Problem
from gpusim.cuda.compiler.values import SpecialRegister, Value, convert, describe, is_number, mark_undefined, truth
from gpusim.cuda.compiler.whole_arrays import check
from gpusim.diagnostics import CompileError, InputError, Place, did_you_mean

_PUBLIC_ATTRIBUTES = {
    KernelArray: ("T", "dtype", "itemsize", "nbytes", "ndim", "ravel", "reshape", "shape", "size", "strides", "view"),
    Value: ("bit_count", "conjugate", "dtype", "imag", "real", "view", "x", "y"),
    Complex: ("conjugate", "imag", "real"),
}
"""What a kernel may use of these classes. The rest is for the compiler."""
_EXTENTS = ("nbytes", "shape", "size", "strides")
_HELP_FOR_UNSUPPORTED: dict[type, str] = {
    ast.Try: "test for the case with `if`",
    ast.With: "do that on the host, around the launch",
    ast.Match: "use `if` and `elif`",
    ast.Nonlocal: "return the new value",
    ast.Delete: "leave it out: a variable costs nothing once it is no longer used",
    **dict.fromkeys((ast.Dict, ast.DictComp, ast.Set, ast.SetComp), "use a tuple, or make it a global"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "return a tuple, or fill an array"),
}
_DOCS = "docs/language.md lists what kernels have"


class ExpressionCompiler:
    """Evaluates the expressions of one function body, as reached through one call.

    `visit` passes each node to the `visit_X` method for its kind. The result is a Python object if it is known at
    compile time, and otherwise a `Value`, or something that holds Values. `StatementCompiler`, `LoopCompiler` and
    `FunctionCompiler` each extend this class with the methods for further nodes.
    """

    def __init__(self, builder: IRBuilder, source: FunctionSource, caller: Place | None) -> None:
        self.builder = builder
        self.source = source
        self.caller = caller
        """The call that this function is inlined at. None for the kernel itself."""
        self.variables: Variables = {}
        """The symbol table: what each local variable holds at the point being compiled."""
        self.outer: ExpressionCompiler | None = None
        """For a closure, the compiler of the function that defines it."""
        self.walrus_count = 0
        """How many `:=` have been compiled. If it changes, an expression has assigned a variable."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Give the source position of `node` to the instructions emitted and the errors raised in this block."""
        builder = self.builder
        saved = builder.place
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
        """Compile a node, and return its value if it is an expression."""
        with self.at(node):
            method = getattr(self, f"visit_{type(node).__name__}", None)
            if method is None:
                first_line = ast.unparse(node).split("\n")[0]
                raise Problem(f"kernels have no `{first_line[:40]}`", _HELP_FOR_UNSUPPORTED.get(type(node), _DOCS))
            return _to_kernel_value(method(node))

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        scope: ExpressionCompiler | None = self
        while scope and node.id not in scope.variables:
            scope = scope.outer
        if scope is None:
            return self._global(node.id)
        value = raise_if_conflict(scope.variables[node.id])
        if value is UNDEFINED:
            # It is assigned further down a loop, so an earlier iteration may have set it. A zero will do until
            # the loop is compiled again with its real type.
            value = Value(self.builder.register(UNKNOWN), UNKNOWN)
            mark_undefined(value.register, value.type, node.id)
        return value

    def _global(self, name: str) -> Any:
        """A name that is not a local variable. Its present value is compiled in, as a constant."""
        code = self.source.function.__code__
        if name in code.co_varnames + code.co_cellvars:
            raise Problem(f"`{name}` is used before it is assigned", "give it a value above this line")
        try:
            value = look_up(self.source.function, name)
        except KeyError:
            known = [*self.variables, *self.source.function.__globals__, *dir(builtins)]
            raise Problem(f"`{name}` is not defined", did_you_mean(name, known) or "define or import it") from None
        if is_number(value) and not self.builder.in_library:
            self.builder.folded_globals[name] = (value, partial(look_up, self.source.function, name))
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        # A NumPy array stays on the host here, so that its shape is a constant.
        if not isinstance(owner, np.ndarray) or node.attr in (owner.dtype.names or ()):
            owner = self.as_array(owner, node.value)
        if isinstance(owner, KernelArray) and node.attr in _EXTENTS:
            return self.builder.dialect.extent(getattr(owner, node.attr))
        if isinstance(owner, Record) or (isinstance(owner, KernelArray) and node.attr in field_names(owner)):
            return owner[node.attr]
        allowed = None if self.builder.in_library else _PUBLIC_ATTRIBUTES.get(type(owner))
        if allowed is None or node.attr in allowed:
            found = on_host(getattr, owner, node.attr, UNDEFINED)
            if found is not UNDEFINED:
                return found
        if type(owner) is tuple:
            hint = "lists and tuples cannot change in a kernel; use `cuda.local.array`"
        else:
            hint = did_you_mean(node.attr, allowed or [name for name in dir(owner) if not name.startswith("_")])
        what = f"in a kernel, {describe(owner)}" if allowed else f"`{ast.unparse(node.value)}`"
        raise Problem(f"{what} has no `{node.attr}`", hint or _DOCS)

    def as_array(self, thing: Any, node: ast.expr) -> Any:
        """Capture `thing`, the value of `node`, if it is an array on the host. Anything else is returned as it is."""
        thing = as_record_array(thing)
        return capture_array(ast.unparse(node), thing) if is_host_array(thing) else thing

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    visit_List = visit_Tuple

    def items(self, nodes: list[ast.expr]) -> Iterator[Any]:
        """The values of a tuple's items or a call's arguments, with each `*iterable` expanded."""
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from unrolled(self.visit(node.value))
            else:
                yield self.visit(node)

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(None if part is None else self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner = self.as_array(self.visit(node.value), node.value)
        return self.element(owner, self.visit(node.slice))

    def element(self, owner: Any, index: Any) -> Any:
        """`owner[index]`."""
        if isinstance(owner, tuple | list) and isinstance(index, Value):
            return self._item_at_run_time(owner, index)
        if is_number(owner):
            raise Problem(f"this is {describe(owner)}, not an array", "index it with fewer axes, or pass an array")
        if owner is None:
            return null_pointer()[()]
        return on_host(operator.getitem, owner, index)

    def _item_at_run_time(self, items: Any, index: Value) -> Any:
        """A tuple has no address, so indexing it with a Value is a chain of conditionals, one for each item."""
        if not items or index.type.is_float:
            raise Problem(f"cannot index {len(items)} items with {describe(index)}", "use an integer that is in range")
        index = wrapped_index(as_index(index), len(items))
        self.builder.call(check, binary("ge", index, 0) & (index < len(items)), "a tuple's index is in range")
        result = items[-1]
        for position, item in enumerate(items[:-1]):
            result = conditional(binary("eq", index, position), _evaluated(item), _evaluated(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.condition(node.operand) if isinstance(node.op, ast.Not) else self.visit(node.operand)
        dialect = self._dialect_for(node, operand)
        return dialect.result_of(node, dialect.unary(OPERATORS[type(node.op)], operand))

    def _dialect_for(self, node: ast.expr, *operands: Any) -> Dialect:
        """Literals alone follow Python's rules in every dialect, and gpusim's own folds them so."""
        are_constants = all(isinstance(operand, int | float) for operand in operands)
        may_divide_by_zero = are_constants and operands[-1] == 0  # Python leaves that to run time.
        return C_LIKE if are_constants and not may_divide_by_zero and is_literal(node) else self.builder.dialect

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        """`a + b + c` nests to the left. A loop walks down that side, since recursion would limit a sum's length."""
        chain = [node]
        while isinstance(inner := chain[-1].left, ast.BinOp):
            chain.append(inner)
        result = self.visit(inner)
        for link in reversed(chain):
            with self.at(link):
                right = self.visit(link.right)
                dialect = self._dialect_for(link, result, right)
                result = dialect.result_of(link, apply_operator(link.op, result, right, dialect))
        return result

    def visit_Compare(self, node: ast.Compare) -> Any:
        """`a < b < c` means `a < b and b < c`, with `b` evaluated once."""

        def compare_from(left: Any, index: int) -> Any:
            right = self.visit(node.comparators[index])
            holds = apply_operator(node.ops[index], left, right)
            if index + 1 == len(node.ops):
                return holds
            return self._conditional(holds, lambda: compare_from(right, index + 1), _evaluated(False))

        return compare_from(self.visit(node.left), 0)

    def visit_BoolOp(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any] | None = None) -> Any:
        """Short-circuit evaluation: `a and b` is `b if a else a`, and `a or b` is `a if a else b`."""
        evaluate = evaluate or self.visit
        result = evaluate(node.values[0])
        for following in node.values[1:]:
            go_on, stop = partial(evaluate, following), _evaluated(result)
            if isinstance(node.op, ast.And):
                result = self._conditional(truth(result), go_on, stop)
            else:
                result = self._conditional(truth(result), stop, go_on)
        return result

    def condition(self, node: ast.expr) -> Value | bool:
        """The truth of an expression. The operands of `and` and `or` need no common type here, as each is tested."""
        with self.at(node):
            if self.builder.dialect.is_numba:
                return self._numba_condition(dead_arms.unchained(node))
            return truth(self.visit_BoolOp(node, self.condition) if isinstance(node, ast.BoolOp) else self.visit(node))

    def _numba_condition(self, node: ast.expr) -> Value | bool:
        """It is a constant only if Numba would decide it: see `dead_arms.py`."""
        if isinstance(node, ast.BoolOp):
            tested: list[Value | bool] = []

            def test(operand: ast.expr) -> Value | bool:
                tested.append(self.condition(operand))
                return tested[-1]

            holds = truth(self.visit_BoolOp(node, test))
            return tested[-1] if tested[-1] is isinstance(node.op, ast.Or) else holds

        def is_computed(name: str) -> bool:
            return is_number(self.variables.get(name)) and name not in constant_names(self.source.tree)

        holds = truth(self.visit(node))
        return holds if isinstance(holds, Value) or dead_arms.is_decided(node, is_computed) else convert(holds, BOOL)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.condition(node.test)
        return self._conditional(condition, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def _conditional(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """`conditional` merges only the results of its arms, so an arm that may be skipped must assign no variable."""
        before = self.walrus_count
        result = conditional(condition, then, otherwise)
        if self.walrus_count != before and isinstance(condition, Value):
            raise Problem("`:=` cannot stand in a part of an expression that may be skipped", "use an `if` statement")
        return result

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.bind(node.target, self.visit(node.value))
        self.walrus_count += 1
        return self.variables[node.target.id]

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        """A comprehension is unrolled into a tuple. Its variables are forgotten afterwards."""
        variables = dict(self.variables)
        inline_path = self.builder.inline_path
        walrus_count = self.walrus_count
        result = tuple(self._comprehension_items(node.elt, node.generators))
        if self.walrus_count != walrus_count:
            raise Problem("`:=` cannot stand in a comprehension", "use a `for` statement")
        self.variables = variables
        self.builder.inline_path = inline_path
        return result

    def _comprehension_items(self, element: ast.expr, clauses: list[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.visit(element)
            return
        clause, *inner_clauses = clauses
        path = self.builder.inline_path
        for iteration, item in enumerate(unrolled(self.visit(clause.iter))):
            self.builder.inline_path = (*path, iteration)
            self.bind(clause.target, item, shown=False)
            if all(self.condition(test) for test in clause.ifs):
                yield from self._comprehension_items(element, inner_clauses)

    visit_GeneratorExp = visit_ListComp

    def visit_JoinedStr(self, node: ast.JoinedStr) -> FString | str:
        """An f-string of constants is formatted now. Any other is kept in pieces, for `print`."""
        fields = FString(map(self._field, node.values))
        if all(isinstance(value, str | int | float) for value, _ in fields):
            return "".join(on_host(format, *field) for field in fields)
        return fields

    def _field(self, part: ast.expr) -> tuple[Any, str]:
        """One piece of an f-string, and its format."""
        if not isinstance(part, ast.FormattedValue):
            return self.visit(part), ""
        value = self.visit(part.value)
        spec = self.visit(part.format_spec) if part.format_spec else ""
        if not isinstance(spec, str):
            raise Problem("a format must be a constant", "use a literal width and precision")
        if part.conversion == ord("r") and isinstance(value, str):  # `{text!r}`
            value = repr(value)
        return value, spec

    def bind(self, target: ast.expr, value: Any, shown: bool = True) -> None:
        """Assign `value` to `target`. `StatementCompiler` implements it."""
        raise NotImplementedError


def _evaluated(value: Any) -> Callable[[], Any]:
    """An arm for `conditional` whose value is already known."""
    return lambda: value


def _to_kernel_value(thing: Any) -> Any:
    """Replace the few objects that mean something else inside a kernel."""
    if isinstance(thing, SpecialRegister):
        return thing.read()
    if isinstance(thing, complex | np.complexfloating):
        return Complex(thing.real, thing.imag)
    if isinstance(thing, ModuleType) and thing.__name__ == "numba.cuda" and hasattr(thing, "__file__"):  # the real one
        return sys.modules["gpusim.cuda"]
    return thing
