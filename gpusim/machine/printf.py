"""One conversion of C's `printf`, such as `%06.3d`. A GPU leaves these to the host's C library; this follows glibc."""

import math
from typing import NamedTuple

_FRACTION_DIGITS = 13
"""A double's 52 bits, in hexadecimal."""


class Conversion(NamedTuple):
    flags: str
    width: int
    """A negative one pads on the right."""
    precision: int | None
    letter: str

    def text(self, text: str) -> str:
        return self._padded("", text[: self.precision], may_zero_fill=False)

    def integer(self, value: int) -> str:
        digits = format(abs(value), self.letter if self.letter in "oxX" else "d")
        if self.precision is not None:
            digits = digits.lstrip("0").zfill(self.precision)
        prefix = self._sign(value < 0) if self.letter in "di" else ""
        if "#" in self.flags and self.letter == "o" and not digits.startswith("0"):
            digits = "0" + digits
        if "#" in self.flags and self.letter in "xX" and value:
            prefix = "0" + self.letter
        return self._padded(prefix, digits, may_zero_fill=self.precision is None)

    def real(self, value: float) -> str:
        prefix, size = self._sign(math.copysign(1, value) < 0), abs(value)
        if not math.isfinite(size):
            digits = str(size)
        elif self.letter in "aA":
            prefix, digits = prefix + "0x", self._hexadecimal(size)
        else:
            point = "#" if "#" in self.flags else ""
            digits = f"%{point}.{6 if self.precision is None else self.precision}{self.letter}" % size
        text = self._padded(prefix, digits, may_zero_fill=math.isfinite(size))
        return text.upper() if self.letter.isupper() else text

    def _hexadecimal(self, size: float) -> str:
        mantissa, exponent = size.hex().removeprefix("0x").split("p")
        whole, fraction = mantissa.split(".")
        fraction = fraction.rstrip("0")
        if self.precision is not None:
            kept = min(self.precision, _FRACTION_DIGITS)
            rounded = round(float.fromhex(mantissa) * 16**kept)
            digits = f"{rounded:0{kept + 1}x}"
            whole, fraction = digits[0], digits[1:].ljust(self.precision, "0")
        return f"{whole}{'.' if fraction or '#' in self.flags else ''}{fraction}p{exponent}"

    def _sign(self, is_negative: bool) -> str:
        return "-" if is_negative else next((flag for flag in "+ " if flag in self.flags), "")

    def _padded(self, prefix: str, body: str, may_zero_fill: bool) -> str:
        if "-" in self.flags or self.width < 0:
            return (prefix + body).ljust(abs(self.width))
        if "0" in self.flags and may_zero_fill:
            return prefix + body.rjust(self.width - len(prefix), "0")
        return (prefix + body).rjust(self.width)
