"""Where paths meet. A variable that differs between them gets a register, which each path fills before it jumps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

from gpusim.cuda.compiler.arrays import Array, undefine
from gpusim.cuda.compiler.builder import Code, building, flattened
from gpusim.cuda.compiler.operators import select
from gpusim.cuda.compiler.parameters import captured, is_host_array, tuple_like
from gpusim.cuda.compiler.types import S64, Problem, common_type
from gpusim.cuda.compiler.values import Value, copied, describe, is_number, move, type_of
from gpusim.diagnostics import Place
from gpusim.ptx.ir import Register, Symbol

Variables = dict[str, Any]
RESULT = "the result"
"""Stands among the variables for what a function returns, or an expression gives."""
_RECORDS = ("gpusim.layout", "gpusim.cuda.mathlib", "gpusim.cuda.compiler.complex_numbers")
_HARMLESS = {
    *("mov", "add", "sub", "mul", "mad", "neg", "abs", "min", "max", "cvt"),
    *("and", "or", "xor", "not", "shl", "shr", "setp", "selp"),
}
"""Instructions that a lane may run needlessly, which spares a branch."""
MISSING: Any = type("Missing", (), {})()
"""A variable that is not assigned on some path."""


@dataclass(frozen=True)
class Conflict:
    """A variable that holds different kinds of thing on different paths. That is an error only if it is used."""

    problem: Problem


class Edge(NamedTuple):
    variables: Variables
    hole: Code
    place: Place


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and repr(a) == repr(b))


def parts_of(thing: Any) -> list[Any] | None:
    """The pieces of a tuple, an array, a layout or a tensor, which merge one by one."""
    if isinstance(thing, Array):
        return [thing.base, thing.shape, thing.strides]
    if isinstance(thing, tuple):
        return list(thing)
    if is_dataclass(thing) and type(thing).__module__.startswith(_RECORDS):
        return [getattr(thing, field.name) for field in fields(thing)]
    return None


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, Array):
        return replace(like, base=parts[0], shape=parts[1], strides=parts[2], displacement=0, fixed=())
    return tuple_like(like, parts) if isinstance(like, tuple) else type(like)(*parts)


def _on_device(thing: Any) -> Any:
    return captured("a captured array", thing) if is_host_array(thing) else thing


def template(things: list[Any], name: str) -> Any:
    """Something that can stand for any of `things`, with a fresh register wherever they differ."""
    first, *others = present = [thing for thing in things if thing is not MISSING] or [MISSING]
    if conflict := next((thing for thing in present if isinstance(thing, Conflict)), None):
        raise conflict.problem
    if all(_same(first, other) for other in others) and not (is_number(first) and len(present) < len(things)):
        return first
    if all(map(is_number, present)):
        common = reduce(common_type, map(type_of, present))
        return Value(building().register(common), common)
    first, *others = present = list(map(_on_device, present))
    parts = [parts_of(thing) or [] for thing in present]
    alike = all(type(other) is type(first) for other in others) and parts_of(first) is not None
    if alike and isinstance(first, Array):
        alike = all((other.type, other.ndim) == (first.type, first.ndim) for other in others)
    if not alike or len(set(map(len, parts))) > 1:
        kinds = " and ".join(dict.fromkeys(map(describe, present)))
        if name == RESULT:
            raise Problem(f"the result differs in kind from path to path: {kinds}", "give the same kind on every path")
        raise Problem(f"`{name}` differs in kind from path to path: {kinds}", "use a different variable for each")
    if isinstance(first, Array):
        space = first.space if all(other.space == first.space for other in others) else ""
        pointer = max((array.pointer.type for array in present), key=lambda type: type.size)
        pointer = pointer if space else S64
        base = Value(building().register(pointer), pointer)
        shape, strides = (template([part[index] for part in parts], name) for index in (1, 2))
        named = first.name if all(other.name == first.name for other in others) else name
        merged = replace(first, name=named, space=space, contiguous=all(array.contiguous for array in present))
        return _rebuilt(merged, [base, shape, strides])
    return _rebuilt(first, [template(list(column), name) for column in zip(*parts)])


def fits(target: Any, thing: Any, fresh: set[str]) -> bool:
    """Whether `thing` can be moved into a template without loss. Only the template's `fresh` registers may change."""
    if thing is MISSING or _same(target, thing) or isinstance(target, Conflict):
        return True
    if isinstance(target, Value):
        return (
            target.register.name in fresh
            and is_number(thing)
            and common_type(target.type, type_of(thing)) == target.type
        )
    thing = _on_device(thing)
    mine, theirs = parts_of(target), parts_of(thing)
    if mine is None or theirs is None or type(target) is not type(thing) or len(mine) != len(theirs):
        return False
    if isinstance(target, Array):
        if (
            target.type != thing.type
            or target.contiguous > thing.contiguous
            or target.space not in ("", thing.space)
            or target.pointer.register.name not in fresh
        ):
            return False
        mine, theirs = mine[1:], theirs[1:]
    return all(fits(part, source, fresh) for part, source in zip(mine, theirs))


