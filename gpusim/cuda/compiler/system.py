"""`print` and `assert`, as calls to the driver's `vprintf` and `__assertfail`."""

import re
from collections.abc import Iterator
from typing import Any

from gpusim.cuda.compiler.arrays import Array, declared
from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.expressions import Formatted
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.joins import Join
from gpusim.cuda.compiler.operators import select, unary
from gpusim.cuda.compiler.types import BOOL, F64, S64, U32, U64, Problem, Type
from gpusim.cuda.compiler.values import Value, compute, convert, halves, operand
from gpusim.ptx.ir import Address, Function, Group, SourceName, Symbol, Variable

_MAX_PRINTED = 32
"""CUDA's limit on the arguments of one `printf`."""


def _string(text: str) -> Value:
    builder, data = building(), text.encode(errors="replace") + b"\0"
    if ("string", text) not in builder.once:
        initialiser = "{" + ", ".join(map(str, data)) + "}"
        builder.once["string", text] = builder.variable(
            "global", SourceName("text", "u8", (len(data),)), len(data), initialiser
        )
    address = compute("mov.u64", S64, Symbol(builder.once["string", text].name))
    return compute("cvta.global.u64", S64, address.register)


def _call(name: str, arguments: list[tuple[Any, Type]], returns: bool) -> None:
    builder = building()

    def slot(stem: str, type: str) -> Variable:
        return Variable(builder.unique(stem), "param", type, (), builder.place)

    def slots() -> tuple[list[Variable], list[Variable]]:
        return [slot("param", type.register) for _, type in arguments], [slot("result", "b32")] * returns

    builder.module.functions.setdefault(name, Function(name, False, builder.place, *slots()))
    sources = [operand(value, type) for value, type in arguments]
    params, results = slots()
    builder.function.variables |= {variable.name: variable for variable in params + results}
    for param, source in zip(params, sources):
        builder.emit(f"st.param.{param.type}", Address(Symbol(param.name)), source)
    inputs, outputs = (Group(tuple(Symbol(v.name) for v in group), "(") for group in (params, results))
    builder.emit("call", *[outputs] * returns, Symbol(name), inputs)


def fail(text: str, unless: Value | bool) -> None:
    builder, fine = building(), Join("fine")
    if isinstance(unless, Value):
        fine.jump({}, unless=unary("not_", unless))
    file, function = _string(builder.place.brief.rpartition(":")[0]), _string(builder.function.name)
    _call(
        "__assertfail", [(_string(text), S64), (file, S64), (builder.place.line, U32), (function, S64), (1, U64)], False
    )
    fine.arrive()


def _pieces(thing: Any, spec: str = "") -> Iterator[tuple[str, Value | None]]:
    """Parts of a format string, each with the 64-bit value that it takes."""
    if isinstance(thing, Formatted):
        for part in thing:
            yield from _pieces(*part)
    elif isinstance(thing, tuple) or (isinstance(thing, Value) and thing.type.is_pair):
        for index, item in enumerate(thing if isinstance(thing, tuple) else halves(thing)):
            yield from [(", " if index else "(", None), *_pieces(item, spec)]
        yield ",)" if isinstance(thing, tuple) and len(thing) == 1 else ")", None
    elif isinstance(thing, Complex):
        yield from [("(", None), *_pieces(thing.real, spec), *_pieces(thing.imag, f"+{spec or 'f'}"), ("j)", None)]
    elif isinstance(thing, Array):
        raise Problem("a kernel cannot print a whole array", "print its elements, in a loop")
    elif not isinstance(thing, Value):
        yield on_host(format, thing, spec).replace("%", "%%"), None
    elif not (found := re.fullmatch(r">?([+ ]?#?0?\d*(?:\.\d+)?)([dxXoeEfgG]?)", spec)):
        raise Problem(
            f"a kernel cannot print with the format `{spec}`", "use one that C has too, such as `8.3f` or `#x`"
        )
    elif thing.type == BOOL and not spec:
        yield "%s", select(thing, _string("True"), _string("False"))
    elif thing.type.is_float or found[2] in tuple("eEfgG"):
        yield f"%{found[1]}{found[2] if found[2] in tuple('eEgG') else 'f'}", convert(thing, F64)
    else:
        yield f"%{found[1]}ll{found[2].replace('d', '') or 'du'[thing.type == U64]}", convert(thing, S64)


def print_(*things: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    pieces = [piece for n, thing in enumerate(things) for piece in (*_pieces(sep if n else ""), *_pieces(thing))]
    values = [value for _, value in pieces if value is not None]
    if len(values) > _MAX_PRINTED:
        raise Problem(f"one `print` takes at most {_MAX_PRINTED} run-time values", "split it")
    packed = declared("local", (max(len(values), 1),), S64, "print")
    for index, value in enumerate(values):
        packed.view(value.type)[index] = value
    template = "".join(text for text, _ in [*pieces, *_pieces(end)])
    _call("vprintf", [(_string(template), S64), (packed.generic().pointer, S64)], True)
