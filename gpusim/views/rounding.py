"""One floating-point operation under the magnifier."""

import math
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from gpusim.analysis.exact import Rounding
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, SECOND, Lines, decimal, line

_DIGITS = 30


def digits(number: Fraction, most: int = _DIGITS) -> str:
    """All the decimal digits, or as many as fit and an ellipsis."""
    context = Context(prec=most)
    value = context.divide(Decimal(number.numerator), Decimal(number.denominator))
    mantissa, e, exponent = f"{value:g}".partition("e")
    return mantissa + "…" * bool(context.flags[Inexact]) + e + exponent


def error_text(rounding: Rounding) -> str:
    ulps = rounding.ulps
    return "" if ulps is None else f"{ulps:+.2g} ulp" if ulps else "exact"


def remark(rounding: Rounding) -> str:
    if rounding.first_not_finite:
        if math.isnan(rounding.result):
            return "a NaN arises here"
        if rounding.is_at_pole:
            return "an infinity arises here, from a zero"
        return f"an infinity arises here: {rounding.format.name} ends at {rounding.format.largest:.5g}"
    lost = rounding.lost_addend
    return f"the addend {digits(lost, 4)} is lost entirely" if lost else ""


def bit_fields(rounding: Rounding) -> tuple[str, str, str]:
    """The result's sign, exponent and fraction."""
    fmt = rounding.format
    raw = f"{int.from_bytes(rounding.result.tobytes(), 'little'):0{fmt.width}b}"
    return raw[0], raw[1 : 1 - fmt.precision], raw[1 - fmt.precision :]


def exact_and_rounded(rounding: Rounding) -> tuple[str, str]:
    exact, result = rounding.exact, rounding.result
    ideal = "no finite value" if exact is None else digits(exact) if rounding.is_rational else f"{float(exact):.16g}…"
    return ideal, digits(Fraction(float(result))) if math.isfinite(result) else decimal(result)


def picture(rounding: Rounding) -> Lines:
    fmt = rounding.format
    sign, exponent, fraction = bit_fields(rounding)
    if "0" not in exponent:
        meaning = "NaN" if "1" in fraction else "infinity"
    else:
        significand = ("1" in exponent) + int(fraction, 2) / 2 ** len(fraction)
        power = max(int(exponent, 2), 1) + fmt.min_exponent - 1
        meaning = f"{'−' if sign == '1' else '+'}{significand:.6g} × 2^{power}" + (
            ", subnormal" if 0 < significand < 1 else ""
        )
    names = ("sign ", "  exponent ", "  fraction ") if fmt.width < 64 else ("", " ", " ")
    fields = zip(("bits     " + names[0], *names[1:]), (BAD, SECOND, ACCENT))
    kind = "fused: one rounding" if rounding.fused else "not fused"
    ideal, stored = exact_and_rounded(rounding)
    return [
        line((f"{rounding.operation + '.' + fmt.name:<9}", DIM), rounding.formula(decimal), (f"   ({kind})", DIM)),
        line(("exact    ", DIM), ideal),
        line(("rounded  ", DIM), (stored, CHANGED), (f"  = {meaning}", DIM)),
        line(
            *(
                part
                for (name, style), text in zip(fields, (sign, exponent, fraction))
                for part in ((name, DIM), (text, style))
            )
        ),
        line(("error    ", DIM), error_text(rounding), ("  " + remark(rounding), BAD)),
    ]