def _moves(target: Any, thing: Any) -> Iterator[tuple[Value, Any]]:
    if target is thing:
        return
    if isinstance(target, Value):
        yield target, thing
    elif (parts := parts_of(target)) is not None and thing is not MISSING:
        if isinstance(thing := _on_device(thing), Array):
            thing = thing if target.space else thing.generic()
            thing = replace(thing, base=thing.pointer + thing.displacement)
        for part, source in zip(parts, parts_of(thing) or []):
            yield from _moves(part, source)


def fill(edge: Edge, targets: Variables) -> None:
    """Move an edge's variables into the templates' registers, all at once."""
    with building().filling(edge.hole, edge.place):
        moves = [(n, t, s) for n, target in targets.items() for t, s in _moves(target, edge.variables.get(n, MISSING))]
        overwritten = {target.register for _, target, _ in moves}
        moves = [(n, t, copied(s, s.type) if getattr(s, "register", None) in overwritten else s) for n, t, s in moves]
        for name, target, source in moves:
            if source is MISSING:
                undefine(target.register, target.type, name)
            else:
                move(target.register, source, target.type)


def templates(states: list[Variables]) -> Variables:
    merged: Variables = {}
    for name in dict.fromkeys(name for state in states for name in state):
        try:
            merged[name] = template([state.get(name, MISSING) for state in states], name)
        except Problem as problem:
            merged[name] = Conflict(problem)
    return merged


class Join:
    """A label, and the paths that lead to it."""

    def __init__(self, stem: str) -> None:
        self.label = building().unique(f"${stem}")
        self.edges: list[Edge] = []

    def jump(self, variables: Variables, unless: Value | None = None) -> None:
        builder = building()
        self.edges.append(Edge(dict(variables), builder.hole(), builder.place))
        builder.emit("bra", Symbol(self.label), guard=None if unless is None else Register(unless.register.name, True))

    def arrive(self) -> Variables | None:
        """Place the label. Returns the variables there, or None if no path leads to it."""
        if not self.edges:
            return None
        building().code.append(self.label)
        merged = templates([edge.variables for edge in self.edges])
        for edge in self.edges:
            fill(edge, merged)
        return merged


def settled(value: Any) -> Any:
    if isinstance(value, Conflict):
        raise value.problem
    return value


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Evaluate just one arm, as Python does: `a[i] if i < n else 0` must not load out of bounds."""
    if not isinstance(condition, Value):
        return then() if condition else otherwise()
    builder, codes, values = building(), [], []
    for arm in (then, otherwise):
        code: Code = []
        with builder.filling(code):
            values.append(arm())
        codes.append(code)
    if _selectable(*values) and all(map(_is_harmless, codes)):
        builder.code += codes
        return _selected(condition, *values)
    skip, end = Join("else"), Join("end")
    skip.jump({}, unless=condition)
    builder.code.append(codes[0])
    end.jump({RESULT: values[0]})
    skip.arrive()
    builder.code.append(codes[1])
    end.jump({RESULT: values[1]})
    return settled((end.arrive() or {})[RESULT])


def _is_harmless(code: Code) -> bool:
    mutable = building().mutable
    return all(
        not isinstance(item, str) and item.opcode in _HARMLESS and mutable.isdisjoint(item.writes)
        for item in flattened(code)
    )


def _selectable(a: Any, b: Any) -> bool:
    if type(a) is type(b) is tuple:
        return len(a) == len(b) and all(map(_selectable, a, b))
    return is_number(a) and is_number(b)


def _selected(condition: Value, a: Any, b: Any) -> Any:
    if isinstance(a, tuple):
        return tuple(_selected(condition, *items) for items in zip(a, b))
    return select(condition, a, b)
