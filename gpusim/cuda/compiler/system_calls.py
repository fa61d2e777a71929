"""`print` and `assert`, lowered to calls of the CUDA driver's `vprintf` and `__assertfail`."""

import re
from collections.abc import Iterator
from typing import Any

from gpusim.cuda.compiler.arrays import KernelArray, declare_array
from gpusim.cuda.compiler.builder import byte_initialiser, current_builder
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.joins import JoinPoint
from gpusim.cuda.compiler.operators import select, unary
from gpusim.cuda.compiler.types import BOOL, F64, S64, U32, U64, Problem, Type
from gpusim.cuda.compiler.values import Value, compute, convert, halves, operand
from gpusim.ptx.ir import Address, Function, Group, SourceName, Symbol, Variable

_MAX_PRINTED = 32
"""CUDA's limit on the arguments of one `printf`."""
_C_FORMAT = re.compile(r">?(?P<flags>[+ ]?#?0?\d*(?:\.\d+)?)(?P<conversion>[dxXoeEfgG]?)")
"""The part of Python's format language that `printf` shares. `flags` includes the width and the precision."""

_FormatPiece = tuple[str, Value | None]
"""A part of a `printf` format, and the 64-bit value that it prints, if any."""


class FString(tuple[tuple[Any, str], ...]):
    """An f-string with run-time values in it: its pieces, each with its format."""

    described_as = "formatted string"


def emit_assertion(holds: Value | bool, text: str) -> None:
    """Stop the kernel with the message `text`, unless `holds` is true at run time."""
    builder = current_builder()
    fine = JoinPoint("fine")
    if isinstance(holds, Value):
        fine.jump({}, unless=unary("not_", holds))
    file = _string(builder.place.brief.rpartition(":")[0])
    function = _string(builder.function.name)
    message = _string(text)
    character_bytes = 1
    arguments = [(message, S64), (file, S64), (builder.place.line, U32), (function, S64), (character_bytes, U64)]
    _call_driver("__assertfail", arguments, has_result=False)
    fine.place_label()


def print_(*things: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    """`vprintf` takes a format string, and a pointer to the values, which are stored in local memory."""
    pieces: list[_FormatPiece] = []
    for position, thing in enumerate(things):
        if position:
            pieces += _format_pieces(sep)
        pieces += _format_pieces(thing)
    values = [value for _, value in pieces if value is not None]
    if len(values) > _MAX_PRINTED:
        raise Problem(f"one `print` takes at most {_MAX_PRINTED} run-time values", "split it")
    buffer = declare_array("local", (max(len(values), 1),), S64, "print")
    for index, value in enumerate(values):
        buffer.view(value.type)[index] = value
    pieces += _format_pieces(end)
    format_string = _string("".join(text for text, _ in pieces))
    _call_driver("vprintf", [(format_string, S64), (buffer.generic().pointer, S64)], has_result=True)


def _format_pieces(thing: Any, spec: str = "") -> Iterator[_FormatPiece]:
    """How `printf` prints `thing`, given the format `spec` of an f-string. Constants become plain text."""
    if isinstance(thing, FString):
        for part, part_spec in thing:
            yield from _format_pieces(part, part_spec)
    elif isinstance(thing, Value) and thing.type.is_pair:
        yield from _format_pieces(halves(thing), spec)
    elif isinstance(thing, tuple):
        yield "(", None
        for position, item in enumerate(thing):
            yield (", " if position else ""), None
            yield from _format_pieces(item, spec)
        yield (",)" if len(thing) == 1 else ")"), None
    elif isinstance(thing, Complex):
        yield "(", None
        yield from _format_pieces(thing.real, spec)
        yield from _format_pieces(thing.imag, f"+{spec or 'f'}")
        yield "j)", None
    elif isinstance(thing, KernelArray):
        raise Problem("a kernel cannot print a whole array", "print its elements, in a loop")
    elif isinstance(thing, Value):
        yield _format_value(thing, spec)
    else:
        yield on_host(format, thing, spec).replace("%", "%%"), None


def _format_value(value: Value, spec: str) -> _FormatPiece:
    match = _C_FORMAT.fullmatch(spec)
    if not match:
        help = "use one that C has too, such as `8.3f` or `#x`"
        raise Problem(f"a kernel cannot print with the format `{spec}`", help)
    flags, conversion = match["flags"], match["conversion"]
    if value.type == BOOL and not spec:
        return "%s", select(value, _string("True"), _string("False"))
    if conversion in ("e", "E", "f", "g", "G"):
        return f"%{flags}{conversion}", convert(value, F64)
    if value.type.is_float:
        return f"%{flags}f", convert(value, F64)
    if conversion in ("", "d"):
        conversion = "u" if value.type == U64 else "d"
    return f"%{flags}ll{conversion}", convert(value, S64)


def _string(text: str) -> Value:
    """A generic pointer to `text`, as a C string in global memory."""
    builder = current_builder()
    key = ("string", text)
    if key not in builder.memo:
        data = text.encode(errors="replace") + b"\0"
        source_name = SourceName("text", "u8", (len(data),))
        builder.memo[key] = builder.variable("global", source_name, len(data), byte_initialiser(data))
    address = compute("mov.u64", S64, Symbol(builder.memo[key].name))
    return compute("cvta.global.u64", S64, address.register)


def _call_driver(name: str, arguments: list[tuple[Any, Type]], has_result: bool) -> None:
    """Declare a function of the driver's, and call it. PTX passes arguments and results in `.param` variables."""
    builder = current_builder()
    types = [type for _, type in arguments]
    declaration = Function(name, False, builder.place, *_param_variables(types, has_result))
    builder.module.functions.setdefault(name, declaration)

    sources = [operand(value, type) for value, type in arguments]
    params, results = _param_variables(types, has_result)
    builder.function.variables |= {variable.name: variable for variable in params + results}
    for param, source in zip(params, sources):
        builder.emit(f"st.param.{param.type}", Address(Symbol(param.name)), source)
    if has_result:
        builder.emit("call", _in_parentheses(results), Symbol(name), _in_parentheses(params))
    else:
        builder.emit("call", Symbol(name), _in_parentheses(params))


def _param_variables(types: list[Type], has_result: bool) -> tuple[list[Variable], list[Variable]]:
    """New `.param` variables for a call's arguments, and for its int32 result."""
    builder = current_builder()
    params = [Variable(builder.unique_name("param"), "param", type.register, (), builder.place) for type in types]
    result = Variable(builder.unique_name("result"), "param", "b32", (), builder.place)
    return params, [result] if has_result else []


def _in_parentheses(variables: list[Variable]) -> Group:
    return Group(tuple(Symbol(variable.name) for variable in variables), "(")
