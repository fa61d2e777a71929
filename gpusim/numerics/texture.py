"""A texture unit's arithmetic: from coordinates to texels, and linear filtering. The rules fit an H100's results.

Coordinates become fixed-point numbers with 8 fractional bits. So do the weights, even the products of two or three
fractions. The texels are aligned to the largest, summed exactly, and rounded to the texture's own precision.
"""

from enum import IntEnum

import numpy as np

from gpusim.numerics import sfu
from gpusim.numerics.formats import Array, flush

ONE = 256
"""In the fixed-point format of positions and weights."""
_FAR = 2.0**30
"""Further from the origin than any texel."""
_GUARD_BITS, _SUM_BITS = 4, 15
"""Beyond a texel's precision, how many bits the aligned texels keep, and how many the sum of two slices does."""
_NAN_BITS = {4: 0x7FFF_FFFF, 2: 0x7FFF_E000}


class AddressMode(IntEnum):
    """What lies outside a texture. As in `cudaTextureAddressMode`."""

    WRAP, CLAMP, MIRROR, BORDER = range(4)


def coordinate_bits(width: int, height: int, depth: int) -> list[int]:
    """How many fractional bits a texture's normalised coordinates keep, along x, y and z."""
    largest = max(width, height, 4 * depth)
    return [21 + (size > 2**13) + (size > 2**16) for size in (largest, largest, 4 * depth)]


def position(coordinate: Array, extent: int, mode: AddressMode, bits: int | None) -> Array:
    """In texels from the edge, as float64. `bits` is for a normalised coordinate. Subnormals and NaN count as 0."""
    x = np.nan_to_num(flush(coordinate).astype(np.float64)).clip(-_FAR, _FAR)
    if bits is None:
        return np.asarray(x)
    scale = 2.0**bits
    x = np.floor(x * scale) / scale
    return np.asarray((x % 2 if mode in (AddressMode.WRAP, AddressMode.MIRROR) else x.clip(-2, 2)) * extent)


def nearest(position: Array) -> Array:
    return np.floor(position).astype(np.int64)


