"""Phi nodes: one value for a variable that has a different value on each path into a join point.

PTX has no phi instruction, so a phi node is lowered as soon as it is made. `make_phis` gives it a register, and
`emit_phi_copies` makes each incoming edge move its own value there before it jumps.

A variable may also hold a tuple, an array or a layout. Its phi node is then an object of the same structure, with a
register for each part that differs between the paths. Parts that agree stay as they are, so constants stay constants.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

from gpusim.cuda.compiler.arrays import GENERIC, KernelArray
from gpusim.cuda.compiler.builder import Code, current_builder
from gpusim.cuda.compiler.complex_numbers import Complex, make_complex
from gpusim.cuda.compiler.parameters import capture_array, is_host_array, tuple_like
from gpusim.cuda.compiler.types import S64, Problem
from gpusim.cuda.compiler.values import Value, copy_to_register, describe, is_number, mark_undefined, move
from gpusim.diagnostics import Place

Variables = dict[str, Any]
"""What each variable holds at one point of the program."""
RESULT = "the result"
"""The name of a hidden variable, for what a function returns or a conditional expression gives."""
_RECORD_MODULES = (
    "gpusim.layout",
    "gpusim.cuda.mathlib",
    "gpusim.cuda.compiler.complex_numbers",
    "gpusim.cuda.compiler.structs",
)
"""The dataclasses of these modules may hold Values, and are merged field by field."""


class _Undefined:
    """The class of `UNDEFINED`."""


UNDEFINED: Any = _Undefined()
"""Stands for a variable on a path that does not assign it."""


@dataclass(frozen=True)
class TypeConflict:
    """Stands for a variable that has no phi node, being a number on one path and an array on another, say.

    Python allows that, so it is an error only if the variable is read afterwards.
    """

    problem: Problem


class IncomingEdge(NamedTuple):
    """One path into a join point."""

    variables: Variables
    copies: Code
    """A placeholder just before the jump, for the moves into the phi nodes' registers."""
    place: Place


def raise_if_conflict(value: Any) -> Any:
    if isinstance(value, TypeConflict):
        raise value.problem
    return value


# Making phi nodes


def make_phis(paths: list[Variables]) -> Variables:
    """The variables after a join point, given those on each path into it."""
    phis: Variables = {}
    for name in dict.fromkeys(name for variables in paths for name in variables):
        try:
            phis[name] = _make_phi([variables.get(name, UNDEFINED) for variables in paths], name)
        except Problem as problem:
            phis[name] = TypeConflict(problem)
    return phis


def _make_phi(incoming: list[Any], name: str) -> Any:
    """Something that can stand for any of the `incoming` values, with a new register wherever they differ."""
    defined = [raise_if_conflict(thing) for thing in incoming if thing is not UNDEFINED]
    if not defined:
        return UNDEFINED
    first = defined[0]
    if all(_same(first, other) for other in defined[1:]):
        # A number that some path leaves unassigned still gets a register, for that path to mark as undefined.
        needs_register = is_number(first) and len(defined) < len(incoming)
        if not needs_register:
            return first
    if all(map(is_number, defined)):
        type = current_builder().dialect.merged_type(defined)
        return Value(current_builder().register(type), type)

    like = next((thing for thing in defined if isinstance(thing, Complex)), None)
    defined = [_made_like(like, thing) for thing in defined]
    first = defined[0]
    if not all(_same_structure(first, other) for other in defined):
        raise _cannot_merge(defined, name)
    if isinstance(first, KernelArray):
        return _make_array_phi(defined, name)
    parts_by_path = [parts_of(thing) or [] for thing in defined]
    parts = [_make_phi(list(versions), name) for versions in zip(*parts_by_path)]
    return tuple_like(first, parts) if isinstance(first, tuple) else first.__class__(*parts)


def _make_array_phi(arrays: list[KernelArray], name: str) -> KernelArray:
    """The pointer always gets a register. It is a generic pointer if the arrays are in different state spaces."""
    first = arrays[0]
    pointer_type = max((array.pointer.type for array in arrays), key=lambda type: type.size)
    space = first.space if all(array.space == first.space for array in arrays) else GENERIC
    if space == GENERIC:
        pointer_type = S64
    return replace(
        first,
        name=first.name if all(array.name == first.name for array in arrays) else name,
        space=space,
        base=Value(current_builder().register(pointer_type), pointer_type),
        shape=_make_phi([array.shape for array in arrays], name),
        strides=_make_phi([array.strides for array in arrays], name),
        displacement=0,
        indexed_axes=(),
        contiguous=all(array.contiguous for array in arrays),
        aligned=all(array.aligned for array in arrays),
    )


