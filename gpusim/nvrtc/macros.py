"""Macro definitions and their expansion. As in Prosser's algorithm, each token carries a hide set."""

from __future__ import annotations

from dataclasses import dataclass

from gpusim.diagnostics import CompileError
from gpusim.nvrtc.tokens import Token, Tokens, closing, text_at, tokenize

MAX_EXPANDED_TOKENS = 500_000
_MAX_DEPTH = 100
_PLACEMARKER = Token("punctuator", "")
"""What an empty argument becomes beside `##`, so that pasting always has two operands."""


@dataclass(frozen=True)
class Macro:
    """One `#define`."""

    parameters: list[str] | None
    """None if it is used without parentheses."""
    body: Tokens
    variadic: bool = False


class Macros:
    """The macros that are defined so far.

    An expansion is placed on the line where the macro is used, as in any compiler's line table.
    """

    def __init__(self) -> None:
        self.table: dict[str, Macro] = {}
        self._produced = 0

    def define(self, tokens: Tokens) -> None:
        """`tokens` are those after `#define`."""
        if text_at(tokens, 1) != "(" or tokens[1].spaced:
            self.table[tokens[0].text] = Macro(None, tokens[1:])
            return
        end = closing(tokens, 1)
        parameters = [token.text for token in tokens[2:end] if token.kind == "name"]
        variadic = tokens[end - 1].text == "..."
        if variadic and tokens[end - 2].kind != "name":
            parameters.append("__VA_ARGS__")
        self.table[tokens[0].text] = Macro(parameters, tokens[end + 1 :], variadic)

    def expand(self, tokens: Tokens, depth: int = 0) -> list[Token]:
        """Replace every use of a macro. `depth` counts the macro arguments that `tokens` are nested in."""
        done: list[Token] = []
        pending = list(reversed(tokens))  # a stack, with the next token on top
        while pending:
            use = pending.pop()
            macro = None if use.text in use.hide_set else self.table.get(use.text)
            arguments = _take_arguments(pending) if macro and macro.parameters is not None else []
            if macro is None or arguments is None:
                done.append(use)
                continue
            result = self._substitute(macro, _bind(use, macro, arguments), use, depth)
            # Count the work as well as the output: a macro can take very long to expand to nothing.
            self._produced += len(result) + sum(map(len, arguments)) + len(use.hide_set) // 8 + 1
            if self._produced > MAX_EXPANDED_TOKENS or depth > _MAX_DEPTH:
                raise CompileError.at(use.place, "this macro expands too far or too deep", "simplify it")
            # The result goes back on the stack, because it may use further macros.
            hide_set = use.hide_set | {use.text}
            pending += [_relocated(token, use, hide_set) for token in reversed(result) if token.text]
            if result and pending:
                pending[-1] = pending[-1]._replace(spaced=use.spaced)
        return done

    def _substitute(self, macro: Macro, arguments: dict[str, Tokens], use: Token, depth: int) -> list[Token]:
        """The macro's body with its arguments put in, and with `#` and `##` applied."""
        body = _with_optional_parts(macro.body, arguments)
        result: list[Token] = []
        expanded: dict[str, Tokens] = {}
        index = 0
        while index < len(body) and len(result) <= MAX_EXPANDED_TOKENS:
            token = body[index]
            pastes = text_at(body, index - 1) == "##"
            index += 1
            if token.text == "##":
                continue
            part: Tokens = [token]
            if token.text == "#" and text_at(body, index) in arguments:
                part = [_stringized(arguments[body[index].text])]
                index += 1
            elif token.text in arguments and (pastes or text_at(body, index) == "##"):
                part = arguments[token.text] or [_PLACEMARKER]  # An operand of `##` is not expanded first.
            elif token.text in arguments:
                if token.text not in expanded and depth <= _MAX_DEPTH:
                    expanded[token.text] = self.expand(arguments[token.text], depth + 1)
                part = expanded.get(token.text, [])
            if pastes and result and result[-1].text == ",":  # GNU's `, ##__VA_ARGS__` drops a needless comma.
                result = result[:-1] if part[0] is _PLACEMARKER else [*result, *part]
            elif pastes and result:
                if len(joined := result.pop().text + part[0].text) > MAX_EXPANDED_TOKENS:
                    raise CompileError.at(use.place, "this macro pastes too long a name", "simplify it")
                result += [*(tokenize(joined.replace("/*", "/ *")) or [_PLACEMARKER]), *part[1:]]
            else:
                result += part
        return result


def _take_arguments(pending: list[Token]) -> list[Tokens] | None:
    """Remove `(a, b)` from the top of the stack. None, with the stack as it was, if that is not there."""
    if not pending or pending[-1].text != "(":
        return None
    arguments: list[list[Token]] = [[]]
    depth = 1
    for index in range(len(pending) - 2, -1, -1):
        token = pending[index]
        if token.text == "(":
            depth += 1
        elif token.text == ")":
            depth -= 1
        if depth == 0:
            del pending[index:]
            return list(arguments)
        if depth == 1 and token.text == ",":
            arguments.append([])
        else:
            arguments[-1].append(token)
    raise CompileError.at(pending[-1].place, "this macro's `(` is never closed", kind="syntax")


def _bind(use: Token, macro: Macro, arguments: list[Tokens]) -> dict[str, Tokens]:
    """The tokens of each parameter, by name. A variadic macro's last one takes all the rest, with their commas."""
    names = macro.parameters or []
    if macro.variadic and len(arguments) >= len(names) - 1:
        rest = [token for argument in arguments[len(names) - 1 :] for token in (Token("punctuator", ","), *argument)]
        arguments = [*arguments[: len(names) - 1], rest[1:]]
    if len(arguments) != len(names) and (names or any(arguments)):
        raise CompileError.at(use.place, f"the macro `{use.text}` takes {len(names)} arguments, not {len(arguments)}")
    return dict(zip(names, arguments))


def _with_optional_parts(body: Tokens, arguments: dict[str, Tokens]) -> Tokens:
    """`__VA_OPT__(...)` stands for what it holds if there are variable arguments, and otherwise for nothing."""
    for index in reversed(range(len(body))):
        if body[index].text == "__VA_OPT__" and text_at(body, index + 1) == "(":
            end = closing(body, index + 1)
            kept = body[index + 2 : end] if arguments.get("__VA_ARGS__") else ()
            body = [*body[:index], *kept, *body[end + 1 :]]
    return body


def _stringized(tokens: Tokens) -> Token:
    """The string literal that `#argument` makes."""
    text = "".join(f" {token.text}" if token.spaced else token.text for token in tokens).strip()
    return Token("string", '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"')


def _relocated(token: Token, use: Token, hide_set: frozenset[str]) -> Token:
    """A token of an expansion, moved to the line of the macro's use. An argument on that line keeps its column."""
    column = token.column if (token.file, token.line) == (use.file, use.line) else use.column
    hide_set = hide_set | token.hide_set if token.hide_set else hide_set
    return Token(token.kind, token.text, use.file, use.line, column, token.spaced, hide_set)