def between(position: Array) -> tuple[Array, Array]:
    """The texel whose centre is just below a position, and the weight of the next one. Centres are at i + 0.5."""
    return np.divmod(np.floor(position * ONE + 0.5).astype(np.int64) - ONE // 2, ONE)


def addressed(index: Array, extent: int, mode: AddressMode) -> tuple[Array, Array]:
    """The texel that stands for an index, and whether there is one: if not, the border's colour does."""
    if mode is AddressMode.WRAP:
        index = index % extent
    elif mode is AddressMode.MIRROR:
        index = np.minimum(index % (2 * extent), 2 * extent - 1 - index % (2 * extent))
    inside = index.clip(0, extent - 1)
    return inside, (inside == index) | (mode is not AddressMode.BORDER)


def _product(a: Array, b: Array) -> Array:
    return np.asarray((a * b + ONE // 2) // ONE)


def weights(x: Array, y: Array, z: Array | None = None) -> list[Array]:
    """Of 4 or 8 texels, x fastest. One part of each split is rounded and the other is the rest, so they sum to 1."""
    result = []
    for whole in (np.asarray(ONE),) if z is None else (ONE - z, z):
        right = _product(whole, x)
        left = whole - right
        lower_left, upper_right = _product(left, ONE - y), _product(right, y)
        result += [lower_left, right - upper_right, left - lower_left, upper_right]
    return result


def _rounded(x: Array, dtype: np.dtype[np.floating]) -> Array:
    """Ties go away from zero. A float32 result is flushed if it is subnormal; a float16 one is not."""
    info = np.finfo(dtype)
    exponent = np.frexp(x)[1] if dtype == np.float32 else np.maximum(np.frexp(x)[1], info.minexp + 1)
    ulp = np.ldexp(1.0, exponent - info.nmant - 1)
    size = np.floor(abs(x) / ulp + 0.5) * ulp
    return np.asarray(np.copysign(np.where((dtype == np.float32) & (size < info.tiny), 0, size), x))


def filter_floats(texels: Array, weights: Array, is_used: Array) -> Array:
    """Each argument is (4 or 8, ...). A used texel's infinity or NaN counts even if its weight was rounded to 0."""
    dtype, info = texels.dtype, np.finfo(texels.dtype)
    values = np.where(is_used, (flush(texels) if dtype == np.float32 else texels).astype(np.float64), -0.0)
    not_finite = np.where(np.isfinite(values), 0, values).sum(axis=0)
    finite = np.where(np.isfinite(values) & (weights > 0), values, 0).reshape(-1, 4, *values.shape[1:])

    exponents = np.maximum(np.frexp(abs(finite).max(axis=1).clip(min=info.tiny))[1], info.minexp + 1)
    unit = np.ldexp(1.0, exponents - info.nmant - 1 - _GUARD_BITS)[:, None]
    slices = (np.trunc(finite / unit) * unit * weights.reshape(-1, 4, *weights.shape[1:])).sum(axis=1) / ONE
    # The slices of a volume are aligned in steps of four bits.
    unit = np.ldexp(1.0, (exponents.max(axis=0) + 6) // 4 * 4 - 3 - info.nmant - 1 - _SUM_BITS)
    total = (np.floor(slices / unit) * unit).sum(axis=0)

    total = np.where(total == 0, np.where((np.signbit(values) & (values == 0)).all(axis=0), -0.0, 0.0), total)
    result = np.where(not_finite == 0, _rounded(total, dtype), not_finite).astype(np.float32)
    return np.where(np.isnan(result), np.uint32(_NAN_BITS[dtype.itemsize]).view(np.float32), result)


def scaled(texels: Array) -> Array:
    """Integers as `cudaReadModeNormalizedFloat` gives them: from 0 or -1 to 1."""
    return np.asarray(np.maximum(texels / np.iinfo(texels.dtype).max, -1), np.float32)


def filter_integers(texels: Array, weights: Array) -> Array:
    """The sum is rounded to 16 bits, and then scaled."""
    total = (texels.astype(np.int64) * weights).sum(axis=0)
    if texels.dtype == np.int8:  # Shifts and adds stand for the factor 32767 / (127 * 256).
        return scaled((total + ((total >> 4) + (total >> 12) + 4 >> 3)).clip(min=-32767).astype(np.int16))
    widened = total * (257 if texels.dtype == np.uint8 else 1)
    return scaled(((widened + ONE // 2) // ONE).astype(f"{texels.dtype.kind}2"))


def border_texel(colour: Array, dtype: np.dtype[np.generic], is_scaled: bool) -> Array:
    """A border's colour is given as float32, and kept in the texture's own format."""
    if is_scaled:
        most = np.iinfo(dtype.name).max
        unit = 1 / (most + 1) / 2**_GUARD_BITS
        fixed = np.trunc(np.nan_to_num(colour.astype(np.float64)).clip(-(dtype.kind == "i"), 1) / unit) * unit
        return np.asarray(np.rint(fixed * most), dtype)
    if dtype == np.float16:
        nearest = colour.astype(dtype)
        return np.where(abs(nearest) > abs(colour), np.nextafter(nearest, np.float16(0)), nearest)
    return colour.view(np.uint32).astype(f"u{dtype.itemsize}").view(dtype)


def cube_face(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """The face of a cube that a direction points at, and normalised coordinates on that face."""
    scale = sfu.FUNCTIONS["rcp"](np.fmax(np.fmax(abs(x), abs(y)), abs(z)), True)
    x, y, z = (flush(along * scale).astype(np.float64) for along in (x, y, z))
    axis = np.where((abs(z) < abs(x)) | (abs(z) < abs(y)), np.where(abs(y) < abs(x), 0, 1), 2)
    face = 2 * axis + (np.choose(axis, [x, y, z]) < 0)
    s, t = np.choose(face, [-z, z, x, x, x, -x]), np.choose(face, [-y, -y, z, -z, -y, -y])
    s, t = ((np.floor(np.nan_to_num(across) * _FAR) / _FAR + 1) / 2 for across in (s, t))
    return face, s, t
