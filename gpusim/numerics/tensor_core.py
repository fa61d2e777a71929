"""How a tensor core sums products. It is not a chain of IEEE fused multiply-adds.

A block of exact products, and C, are aligned to the largest exponent among them, and truncated to a fixed number of
bits. Those fixed-point numbers are added exactly, and the sum is rounded once: to nearest for f16, toward zero for f32.
"""

import numpy as np

from gpusim.gpus import TensorCore
from gpusim.numerics.formats import F16, F32, FORMAT_OF, TF32, Array, Format, bits, magnitude_bits, settle_nans

_ZERO_EXPONENT = np.int16(-1000)
"""Added to a zero's exponent, so that a zero, or a product with one, is never the largest term."""
_SUMS_AT_ONCE = 8192
"""Keeps their products in cache."""
_WIDE = 32
"""From this many columns on, NumPy is quicker going along a tile's rows than from tile to tile."""


def multiply_accumulate(
    core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None = None, b_fmt: Format | None = None
) -> Array:
    """D = A B + C for many tiles at once.

    Shapes are a (k, m, tiles), b (k, n, tiles) and c (m, n, tiles). A and B hold `fmt`, unless B has a `b_fmt` of its
    own. D has C's type, f16 or f32. `block` products join each fused sum, whose rounded result is the next one's C.
    """
    block = block or core.block * 16 // fmt.width
    if fmt is TF32:  # The low 13 bits are ignored, not rounded.
        a, b = ((bits(x) & 0xFFFFE000).view(np.float32) for x in (a, b))
    a, b, formats = a.astype(np.float32), b.astype(np.float32), (fmt, b_fmt or fmt)
    if fmt.min_exponent < F16.min_exponent and not (_is_moderate(a) and _is_moderate(b)):
        a, b = a.astype(np.float64), b.astype(np.float64)

    m, n, tiles = c.shape
    if is_wide := n >= _WIDE:
        a, b, c = a[..., None], np.ascontiguousarray(b.swapaxes(1, 2))[:, None], c.swapaxes(1, 2)  # n comes last
    else:
        a, b = a[:, :, None], b[:, None]  # (k, m, 1, tiles) and (k, 1, n, tiles)
    d, count = c.copy(), max(_SUMS_AT_ONCE // (m * n), 1)
    for first in range(0, tiles, count):
        some = np.s_[..., first : first + count, :] if is_wide else np.s_[..., first : first + count]
        for k in range(0, len(a), block):
            d[some] = _fused_sum(core, formats, a[k : k + block][some], b[k : k + block][some], d[some])
    return d.swapaxes(1, 2) if is_wide else d


def _is_moderate(x: Array) -> bool:
    """Whether float32 holds every product of two such numbers. It always has the digits, but may lack the range."""
    magnitude = np.abs(x)
    return bool(magnitude.max() < 2.0**40 and magnitude.min(where=magnitude > 0, initial=1) > 2.0**-40)


def _exponents(x: Array, fmt: Format) -> Array:
    """e in x = s * 2**e with 1 <= |s| < 2. Subnormals keep the format's lowest exponent."""
    held_in = FORMAT_OF[x.dtype]
    field = (magnitude_bits(x) >> (held_in.precision - 1)).astype(np.int16)
    exponents = np.maximum(field + (held_in.min_exponent - 1), fmt.min_exponent)
    return np.asarray(exponents + (x == 0) * _ZERO_EXPONENT)


def _fused_sum(core: TensorCore, formats: tuple[Format, Format], a: Array, b: Array, c: Array) -> Array:
    """One block: c + the sum over k of a * b. The first axis of A and B is k, and the others broadcast to C's."""
    output = F16 if c.dtype == F16.dtype else F32
    c = c.astype(np.float32)
    products = a * b

    # Find the exponent to align to. A product's exponent is the sum of its factors': it is not normalised first.
    largest = (_exponents(a, formats[0]) + _exponents(b, formats[1])).max(axis=0)
    floor = core.floor_f16 if output is F16 else core.floor_f32  # the alignment never goes below this
    largest = np.maximum(np.maximum(largest, _exponents(c, output)), floor)

    # Truncate every term to a whole number of units, `fraction_bits` places below that exponent. There is no sticky
    # bit: what is cut off has no effect on the rounding.
    units_per_one = np.ldexp(1.0, core.fraction_bits - largest.astype(np.int32))
    # In float32 the factor could overflow, but only where every product is zero.
    factor = np.minimum(units_per_one, 2.0**127).astype(np.float32) if a.itemsize == 4 else units_per_one
    product_units = (products * factor).astype(np.int32).sum(axis=0, dtype=np.int32 if len(a) <= 16 else np.int64)
    c_units = np.trunc(c * units_per_one)
    total = (product_units + c_units) / units_per_one

    result = total.astype(np.float16) if output is F16 else _toward_zero_f32(total)
    if output is F32 and (dropped := F32.precision - 1 - core.result_bits):
        result = (bits(result) >> dropped << dropped).view(np.float32)
    result = result + result.dtype.type(0)  # -0 becomes +0
    if not (np.isfinite(a).all() and np.isfinite(b).all() and np.isfinite(c).all()):
        # Fixed point has no infinity or NaN. A sum with one in it gives what ordinary arithmetic gives.
        ordinary = products.sum(axis=0, dtype=np.float64) + c
        result = settle_nans(np.where(np.isfinite(ordinary), result, ordinary.astype(output.dtype)))
    return result


def _toward_zero_f32(x: Array) -> Array:
    """Truncation, except that overflow gives infinity."""
    nearest = x.astype(np.float32)
    too_large = (np.abs(nearest) > np.abs(x)) & (np.abs(x) < 2.0**128)
    result: Array = (bits(nearest) - too_large).view(np.float32)  # 1 less in the bits is the next float toward zero
    return result
