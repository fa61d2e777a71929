"""Finding arguments for a kernel template that was named without any.

They come from the template's defaults, or from the file's own launches of it. This imitates only the simple cases of
C++'s template argument deduction; NVRTC then checks each candidate.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from gpusim.nvrtc.bodies import statements
from gpusim.nvrtc.declarations import Declaration, declarators
from gpusim.nvrtc.integers import evaluate
from gpusim.nvrtc.outline import KernelSource, Outline, parameter_name
from gpusim.nvrtc.tokens import (
    Token,
    Tokens,
    closing,
    closing_angle,
    in_angles,
    spell,
    split,
    split_once,
    text_at,
    tokenize,
)

Bindings = dict[str, Tokens]
"""The value of each template parameter, constant or type alias, by name."""

_MAX_CALL_DEPTH = 3
_MAX_TOKENS = 5000
_MAX_USES = 8
_DECORATIONS = ("const", "static", "volatile", "__restrict__", "*", "&")


def candidates(outline: Outline, kernel: KernelSource) -> list[str]:
    """Lists of arguments to try, best first: the defaults, and then those that the file itself uses."""
    template = next((d for d in kernel.declarations if d.template_parameters), kernel.main)
    found = [_completed(template, [], {}), *islice(_uses(outline, template, 0), _MAX_USES)]
    return list(dict.fromkeys(normalised(outline, [*bindings.values()]) for bindings in found if bindings))


def normalised(outline: Outline, arguments: list[Tokens]) -> str:
    """Arguments as they must be written outside all namespaces, with arithmetic worked out."""
    words = []
    for argument in arguments:
        tokens = [
            token if text_at(argument, index - 1) in ("::", ".") else _qualified(outline, token)
            for index, token in enumerate(argument)
        ]
        value = evaluate(tokens)
        words.append(spell(tokens) if value is None else str(value).lower())
    return ", ".join(words)


def _qualified(outline: Outline, token: Token) -> Token:
    """A name with its namespace in front, if exactly one namespace declares it."""
    namespaces = {"::".join(d.namespace) for d in outline.by_name.get(token.text, ()) if d.kind != "host"}
    if len(namespaces) == 1 and (namespace := namespaces.pop()):
        return token._replace(text=f"{namespace}::{token.text}")
    return token


def _uses(outline: Outline, template: Declaration, depth: int) -> Iterator[Bindings]:
    """The arguments of each launch, call or explicit instantiation of a template, where they can be worked out."""
    for caller in outline.declarations:
        if template.name not in caller.mentions or not caller.parameters_at or (caller is template and caller.body_at):
            continue
        places = [i for i, token in enumerate(caller.tokens) if token.text == template.name][:_MAX_USES]
        contexts: list[Bindings | None] = [{}]
        if caller.template_parameters:  # a launcher that is itself a template
            if caller.name == template.name or depth == _MAX_CALL_DEPTH:
                continue
            contexts = [*islice(_uses(outline, caller, depth + 1), 2), _completed(caller, [], {})]
        for context in contexts:
            if context is None:
                continue
            for index in places:
                # PyTorch's dispatch macros define `scalar_t`, and its headers are not here.
                if bindings := _deduce(template, caller, index, {"scalar_t": tokenize("float"), **context}):
                    yield bindings


def _deduce(template: Declaration, caller: Declaration, index: int, context: Bindings) -> Bindings | None:
    """The template arguments of the call at `caller.tokens[index]`. `context` holds the caller's own."""
    tokens = caller.tokens
    after = index + 1  # moves along `name<explicit><<<grid, block>>>(passed)`
    known = _constants(caller, index, context)
    explicit: list[Tokens] = []
    if text_at(tokens, after) == "<":
        explicit = in_angles(tokens, after)
        after = (closing_angle(tokens, after) or after) + 1
    if text_at(tokens, after) == "<<<":
        after = next((i + 1 for i in range(after, len(tokens)) if tokens[i].text == ">>>"), after)
    passed = split(tokens[after + 1 : closing(tokens, after)]) if text_at(tokens, after) == "(" else []
    deduced: Bindings = {}
    for parameter, argument in zip(template.parameters, passed):
        wanted, given = _base_type(parameter), _type_of(argument, caller, index)
        if len(wanted) == 1 and given:
            deduced.setdefault(wanted[0].text, _substituted(given, known))
        elif text_at(argument, len(argument) - 1) == "}":  # a tag, such as `std::bool_constant<true>{}`
            for inner, value in zip(_first_angles(parameter), _first_angles(argument)):
                deduced.setdefault(spell(inner), _substituted(value, known))
    return _completed(template, [_substituted(argument, known) for argument in explicit], deduced)


