"""Reading layouts in CuTe's notation."""

import re

from gpusim.layout.core import Layout, Swizzle, SwizzledLayout
from gpusim.layout.tuples import IntTuple, LayoutError

MAX_DEPTH = 16
MAX_CHARACTERS = 2000
_INTEGER = re.compile(r"_?(-?[0-9]{1,18})(?![0-9])")
_SWIZZLE = re.compile(r"(?:Swizzle|Sw|S)\s*<")
_ZERO_OFFSET = re.compile(r"_?0\s*o")
_EXAMPLE = "a layout is shape:stride, as in (4,8):(8,1); a swizzle may go first, as in Sw<3,3,3> o (8,64):(64,1)"


def parse_layout(text: str) -> Layout | SwizzledLayout:
    """Read "(4,8):(8,1)", "(_4,_8)" or "Sw<3,3,3> o (8,64):(64,1)".

    A swizzle alone is laid over the smallest row-major tile that shows its whole pattern.
    """
    if len(text) > MAX_CHARACTERS:
        raise LayoutError(f"a layout may have at most {MAX_CHARACTERS:,} characters, and this has {len(text):,}")
    reader = _Reader(text)
    result = reader.swizzled() if reader.match(_SWIZZLE) else reader.layout()
    if reader.peek():
        raise reader.error("the layout should end here")
    return result


class _Reader:
    """A recursive-descent parser, with a method for each rule of this grammar. `at` is the next character's index.

    swizzled = "Sw<" integer "," integer "," integer ">" ["o" ["0 o"] layout]
    layout   = shape [":" stride]
    shape    = integer | "(" shape {"," shape} ")"
    stride   = as shape, and nested like it
    """

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\s", " ", text)  # one line without tabs, so that an error's caret lines up
        self.at = 0

    def error(self, message: str) -> LayoutError:
        return LayoutError(f"{message}, at character {self.at + 1}\n  {self.text}\n  {' ' * self.at}^\n{_EXAMPLE}")

    def peek(self) -> str:
        """Skip spaces, and return the next character, or "" at the end."""
        while self.text.startswith(" ", self.at):
            self.at += 1
        return self.text[self.at : self.at + 1]

    def accept(self, character: str) -> bool:
        found = self.peek() == character
        if found:
            self.at += 1
        return found

    def expect(self, character: str, message: str = "") -> None:
        if not self.accept(character):
            raise self.error(message or f"expected `{character}`")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.peek()
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def integer(self, message: str = "expected an integer") -> int:
        if not (found := self.match(_INTEGER)):
            raise self.error(message)
        return int(found[1])

    def shape(self, depth: int = 0) -> IntTuple:
        if depth > MAX_DEPTH:
            raise self.error(f"modes may nest at most {MAX_DEPTH} deep")
        if not self.accept("("):
            start = self.at
            if (extent := self.integer("expected an integer or `(`")) < 1:
                self.at = start
                raise self.error("an extent must be at least 1")
            return extent
        modes = [self.shape(depth + 1)]
        while self.accept(","):
            modes.append(self.shape(depth + 1))
        self.expect(")", "expected `,` or `)`")
        return tuple(modes)

    def stride(self, shape: IntTuple) -> IntTuple:
        """Follows the shape's nesting, so that a mismatch is caught at its own character."""
        if not isinstance(shape, tuple):
            return self.integer(f"expected one integer, the stride of extent {shape}")
        mismatch = f"the shape has {len(shape)} modes here, and the stride must match: expected"
        strides = []
        for position, mode in enumerate(shape):
            separator = "," if position else "("
            self.expect(separator, f"{mismatch} `{separator}`")
            strides.append(self.stride(mode))
        self.expect(")", f"{mismatch} `)`")
        return tuple(strides)

    def layout(self) -> Layout:
        shape = self.shape()
        return Layout(shape, self.stride(shape) if self.accept(":") else None)

    def swizzled(self) -> SwizzledLayout:
        """`parse_layout` has already read the opening `Sw<`."""
        start, numbers = self.at, []
        for separator in ",,>":
            numbers.append(self.integer())
            self.expect(separator)
        try:
            swizzle = Swizzle(*numbers)
        except LayoutError as error:
            self.at = start
            raise self.error(str(error)) from None
        if not self.accept("o"):
            rows = 1 << swizzle.bits
            columns = 1 << (swizzle.base + abs(swizzle.shift))
            return SwizzledLayout(swizzle, Layout.row_major((rows, columns)))
        self.match(_ZERO_OFFSET)  # CuTe prints an offset between the swizzle and the layout
        return SwizzledLayout(swizzle, self.layout())
