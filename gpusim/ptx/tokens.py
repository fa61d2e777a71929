"""Splitting PTX text into tokens."""

import re
from bisect import bisect_right
from typing import NamedTuple

from gpusim.diagnostics import CompileError, Place
from gpusim.ptx.ir import Immediate

_TOKEN = re.compile(
    r"""(?P<skip>     \s+ | //[^\n]* | /\*.*?\*/ | \.section\s+\.\w+\s*\{[^}]*\} )
      | (?P<line>     \.(?:loc|file)[ \t][^\n]* )
      | (?P<name>     [A-Za-z_$%][\w$]*(?:\.\w+(?:::\w+)*)* )
      | (?P<number>   \d+\.\d*(?:[eE][-+]?\d+)? | \d+[eE][-+]\d+ | \d\w* )
      | (?P<directive>\.\w+(?:::\w+)* )
      | (?P<initialiser> =[^;]* )
      | (?P<string>   "[^"\n]*" )
      | (?P<mark>     [-+,;:{}()\[\]<>@!|] )
      | (?P<stray>    . )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_LONGEST_NUMBER = 80


class PtxToken(NamedTuple):
    """One token of PTX text."""

    kind: str
    """The name of a group in `_TOKEN`, or "end"."""
    text: str
    start: int
    """Its offset in the text."""


def number(text: str) -> Immediate:
    """Raises ValueError if `text` is no PTX number."""
    if len(text) > _LONGEST_NUMBER:
        raise ValueError(text)
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        hex_digits = text[2:]  # the exact bits of an f32 or an f64
        return Immediate(int(hex_digits, 16), len(hex_digits) // 2)
    if re.fullmatch(r"\d+(\.\d*)?[eE][-+]?\d+|\d+\.\d*", text):
        return Immediate(float(text))
    digits = text.removesuffix("U")
    value = int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
    if value >= 2**64:
        raise ValueError(text)
    return Immediate(value)


class TokenStream:
    """The tokens of one file, scanned on demand. `next` is the one token of lookahead."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._matches = _TOKEN.finditer(text)
        self._end = PtxToken("end", "", len(text.rstrip()))
        self.next = self._scan()

    def _scan(self) -> PtxToken:
        for match in self._matches:
            if match.lastgroup != "skip":
                token = PtxToken(match.lastgroup or "", match.group(), match.start())
                if token.kind == "stray":
                    raise self.error(f"unexpected character {token.text!r}", token)
                return token
        return self._end

    def place(self, token: PtxToken) -> Place:
        line = bisect_right(self._line_starts, token.start)
        column = token.start - self._line_starts[line - 1] + 1
        return Place(self.file, line, column, column + max(1, len(token.text)))

    def error(self, message: str, token: PtxToken, help: str = "") -> CompileError:
        return CompileError.at(self.place(token), message, help or "check that the file is whole, valid PTX", "syntax")

    def unexpected(self, wanted: str) -> CompileError:
        found = "the end of the file" if self.next.kind == "end" else f"`{self.next.text[:40]}`"
        return self.error(f"expected {wanted}, but found {found}", self.next)

    def take(self, kind: str = "", wanted: str = "") -> PtxToken:
        """Consume the next token, which must be of `kind` if that is given. `wanted` describes it for the error."""
        if kind and self.next.kind != kind:
            raise self.unexpected(wanted or f"a {kind}")
        token, self.next = self.next, self._scan()
        return token

    def accept(self, text: str) -> bool:
        """Consume the next token only if it is `text`, and return whether it was."""
        if found := self.next.text == text:
            self.take()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")

    def immediate(self, after_minus: bool = False) -> Immediate:
        negative = after_minus or self.accept("-")
        token = self.take("number")
        try:
            found = number(token.text)
        except ValueError:
            raise self.error(f"`{token.text[:40]}` is not a number of at most 64 bits", token) from None
        if negative and found.float_bytes:
            sign_bit = 1 << (8 * found.float_bytes - 1)
            return Immediate(int(found.value) ^ sign_bit, found.float_bytes)
        return Immediate(-found.value) if negative else found

    def integer(self) -> int:
        token, found = self.next, self.immediate()
        if found.float_bytes or not isinstance(found.value, int):
            raise self.error("expected an integer", token)
        return found.value
