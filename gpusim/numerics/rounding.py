"""Rounding, in every mode, to every format; and the error-free steps that make it exact."""

import numpy as np

from gpusim.numerics.formats import Array, Format


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum of two float64s, and exactly what the rounding dropped (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product of two float64s of moderate size, and exactly what the rounding dropped (Dekker)."""
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _split(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def round_to(fmt: Format, value: Array, mode: str, excess: Array | float = 0.0, scale: Array | int = 0) -> Array:
    """Round (value + excess) * 2**scale to `fmt`.

    `value` is the float64 nearest to the exact number, and only the sign of `excess` matters.
    `mode` is PTX's: rn (nearest, ties to even), rna (ties away), rz (to zero), rm (down), rp (up).
    """
    negative, size = np.signbit(value), np.abs(value)
    outward = np.where(negative, -excess, excess)
    above, below = outward > 0, outward < 0

    # Count in units of the last place. Just below a power of two, that unit is half as large.
    _, exponent = np.frexp(np.where(below, np.nextafter(size, 0), size))
    unit = np.maximum(exponent + scale - 1, fmt.min_exponent) - (fmt.precision - 1)
    units = np.ldexp(size, np.maximum(scale - unit, -exponent - 8))  # far below half a unit, any size rounds alike
    whole = np.floor(units)
    part = units - whole

    if mode in ("rn", "rna"):
        tie_goes_up = mode == "rna" or whole % 2 == 1
        whole = whole + ((part > 0.5) | ((part == 0.5) & (above | (~below & tie_goes_up))))
        overflow = np.array(np.inf)
    else:
        away = {"rz": np.zeros_like(negative), "rm": negative, "rp": ~negative}[mode]
        whole = np.where(away, whole + ((part > 0) | above), whole - ((part == 0) & below))
        overflow = np.where(away, np.inf, fmt.largest)

    rounded = np.ldexp(whole, unit)
    rounded = np.where(np.isfinite(size), np.where(rounded > fmt.largest, overflow, rounded), size)
    result: Array = np.copysign(rounded, value).astype(fmt.dtype)
    return result


def integer_to_float(fmt: Format, x: Array, mode: str) -> Array:
    if x.itemsize < 8:
        wide = x.astype(np.float64)
        return wide.astype(fmt.dtype) if mode == "rn" and fmt.width >= 32 else round_to(fmt, wide, mode)
    value, excess = two_sum((x >> 32).astype(np.float64) * 2.0**32, (x & 0xFFFFFFFF).astype(np.float64))
    return round_to(fmt, value, mode, excess)
