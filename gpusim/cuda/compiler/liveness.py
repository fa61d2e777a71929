"""Which variables a loop must carry from trip to trip: those that may be read before they are next assigned."""

import ast
from collections.abc import Iterator
from functools import lru_cache

Names = frozenset[str]
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it stays out of inner scopes."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed([child for child in ast.iter_child_nodes(node) if not isinstance(child, _SCOPES)])


@lru_cache(maxsize=4096)
def assigned_names(node: ast.AST) -> tuple[str, ...]:
    stores = (n.id for n in _own_nodes(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return tuple(dict.fromkeys(stores))


@lru_cache(maxsize=4096)
def _read(node: ast.AST) -> Names:
    loads = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    return frozenset(loads.union(assigned_names(node) if isinstance(node, ast.AugAssign) else ()))


class _Liveness:
    """Works backwards through a function. Each method takes the names that are live after, and gives those before."""

    def __init__(self) -> None:
        self.at_head: dict[ast.AST, Names] = {}

    def block(self, statements: list[ast.stmt], live: Names, jumps: dict[type, Names]) -> Names:
        for statement in reversed(statements):
            if isinstance(statement, ast.If):
                live = self.branches(statement, live, jumps)
            elif isinstance(statement, ast.For | ast.While):
                live = self.loop(statement, live, jumps)
            elif isinstance(statement, ast.Assign):
                live = live.difference(*map(assigned_names, statement.targets)) | _read(statement)
            else:
                live = jumps.get(type(statement), live) | _read(statement)
        return live

    def branches(self, node: ast.If, live: Names, jumps: dict[type, Names]) -> Names:
        arms, otherwise = elif_chain(node)
        before = (_read(arm.test) | self.block(arm.body, live, jumps) for arm in arms)
        return self.block(otherwise, live, jumps).union(*before)

    def loop(self, node: ast.For | ast.While, live: Names, jumps: dict[type, Names]) -> Names:
        head = self.at_head.get(node, frozenset()) | self.block(node.orelse, live, jumps)
        body = self.block(node.body, head, jumps | {ast.Break: live, ast.Continue: head})
        if isinstance(node, ast.While):
            self.at_head[node] = head | body | _read(node.test)
            return self.at_head[node]
        self.at_head[node] = head | body.difference(assigned_names(node.target)) | _read(node.target)
        return self.at_head[node] | _read(node.iter)


def elif_chain(node: ast.If) -> tuple[list[ast.If], list[ast.stmt]]:
    """An `if` with its `elif`s, and the statements of the final `else`."""
    arms = [node]
    while len(rest := arms[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        arms.append(rest[0])
    return arms, rest


@lru_cache(maxsize=256)
def live_at_loop_heads(body: tuple[ast.stmt, ...]) -> dict[ast.AST, Names]:
    """For each loop of a function. What an inner function reads is live everywhere."""
    liveness, before = _Liveness(), None
    while liveness.at_head != before:
        before = dict(liveness.at_head)
        liveness.block(list(body), frozenset(), {ast.Return: frozenset()})
    inner = [_read(n) for statement in body for n in ast.walk(statement) if isinstance(n, ast.FunctionDef | ast.Lambda)]
    return {loop: names.union(*inner) for loop, names in liveness.at_head.items()}
