"""Hints about a kernel's source: the compiler's warnings, and what is lost because only device code is compiled."""

from __future__ import annotations

import re

from gpusim.diagnostics import Finding, Label, Place
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.outline import Outline
from gpusim.nvrtc.preprocessor import Preprocessor
from gpusim.nvrtc.tokens import closing, text_at

_ABOUT_UNUSED_NAMES = re.compile(r"was declared but never referenced|was set but never used")
_FILLS_A_VARIABLE = re.compile(r"cudaMemcpyToSymbol(Async)?|cudaGetSymbolAddress")


def compiler_warning(message: str, place: Place) -> Finding | None:
    """None for a warning that a name is unused: that changes no result, and the code that uses it may be left out."""
    if _ABOUT_UNUSED_NAMES.search(message):
        return None
    return Finding("compiler-warning", message, (Label(place),), is_hint=True)


def library_warning(message: str, function: str, code: set[Declaration], local_arrays: set[str]) -> Finding | None:
    """A warning from inside a library function, at the calls that may have caused it. None if `code` has no call."""
    is_about_local = "local memory" in message
    calls = [
        (token.place.whole_line, {argument.text for argument in d.tokens[index : closing(d.tokens, index + 1)]})
        for d in code
        for index, token in enumerate(d.tokens)
        if token.text == function and text_at(d.tokens, index + 1) == "("
    ]
    likely = {place for place, names in calls if is_about_local and names & local_arrays}
    places = sorted(likely or {place for place, _ in calls}, key=lambda place: (place.file, place.line))
    labels = tuple(Label(place, "in this call" if len(places) == 1 else "in one of these calls") for place in places)
    help = "the pointer is to a local array; keep the data in shared or global memory" if is_about_local else ""
    return Finding("compiler-warning", message, labels, help=help, is_hint=True) if labels else None


def skipped_header(preprocessor: Preprocessor, code: set[Declaration]) -> Finding | None:
    """A hint if `code`, or a macro that it uses, depends on an `#if` whose macro a skipped header may define."""
    if not preprocessor.open_questions:
        return None
    macros = {name for declaration in code for token in declaration.tokens for name in token.hide_set}
    spans = [(d.tokens[0].file, d.tokens[0].line, d.tokens[-1].line) for d in code]
    spans += [
        (place.file, place.line, place.line) for name, place in preprocessor.definitions.items() if name in macros
    ]
    for question in preprocessor.open_questions:
        if any(question.covers(*span) for span in spans):
            labels = (
                Label(preprocessor.skipped_headers[question.header], "this is skipped"),
                Label(question.place, f"so `{question.macro}` counts as undefined"),
            )
            message = f"`{question.header}` was not found, and if it defines `{question.macro}` the result may differ"
            return Finding("missing-header", message, labels, help="give its folder with -I", is_hint=True)
    return None


def filled_by_host(outline: Outline) -> dict[str, Place]:
    """The names that host code gives to `cudaMemcpyToSymbol` and its like, each with the first such call."""
    found: dict[str, Place] = {}
    for declaration in outline.declarations:
        tokens = declaration.tokens if declaration.kind == "host" else ()
        for index, call in enumerate(tokens):
            if _FILLS_A_VARIABLE.fullmatch(call.text):
                arguments = " ".join(token.text for token in tokens[index + 1 : index + 40]).split(",")
                symbol = arguments[min(call.text == "cudaGetSymbolAddress", len(arguments) - 1)].partition(";")[0]
                for name in re.findall(r"\w+", symbol):
                    found.setdefault(name, call.place.whole_line)
    return found


def unfilled_variable(name: str, place: Place) -> Finding:
    message = f"`{name}` is all zeros, because the host code that fills it is not run"
    help = f'run the whole program, or fill it from Python: `module.variable("{name}")[:] = ...`'
    return Finding("unfilled-variable", message, (Label(place, "this is not run"),), help=help, is_hint=True)
