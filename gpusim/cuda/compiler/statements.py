"""Statements other than loops: assignments, `if`, `return`, `assert` and imports."""

from __future__ import annotations

import ast
import importlib
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import KernelArray, null_pointer
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.dispatch import apply_operator
from gpusim.cuda.compiler.expressions import ExpressionCompiler
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.compiler.joins import JoinPoint
from gpusim.cuda.compiler.liveness import assigned_names, elif_chain
from gpusim.cuda.compiler.phi import RESULT, Variables
from gpusim.cuda.compiler.structs import Record, field_names
from gpusim.cuda.compiler.system_calls import emit_assertion
from gpusim.cuda.compiler.types import Problem
from gpusim.cuda.compiler.values import (
    Value,
    copy_to_register,
    describe,
    is_non_negative,
    is_number,
    known_non_negative,
)
from gpusim.diagnostics import plural

_MAX_SHOWN_ITEMS = 8
"""The stepper shows the items of tuples up to this length."""


class StatementCompiler(ExpressionCompiler):
    """Adds statements to the expressions that can be compiled.

    An assignment to a variable only changes what its name refers to in `variables`. A branch on a constant is decided
    now, and the arm that is not taken is never compiled. A branch on a Value compiles both arms, and merges their
    variables at a `JoinPoint`.
    """

    body: tuple[ast.stmt, ...] = ()
    """The statements of the whole function."""
    reachable = True
    """False after a jump or a `return`, until the next label. Unreachable statements are skipped."""
    return_point: JoinPoint | None = None
    """Where `return` jumps to in an inlined function. None in the kernel itself."""
    name_prefix = ""
    """The stepper shows the variable `x` of an inlined function `f` as `f.x`."""
    closure_variables: Variables | None = None
    """What a closure that this function returns can still see of its variables."""

    def compile_body(self, statements: list[ast.stmt]) -> None:
        self.body = tuple(statements)
        self.block(statements)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.reachable:
                self.visit(statement)

    def jump(self, join: JoinPoint) -> None:
        """End the current path with a jump to `join`."""
        if self.reachable:
            join.jump(self.variables)
        self.reachable = False

    def continue_at(self, join: JoinPoint) -> None:
        """Fall through into `join`, and go on from there with the merged variables of all its paths."""
        self.jump(join)
        merged = join.place_label()
        self.reachable = merged is not None
        self.variables = merged or {}

    # Simple statements

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = on_host(importlib.import_module, alias.name)
            if alias.asname:
                self.variables[alias.asname] = module
            else:
                package = alias.name.partition(".")[0]  # `import a.b` binds `a`
                self.variables[package] = importlib.import_module(package)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names]
        module = on_host(__import__, node.module or "", self.source.function.__globals__, None, names, node.level)
        self.variables |= {alias.asname or alias.name: on_host(getattr, module, alias.name) for alias in node.names}

    def visit_Global(self, node: ast.Global) -> None:
        if any(name in node.names for statement in self.body for name in assigned_names(statement)):
            raise Problem("a kernel cannot assign to a global variable", "store the value in an array argument")

    # Assignments

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if node.value is None:  # only an annotation
            return
        value = self._evaluate_for(targets[0], node.value)
        for target in targets:
            self.bind(target, value)

    visit_AnnAssign = visit_Assign

    def _evaluate_for(self, target: ast.expr, node: ast.expr) -> Any:
        """Evaluate a right-hand side, so that an array allocated in it is named after the variable that it goes to."""
        parts = node.elts if isinstance(node, ast.Tuple) else []
        has_star = any(isinstance(part, ast.Starred) for part in parts)
        if isinstance(target, ast.Tuple) and len(target.elts) == len(parts) and not has_star:
            return tuple(map(self._evaluate_for, target.elts, parts))
        builder = self.builder
        outer_target = builder.assignment_target
        if not builder.in_library:
            builder.assignment_target = target.id if isinstance(target, ast.Name) else ""
        value = self.visit(node)
        builder.assignment_target = outer_target
        return value

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if not isinstance(target, ast.Subscript | ast.Attribute):
            new = apply_operator(node.op, self.visit(target), self.visit(node.value))
            self.bind(target, self.builder.dialect.result_of(node, new))
            return
        with self.at(target):
            owner, index = self._destination(target)
            if isinstance(owner, KernelArray):
                # Work out the address once, for both the load and the store.
                owner = owner.at(index)
                index = ()
            old = self.element(owner, index)
        new = apply_operator(node.op, old, self.visit(node.value))
        with self.at(target):
            on_host(operator.setitem, owner, index, new)

    def _destination(self, target: ast.Subscript | ast.Attribute) -> tuple[Any, Any]:
        """The array and the index that `a[i] = ...` stores to; or the record and the field of `r.x = ...`."""
        owner = self.visit(target.value)
        if isinstance(target, ast.Attribute):
            if isinstance(owner, Record) or (isinstance(owner, KernelArray) and target.attr in field_names(owner)):
                return owner, target.attr
            help = "assign to a variable, an array element or a record's field"
            raise Problem(f"cannot assign to `{ast.unparse(target)}`", help)
        if owner is None:
            return null_pointer(), ()
        if isinstance(owner, np.ndarray | tuple | list | dict) or is_number(owner):
            what = describe(owner) if is_number(owner) else "a tuple, a list or a host array, which a kernel only reads"
            help = "pass an array as an argument, or use `cuda.local.array`"
            raise Problem(f"`{ast.unparse(target.value)}` is {what}", help)
        return self.as_array(owner, target.value), self.visit(target.slice)

    def bind(self, target: ast.expr, value: Any, shown: bool = True) -> None:
        """Assign to a variable, an array element, or a tuple of those. The stepper sees a variable if it is `shown`."""
        if isinstance(target, ast.Name):
            self.variables[target.id] = self.show_in_stepper(target.id, value) if shown else value
        elif isinstance(target, ast.Subscript | ast.Attribute):
            with self.at(target):
                owner, index = self._destination(target)
                on_host(operator.setitem, owner, index, self.as_array(value, target))
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            items = _unpacked(unrolled(value), target.elts)
            for part, item in zip(target.elts, items):
                self.bind(part.value if isinstance(part, ast.Starred) else part, item, shown)

    def show_in_stepper(self, name: str, value: Any, assigned: bool = True) -> Any:
        """Copy a number to a register named after its variable, as debug information. Returns the variable's value.

        `assigned` is false for a parameter or an item of a tuple. Then constants are not shown, and arrays keep the
        names that they came with.
        """
        if self.builder.in_library or name == "_":
            return value
        if isinstance(value, Value):
            copy = copy_to_register(value, value.type, self.name_prefix + name)
            return known_non_negative(copy, is_non_negative(value))
        if is_number(value) and assigned:
            copy_to_register(value, self.builder.dialect.type_of(value), self.name_prefix + name)
            return value  # still a constant, so that what is computed from it is folded
        if isinstance(value, Complex):
            return Complex(
                *(self.show_in_stepper(f"{part}({name})", getattr(value, part), assigned) for part in ("real", "imag"))
            )
        if type(value) is tuple and len(value) <= _MAX_SHOWN_ITEMS:
            items = enumerate(value)
            return tuple(self.show_in_stepper(f"{name}[{index}]", item, assigned=False) for index, item in items)
        # A row such as `a[i]` keeps the name `a`, since its bounds checks report all the indices of `a`.
        if isinstance(value, KernelArray) and assigned and not value.indexed_axes and value.name != name:
            return replace(value, name=name)
        return value

    # Control flow

    def visit_If(self, node: ast.If) -> None:
        arms, else_block = elif_chain(node)
        end = JoinPoint("end")
        for arm in arms:
            condition = self.condition(arm.test)
            if condition is True:  # this arm acts as the `else`, and the later ones are dead
                else_block = arm.body
                break
            if isinstance(condition, Value):
                is_last = arm is arms[-1] and not else_block
                self._branch(arm, condition, end, is_last)
        self.block(else_block)
        if end.edges:
            with self.at(else_block[-1] if else_block else arms[-1]):
                self.continue_at(end)

    def _branch(self, arm: ast.If, condition: Value, end: JoinPoint, is_last: bool) -> None:
        """Compile one arm of an `if`. Lanes that fail its condition go to the next arm, or to `end` after the last."""
        with self.at(arm):
            otherwise = end if is_last else JoinPoint("else")
            otherwise.jump(self.variables, unless=condition)
            self.block(arm.body)
            with self.at(arm.body[-1]):
                self.jump(end)
            if not is_last:
                self.continue_at(otherwise)

    def return_value(self, value: Any) -> None:
        """Leave an inlined function with `value` as its result."""
        assert self.return_point
        if self.reachable:
            # With several `return`s the variables differ from one to the next, so a closure may see none of them.
            is_first_return = not self.return_point.edges
            self.closure_variables = self.variables if is_first_return else {}
            self.variables = {RESULT: value}
            self.jump(self.return_point)

    def visit_Return(self, node: ast.Return) -> None:
        value = None if node.value is None else self.visit(node.value)
        if self.return_point is not None:
            self.return_value(value)
            return
        if value is not None:
            help = "store it in an array argument; or, for a helper, use device=True"
            raise Problem("a kernel cannot return a value", help)
        self.builder.emit("ret")
        self.reachable = False

    def visit_Assert(self, node: ast.Assert) -> None:
        holds = self.condition(node.test)
        if self.builder.in_library and node.msg:  # gpusim's own condition would mean nothing to the user
            text = self.visit(node.msg)
        elif isinstance(node.msg, ast.Constant):
            text = f"{ast.unparse(node.test)}: {node.msg.value!s}"
        else:
            text = ast.unparse(node.test)
        if holds is not True:
            emit_assertion(holds, text)

    def visit_Raise(self, node: ast.Raise) -> None:
        emit_assertion(False, ast.unparse(node))
        self.builder.emit("ret")
        self.reachable = False


def _unpacked(items: tuple[Any, ...], targets: list[ast.expr]) -> tuple[Any, ...]:
    """One item for each target. A starred target takes what the others leave."""
    stars = [position for position, target in enumerate(targets) if isinstance(target, ast.Starred)]
    left_over = len(items) - (len(targets) - 1)
    if stars and left_over >= 0:
        start = stars[0]
        end = start + left_over
        return (*items[:start], items[start:end], *items[end:])
    if len(items) != len(targets):
        message = f"cannot unpack {plural(len(items), 'value')} into {len(targets)} names"
        raise Problem(message, "give one name for each")
    return items
