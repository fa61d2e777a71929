"""Liveness analysis on the syntax tree. A variable is live at a point if it may be read before it is next assigned.

A loop needs phi nodes only for the variables that it assigns and that are live at its head: the loop-carried ones.
"""

import ast
from collections.abc import Iterator
from functools import lru_cache

NameSet = frozenset[str]
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but in source order, and it stays out of inner scopes."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed([child for child in ast.iter_child_nodes(node) if not isinstance(child, _SCOPES)])


@lru_cache(maxsize=4096)
def assigned_names(node: ast.AST) -> tuple[str, ...]:
    stores = (n.id for n in _own_nodes(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return tuple(dict.fromkeys(stores))


@lru_cache(maxsize=256)
def constant_names(function: ast.AST) -> NameSet:
    """The variables that are somewhere given a literal, or another name's value, as in `size = 16`."""
    assignments = (node for node in _own_nodes(function) if isinstance(node, ast.Assign))
    copies = (node for node in assignments if isinstance(node.value, ast.Constant | ast.Name | ast.UnaryOp))
    return frozenset(name for copy in copies for name in assigned_names(copy))


@lru_cache(maxsize=4096)
def _read_names(node: ast.AST) -> NameSet:
    loads = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    if isinstance(node, ast.AugAssign):  # the tree marks the `x` of `x += 1` only as stored
        loads.update(assigned_names(node))
    return frozenset(loads)


class _Liveness:
    """Works backwards through a function. Each method takes the names live after some code, and gives those before it.

    `jumps` holds the names that are live where `break`, `continue` and `return` lead.
    """

    def __init__(self) -> None:
        self.at_head: dict[ast.AST, NameSet] = {}

    def block(self, statements: list[ast.stmt], live: NameSet, jumps: dict[type, NameSet]) -> NameSet:
        for statement in reversed(statements):
            if isinstance(statement, ast.If):
                live = self.branches(statement, live, jumps)
            elif isinstance(statement, ast.For | ast.While):
                live = self.loop(statement, live, jumps)
            elif isinstance(statement, ast.Assign):
                live = live.difference(*map(assigned_names, statement.targets)) | _read_names(statement)
            else:
                live = jumps.get(type(statement), live) | _read_names(statement)
        return live

    def branches(self, node: ast.If, live: NameSet, jumps: dict[type, NameSet]) -> NameSet:
        arms, otherwise = elif_chain(node)
        before = (_read_names(arm.test) | self.block(arm.body, live, jumps) for arm in arms)
        return self.block(otherwise, live, jumps).union(*before)

    def loop(self, node: ast.For | ast.While, live: NameSet, jumps: dict[type, NameSet]) -> NameSet:
        # The body leads back to the head, so start from what the previous pass found to be live there.
        head = self.at_head.get(node, frozenset()) | self.block(node.orelse, live, jumps)
        body = self.block(node.body, head, jumps | {ast.Break: live, ast.Continue: head})
        if isinstance(node, ast.While):
            self.at_head[node] = head | body | _read_names(node.test)
            return self.at_head[node]
        self.at_head[node] = head | body.difference(assigned_names(node.target)) | _read_names(node.target)
        return self.at_head[node] | _read_names(node.iter)


def elif_chain(node: ast.If) -> tuple[list[ast.If], list[ast.stmt]]:
    """An `if` with its `elif`s, and the statements of the final `else`."""
    arms = [node]
    while len(rest := arms[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        arms.append(rest[0])
    return arms, rest


@lru_cache(maxsize=256)
def live_at_loop_heads(body: tuple[ast.stmt, ...]) -> dict[ast.AST, NameSet]:
    """The names that are live at the head of each loop in a function's body."""
    liveness = _Liveness()
    previous = None
    while liveness.at_head != previous:  # iterate to a fixed point
        previous = dict(liveness.at_head)
        liveness.block(list(body), frozenset(), {ast.Return: frozenset()})
    # An inner function may be called anywhere, so what it reads is live everywhere.
    nodes = (node for statement in body for node in ast.walk(statement))
    read_by_closures = [_read_names(node) for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return {loop: names.union(*read_by_closures) for loop, names in liveness.at_head.items()}
