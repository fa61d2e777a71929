"""How a tensor core sums products. It is not a chain of IEEE fused multiply-adds.

A block of exact products, and C, are aligned to the largest exponent among them, and truncated to a fixed number of
bits. Those fixed-point numbers are added exactly, and the sum is rounded once: to nearest for f16, toward zero for f32.
"""

import numpy as np

from gpusim.gpus import TensorCore
from gpusim.numerics.formats import F16, F32, TF32, Array, Format, bits, settle_nans

_ZERO_EXPONENT = -1000
"""Low enough that a zero, or a product with one, is never the largest term."""
_TILES_AT_ONCE = 64
"""Keeps the (k, m, n, tiles) products in cache."""


def multiply_accumulate(core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None = None) -> Array:
    """D = A B + C for many tiles at once.

    Shapes are a (k, m, tiles), b (k, n, tiles) and c (m, n, tiles). A and B hold `fmt`; D has C's type, f16 or f32.
    `block` products join each fused sum, whose rounded result is the next one's C.
    """
    block = block or (core.block // 2 if fmt is TF32 else core.block)
    if fmt is TF32:  # The low 13 bits are ignored, not rounded.
        a, b = ((bits(x) & 0xFFFFE000).view(np.float32) for x in (a, b))
    exact = np.float32 if fmt is F16 else np.float64  # holds every product of two inputs
    a, b = a.astype(exact), b.astype(exact)
    d = c.copy()
    for first in range(0, c.shape[-1], _TILES_AT_ONCE):
        tiles = slice(first, first + _TILES_AT_ONCE)
        for k in range(0, len(a), block):
            d[..., tiles] = _fused_sum(core, fmt, a[k : k + block, :, tiles], b[k : k + block, :, tiles], d[..., tiles])
    return d


def _exponents(x: Array, fmt: Format) -> Array:
    """e in x = s * 2**e with 1 <= |s| < 2. Subnormals keep the format's lowest exponent."""
    return np.where(x == 0, _ZERO_EXPONENT, np.maximum(np.frexp(x)[1] - 1, fmt.min_exponent)).astype(np.int16)


def _fused_sum(core: TensorCore, fmt: Format, a: Array, b: Array, c: Array) -> Array:
    """One block: c + the sum over k of a * b. Shapes are as in `multiply_accumulate`."""
    output = F16 if c.dtype == F16.dtype else F32
    a = a[:, :, None]  # (k, m, 1, tiles)
    b = b[:, None]  # (k, 1, n, tiles)
    c = c.astype(np.float64)
    products = a * b  # (k, m, n, tiles)

    # Find the exponent to align to. A product's exponent is the sum of its factors': it is not normalised first.
    largest = (_exponents(a, fmt) + _exponents(b, fmt)).max(axis=0)
    floor = core.floor_f16 if output is F16 else core.floor_f32  # the alignment never goes below this
    largest = np.maximum(np.maximum(largest, _exponents(c, output)), floor)

    # Truncate every term to a whole number of units, `fraction_bits` places below that exponent. There is no sticky
    # bit: what is cut off has no effect on the rounding.
    units_per_one = np.ldexp(1.0, core.fraction_bits - largest.astype(np.int32))
    # In float32 the factor could overflow, but only where every product is zero.
    factor = np.minimum(units_per_one, 2.0**127).astype(np.float32) if fmt is F16 else units_per_one
    product_units = (products * factor).astype(np.int32).sum(axis=0, dtype=np.int32)
    c_units = np.trunc(c * units_per_one)
    total = (product_units + c_units) / units_per_one

    result = total.astype(np.float16) if output is F16 else _toward_zero_f32(total)
    result = result + result.dtype.type(0)  # -0 becomes +0
    if not (np.isfinite(a).all() and np.isfinite(b).all() and np.isfinite(c).all()):
        # Fixed point has no infinity or NaN. A sum with one in it gives what ordinary arithmetic gives.
        ordinary = products.sum(axis=0) + c
        result = settle_nans(np.where(np.isfinite(ordinary), result, ordinary.astype(output.dtype)))
    return result


def _toward_zero_f32(x: Array) -> Array:
    """Truncation, except that overflow gives infinity."""
    nearest = x.astype(np.float32)
    too_large = (np.abs(nearest) > np.abs(x)) & (np.abs(x) < 2.0**128)
    result: Array = (bits(nearest) - too_large).view(np.float32)  # 1 less in the bits is the next float toward zero
    return result