def _cannot_merge(things: list[Any], name: str) -> Problem:
    kinds = " and ".join(dict.fromkeys(map(describe, things)))
    if name == RESULT:
        return Problem(f"the result differs in kind from path to path: {kinds}", "give the same kind on every path")
    return Problem(f"`{name}` differs in kind from path to path: {kinds}", "use a different variable for each")


def phi_accepts(phi: Any, thing: Any, phi_registers: set[str]) -> bool:
    """Whether a phi node made earlier can also take `thing` without loss, as a loop's back edge needs.

    Only `phi_registers` may be written. Any other register in `phi` holds a value that was assumed never to change.
    """
    if thing is UNDEFINED or _same(phi, thing) or isinstance(phi, TypeConflict):
        return True
    if isinstance(phi, Value):
        if phi.register.name not in phi_registers or not is_number(thing):
            return False
        return current_builder().dialect.merged_type([phi, thing]) == phi.type
    thing = _made_like(phi, thing)
    if not _same_structure(phi, thing):
        return False
    if isinstance(phi, KernelArray):
        return (
            (thing.contiguous or not phi.contiguous)
            and (thing.aligned or not phi.aligned)
            and phi.space in (GENERIC, thing.space)
            and phi.pointer.register.name in phi_registers
            and phi_accepts(phi.shape, thing.shape, phi_registers)
            and phi_accepts(phi.strides, thing.strides, phi_registers)
        )
    pairs = zip(parts_of(phi) or [], parts_of(thing) or [])
    return all(phi_accepts(part, source, phi_registers) for part, source in pairs)


# Lowering them to copies


def emit_phi_copies(edge: IncomingEdge, phis: Variables) -> None:
    """Make an edge move its values into the registers of the phi nodes."""
    with current_builder().emitting_into(edge.copies, edge.place):
        copies = [
            (name, target, source)
            for name, phi in phis.items()
            for target, source in _register_copies(phi, edge.variables.get(name, UNDEFINED))
        ]
        # This is a parallel copy: after `a, b = b, a` in a loop, each target is also the other's source. So a source
        # that is about to be overwritten is saved first.
        overwritten = {target.register for _, target, _ in copies}
        for index, (name, target, source) in enumerate(copies):
            if isinstance(source, Value) and source.register in overwritten:
                copies[index] = name, target, copy_to_register(source, source.type)
        for name, target, source in copies:
            if source is UNDEFINED:
                mark_undefined(target.register, target.type, name)
            else:
                move(target.register, source, target.type)


def _register_copies(phi: Any, thing: Any) -> Iterator[tuple[Value, Any]]:
    """(target, source) for each register in `phi` that must take a part of `thing`."""
    if phi is thing:
        return
    if isinstance(phi, Value):
        yield phi, thing
        return
    parts = parts_of(phi)
    if parts is None or thing is UNDEFINED:
        return
    thing = _made_like(phi, thing)
    if isinstance(thing, KernelArray):
        if phi.space == GENERIC:
            thing = thing.generic()
        thing = replace(thing, base=thing.pointer + thing.displacement)  # the phi node has no displacement
    for part, source in zip(parts, parts_of(thing) or []):
        yield from _register_copies(part, source)


# The structure of values


def parts_of(thing: Any) -> list[Any] | None:
    """The parts of a tuple, an array, a layout or a tensor. None for something that has no parts."""
    if isinstance(thing, KernelArray):
        return [thing.base, thing.shape, thing.strides]
    if isinstance(thing, tuple):
        return list(thing)
    if is_dataclass(thing) and type(thing).__module__.startswith(_RECORD_MODULES):
        return [getattr(thing, field.name) for field in fields(thing)]
    return None


def _same(a: Any, b: Any) -> bool:
    """Whether two things are known to be equal. Constants are compared as text, which tells -0.0 from 0.0."""
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and repr(a) == repr(b))


def _same_structure(a: Any, b: Any) -> bool:
    """Whether two things can be merged part by part."""
    if type(a) is not type(b):
        return False
    if isinstance(a, KernelArray):
        return (a.type, a.ndim) == (b.type, b.ndim)
    parts = parts_of(a)
    return parts is not None and len(parts) == len(parts_of(b) or [])


def _made_like(other: Any, thing: Any) -> Any:
    """`thing` in the form in which it can be merged with `other`."""
    if isinstance(other, Complex) and is_number(thing):
        return make_complex(thing)
    return capture_array("a captured array", thing) if is_host_array(thing) else thing
