"""Statements: assignments, branches and loops."""

from __future__ import annotations

import ast
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array, null_pointer
from gpusim.cuda.compiler.expressions import Expressions, unrolled
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.joins import MISSING, RESULT, Edge, Join, Variables, fill, fits, templates
from gpusim.cuda.compiler.liveness import assigned_names, elif_chain, live_at_loop_heads
from gpusim.cuda.compiler.loops import Counted, counted
from gpusim.cuda.compiler.system import fail
from gpusim.cuda.compiler.types import Problem
from gpusim.cuda.compiler.values import Value, copied, describe, is_number, type_of
from gpusim.diagnostics import plural
from gpusim.ptx.ir import Symbol

_MAX_RETYPINGS = 12
_MAX_SHOWN_ITEMS = 8


@dataclass
class _Loop:
    next: Join
    exit: Join


class Statements(Expressions):
    reachable = True
    returns: Join | None = None
    """Where `return` goes; None in the kernel itself."""
    scope = ""
    """Put before the names of this function's variables."""
    loop: _Loop | None = None
    surviving: Variables | None = None
    body: tuple[ast.stmt, ...] = ()

    def compile_body(self, statements: list[ast.stmt]) -> None:
        self.body = tuple(statements)
        self.block(statements)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.reachable:
                self.visit(statement)

    def jump(self, join: Join) -> None:
        if self.reachable:
            join.jump(self.variables)
        self.reachable = False

    def arrive(self, join: Join) -> None:
        self.jump(join)
        variables = join.arrive()
        self.variables, self.reachable = variables or {}, variables is not None

    # Assignments

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = on_host(importlib.import_module, alias.name), alias.name.partition(".")[0]
            self.variables[alias.asname or top] = module if alias.asname else importlib.import_module(top)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names]
        module = on_host(__import__, node.module or "", self.source.function.__globals__, None, names, node.level)
        self.variables |= {alias.asname or alias.name: on_host(getattr, module, alias.name) for alias in node.names}

    def visit_Global(self, node: ast.Global) -> None:
        if any(name in node.names for statement in self.body for name in assigned_names(statement)):
            raise Problem("a kernel cannot assign to a global variable", "store the value in an array argument")

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if node.value is None:
            return
        value = self._value_for(targets[0], node.value)
        for target in targets:
            self.bind(target, value)

    def _value_for(self, target: ast.expr, node: ast.expr) -> Any:
        """Arrays that are made here are named after the variable that they go to."""
        parts = node.elts if isinstance(node, ast.Tuple) else []
        one_for_each = not any(isinstance(part, ast.Starred) for part in parts)
        if isinstance(target, ast.Tuple) and len(target.elts) == len(parts) and one_for_each:
            return tuple(map(self._value_for, target.elts, parts))
        builder, saved = self.builder, self.builder.assigning
        if not builder.in_library:
            builder.assigning = target.id if isinstance(target, ast.Name) else ""
        value = self.visit(node)
        builder.assigning = saved
        return value

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if not isinstance(target, ast.Subscript):
            self.bind(target, self.operate(node.op, self.visit(target), self.visit(node.value)))
            return
        with self.at(target):
            owner, index = self._destination(target)
            owner, index = (owner.at(index), ()) if isinstance(owner, Array) else (owner, index)
            old = self.element(owner, index)
        new = self.operate(node.op, old, self.visit(node.value))
        with self.at(target):
            on_host(operator.setitem, owner, index, new)

    def _destination(self, target: ast.Subscript) -> tuple[Any, Any]:
        owner = self.visit(target.value)
        if owner is None:
            return null_pointer(), ()
        if isinstance(owner, np.ndarray | tuple | list | dict) or is_number(owner):
            what = describe(owner) if is_number(owner) else "a tuple, a list or a host array, which a kernel only reads"
            help = "pass an array as an argument, or use `cuda.local.array`"
            raise Problem(f"`{ast.unparse(target.value)}` is {what}", help)
        return self.as_array(owner, target.value), self.visit(target.slice)

    def bind(self, target: ast.expr, value: Any, shown: bool = True) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = self.named(target.id, value) if shown else value
        elif isinstance(target, ast.Subscript):
            with self.at(target):
                owner, index = self._destination(target)
                on_host(operator.setitem, owner, index, self.as_array(value, target))
        elif isinstance(target, ast.Tuple | ast.List):
            items = _unpacked(unrolled(value), target.elts)
            for part, item in zip(target.elts, items):
                self.bind(part.value if isinstance(part, ast.Starred) else part, item, shown)
        else:
            raise Problem(f"cannot assign to `{ast.unparse(target)}`", "assign to a variable or an array element")

    def named(self, name: str, value: Any, constants_too: bool = True) -> Any:
        """Put a number in a register that bears the variable's name, for the stepper. Constants stay constants."""
        if self.builder.in_library or name == "_":
            return value
        if is_number(value) and (constants_too or isinstance(value, Value)):
            shown = copied(value, type_of(value), self.scope + name)
            return shown if isinstance(value, Value) else value
        if type(value) is tuple and len(value) <= _MAX_SHOWN_ITEMS:
            return tuple(self.named(f"{name}[{index}]", item, False) for index, item in enumerate(value))
        if isinstance(value, Array) and not value.fixed and constants_too:
            return replace(value, name=name) if value.name != name else value
        return value

    # Control flow

    def visit_If(self, node: ast.If) -> None:
        (arms, rest), end = elif_chain(node), Join("end")
        for arm in arms:
            if (condition := self.condition(arm.test)) is True:
                rest = arm.body
                break
            if isinstance(condition, Value):
                with self.at(arm):
                    otherwise = Join("else") if rest or arm is not arms[-1] else end
                    otherwise.jump(self.variables, unless=condition)
                    self.block(arm.body)
                    with self.at(arm.body[-1]):
                        self.jump(end)
                    if otherwise is not end:
                        self.arrive(otherwise)
        self.block(rest)
        if end.edges:
            with self.at(rest[-1] if rest else arms[-1]):
                self.arrive(end)

    def give_back(self, value: Any) -> None:
        assert self.returns
        if self.reachable:
            # An inner function may outlive this one. It can go on seeing its variables, if there is just one way out.
            self.surviving = {} if self.returns.edges else self.variables
            self.variables = {RESULT: value}
            self.jump(self.returns)

    def visit_Return(self, node: ast.Return) -> None:
        value = None if node.value is None else self.visit(node.value)
        if self.returns is not None:
            self.give_back(value)
            return
        if value is not None:
            raise Problem(
                "a kernel cannot return a value", "store it in an array argument; or, for a helper, use device=True"
            )
        self.builder.emit("ret")
        self.reachable = False

    def visit_Assert(self, node: ast.Assert) -> None:
        holds = self.condition(node.test)
        if self.builder.in_library and node.msg:
            text = self.visit(node.msg)
        else:
            text = ast.unparse(node.test) + (f": {node.msg.value!s}" if isinstance(node.msg, ast.Constant) else "")
        if holds is not True:
            fail(text, unless=holds)

    def visit_Raise(self, node: ast.Raise) -> None:
        fail(ast.unparse(node), unless=False)
        self.builder.emit("ret")
        self.reachable = False

    def visit_Break(self, node: ast.Break) -> None:
        assert self.loop
        self.jump(self.loop.exit)

    def visit_Continue(self, node: ast.Continue) -> None:
        assert self.loop
        self.jump(self.loop.next)

    def visit_While(self, node: ast.While) -> None:
        self._loop(node, lambda: self.condition(node.test))

    def visit_For(self, node: ast.For) -> None:
        items = self.as_array(self.visit(node.iter), node.iter)
        if (counter := counted(items)) is None:
            self._unroll(node, unrolled(items))
        else:
            self._count(node, counter)

    def _trip(self, node: ast.For | ast.While, exit: Join) -> None:
        outer, self.loop = self.loop, _Loop(Join("next"), exit)
        self.block(node.body)
        self.arrive(self.loop.next)
        self.loop = outer

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> None:
        exit, site = Join("break"), self.builder.site
        for trip, item in enumerate(items):
            if self.reachable:
                self.builder.site = (*site, trip)
                self.bind(node.target, item)
                self._trip(node, exit)
        self.builder.site = site
        self.block(node.orelse)
        self.arrive(exit)

    def _count(self, node: ast.For, counter: Counted) -> None:
        name = f"counter of line {node.lineno}"
        self.variables[name] = counter.first()

        def enter() -> None:
            self.bind(node.target, counter.at(self.variables[name]))

        def advance() -> None:
            self.variables[name] = counter.after(self.variables[name])

        self._loop(node, lambda: counter.goes_on(self.variables[name]), enter, advance, name)
        self.variables.pop(name, None)

    def _loop(
        self,
        node: ast.For | ast.While,
        test: Callable[[], Value | bool],
        enter: Callable[[], None] = lambda: None,
        advance: Callable[[], None] = lambda: None,
        *hidden: str,
    ) -> None:
        """Guess the types of the variables that go round, compile the body, and widen the guess until it holds."""
        builder, before, start = self.builder, self.variables, len(self.builder.code)
        assigned, live = assigned_names(node), live_at_loop_heads(self.body)[node]
        names = [*(name for name in assigned if name in live), *hidden]
        seen = builder.lessons.loops.setdefault((builder.site, node), [])
        entering = {name: before[name] for name in names if before.get(name, MISSING) is not MISSING}
        # The first guess: every number changes, but keeps its type.
        varying = {name: copied(v, type_of(v)) for name, v in entering.items() if is_number(v)}
        for _ in range(_MAX_RETYPINGS):
            del builder.code[start:]
            older = len(builder.function.registers)
            carried = templates([entering, entering | varying, *seen])
            fresh = set(islice(builder.function.registers, older, None))
            fill(Edge(entering, builder.hole(), builder.place), carried)
            self._show_retyped(entering, carried)
            head, done, exit = builder.unique("$loop"), Join("done"), Join("break")
            builder.code.append(head)
            self.variables, self.reachable = before | dict.fromkeys(assigned, MISSING) | carried, True
            if isinstance(condition := test(), Value):
                done.jump(self.variables, unless=condition)
            elif not condition:
                self.jump(done)
            if self.reachable:
                enter()
                self._trip(node, exit)
            if not self.reachable:
                break
            advance()
            after = {name: value for name in names if (value := self.variables.get(name, MISSING)) is not MISSING}
            if all(name in carried and fits(carried[name], value, fresh) for name, value in after.items()):
                fill(Edge(after, builder.hole(), builder.place), carried)
                builder.emit("bra", Symbol(head))
                break
            seen += [after, {name: _another(value) for name, value in after.items()}]
        else:
            raise Problem("the types of this loop's variables never settle", "give each one its type before the loop")
        self.reachable = False
        self.arrive(done)
        self.block(node.orelse)
        self.arrive(exit)

    def _show_retyped(self, entering: Variables, carried: Variables) -> None:
        """`s = 0` turns out to have been an f16 zero."""
        for name, value in entering.items():
            if (
                isinstance(carried[name], Value)
                and name.isidentifier()
                and carried[name].type.name != type_of(value).name
            ):
                self.named(name, carried[name])


def _unpacked(items: tuple[Any, ...], targets: list[ast.expr]) -> tuple[Any, ...]:
    """One item for each target. A starred target takes what the others leave."""
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is not None and (end := star + len(items) - len(targets) + 1) >= star:
        return (*items[:star], items[star:end], *items[end:])
    if len(items) != len(targets):
        raise Problem(
            f"cannot unpack {plural(len(items), 'value')} into {len(targets)} names", "give one name for each"
        )
    return items


def _another(thing: Any) -> Any:
    """Like `thing` but not it, so that a template made of both gets registers of its own."""
    if isinstance(thing, Value):
        return replace(thing)
    if isinstance(thing, Array):
        return replace(thing, shape=_another(thing.shape), strides=_another(thing.strides))
    return tuple(map(_another, thing)) if type(thing) is tuple else thing