def _first_angles(tokens: Tokens) -> list[Tokens]:
    return next((in_angles(tokens, index) for index, token in enumerate(tokens) if token.text == "<"), [])


def _completed(template: Declaration, explicit: list[Tokens], deduced: Bindings) -> Bindings | None:
    """Each parameter's explicit, deduced or default value, in that order of preference. None if one has no value."""
    bindings: Bindings = {}
    for position, parameter in enumerate(template.template_parameters):
        declared, default = split_once(parameter, "=")
        name = text_at(declared, len(declared) - 1)
        if not name.isidentifier() or name in ("typename", "class", *bindings):  # The parameter has no name.
            name = str(position)
        if any(token.text == "..." for token in declared):
            return bindings | {f"{name}{at}": argument for at, argument in enumerate(explicit[position:])}
        value = explicit[position] if position < len(explicit) else deduced.get(name) or _substituted(default, bindings)
        if not value:
            return None
        bindings[name] = value
    return bindings


def _constants(function: Declaration, before: int, context: Bindings) -> Bindings:
    """The constants and type names that a function has defined by the time it reaches one of its tokens."""
    known = dict(context)
    for end, statement in statements(function) if function.body_at else ():
        words = {token.text for token in split_once(statement, "=")[0]}
        if end > before:
            break
        if statement[0].text == "using" and text_at(statement, 2) == "=":
            known[statement[1].text] = _substituted(statement[3:], known)
        elif statement[0].text == "typedef":
            known[statement[-1].text] = _substituted(statement[1:-1], known)
        elif words & {"const", "constexpr", "auto"}:
            for index in declarators(statement):
                if text_at(statement, index + 1) == "=":
                    value = _substituted(split_once(statement[index + 2 :], ",")[0], known)
                    known[statement[index].text] = [*tokenize("("), *value, *tokenize(")")] if len(value) > 1 else value
    return known


def _substituted(tokens: Tokens, known: Bindings) -> Tokens:
    result: list[Token] = []
    for index, token in enumerate(tokens):
        is_member = text_at(tokens, index - 1) in ("::", ".", "->")
        if is_member or len(result) > _MAX_TOKENS:
            result.append(token)
        else:
            result += known.get(token.text, [token])
    return result


def _base_type(declaration: Tokens) -> Tokens:
    """The `float` in `const float* x`."""
    end = next(iter(declarators(declaration)), len(declaration))
    return [token for token in declaration[:end] if token.text not in _DECORATIONS]


def _type_of(argument: Tokens, function: Declaration, before: int) -> Tokens:
    """The base type of a variable, of a cast, or of PyTorch's `x.data_ptr<T>()`; empty if it is not plain to see."""
    if not function.body_at:  # An explicit instantiation lists types.
        return _base_type(argument)
    for index, token in enumerate(argument):
        if token.text.endswith(("_cast", "data_ptr")) and (types := in_angles(argument, index + 1)):
            return _base_type(types[0])
    if text_at(argument, 0) == "(":
        return _base_type(argument[1 : closing(argument, 0)])
    name = text_at(argument, 0)
    found = [parameter for parameter in function.parameters if parameter_name(parameter) == name]
    for end, statement in statements(function):
        if end < before and any(statement[index].text == name for index in declarators(statement)):
            found.append(statement)
    return _base_type(found[-1]) if found and len(argument) == 1 else []
