"""Rounding, in every mode, to every format; and the error-free steps that make it exact."""

import numpy as np

from gpusim.numerics.formats import Array, Format


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum of two float64s, and exactly what the rounding dropped (Knuth's TwoSum)."""
    total = a + b
    b_part = total - a  # as much of b as reached the total
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product of two float64s of moderate size, and exactly what the rounding dropped (Dekker)."""
    a_high, a_low = _split(a)
    b_high, b_low = _split(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _split(x: Array) -> tuple[Array, Array]:
    """Veltkamp's split: x = high + low, each of at most 26 bits, so that products of such halves are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def round_to(fmt: Format, value: Array, mode: str, excess: Array | float = 0.0, scale: Array | int = 0) -> Array:
    """Round (value + excess) * 2**scale to `fmt`.

    `value` is the float64 nearest to the exact number, and only the sign of `excess` matters.
    `mode` is PTX's: rn (nearest, ties to even), rna (ties away), rz (to zero), rm (down), rp (up).
    """
    negative, magnitude = np.signbit(value), np.abs(value)
    outward_excess = np.where(negative, -excess, excess)
    above, below = outward_excess > 0, outward_excess < 0  # where the exact magnitude lies, beside `magnitude`

    # Measure the magnitude in ulps, units in the last place of `fmt`. Just below a power of two an ulp is half as
    # large, and among the subnormals it shrinks no further.
    _, exponent = np.frexp(np.where(below, np.nextafter(magnitude, 0), magnitude))
    ulp_exponent = np.maximum(exponent + scale - 1, fmt.min_exponent) - (fmt.precision - 1)
    # Everything far below half an ulp rounds alike, so the shift is limited; otherwise it could underflow to 0.
    ulps = np.ldexp(magnitude, np.maximum(scale - ulp_exponent, -exponent - 8))
    whole = np.floor(ulps)
    fraction = ulps - whole

    if mode in ("rn", "rna"):
        tie_goes_up = mode == "rna" or whole % 2 == 1
        half_goes_up = above | (~below & tie_goes_up)  # a fraction of 0.5 is a true tie only if there is no excess
        whole = whole + ((fraction > 0.5) | ((fraction == 0.5) & half_goes_up))
        overflow = np.array(np.inf)
    else:
        away_from_zero = {"rz": np.zeros_like(negative), "rm": negative, "rp": ~negative}[mode]
        ceiling = whole + ((fraction > 0) | above)
        floor = whole - ((fraction == 0) & below)
        whole = np.where(away_from_zero, ceiling, floor)
        overflow = np.where(away_from_zero, np.inf, fmt.largest)

    rounded = np.ldexp(whole, ulp_exponent)
    rounded = np.where(rounded > fmt.largest, overflow, rounded)
    rounded = np.where(np.isfinite(magnitude), rounded, magnitude)  # infinities and NaNs pass through
    result: Array = np.copysign(rounded, value).astype(fmt.dtype)
    return result


def integer_to_float(fmt: Format, x: Array, mode: str) -> Array:
    """Convert with a single rounding."""
    if x.itemsize < 8:  # float64 holds these exactly
        wide = x.astype(np.float64)
        return wide.astype(fmt.dtype) if mode == "rn" and fmt.width >= 32 else round_to(fmt, wide, mode)
    # It cannot hold every 64-bit integer, but it holds each half of one.
    high = (x >> 32).astype(np.float64) * 2.0**32
    low = (x & 0xFFFFFFFF).astype(np.float64)
    value, excess = two_sum(high, low)
    return round_to(fmt, value, mode, excess)
