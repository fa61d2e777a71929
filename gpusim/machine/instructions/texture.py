"""Texture fetches. The arithmetic is in `numerics/texture.py`."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.lanes import ALL, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.machine.textures import Descriptor, Shape, descriptors
from gpusim.numerics import texture
from gpusim.numerics.formats import Array
from gpusim.numerics.texture import ONE, AddressMode
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

SHAPE_OF = {"1d": Shape.PLANES, "2d": Shape.PLANES, "a2d": Shape.PLANES, "a1d": Shape.LINES, "3d": Shape.VOLUME}
SHAPE_OF |= {"cube": Shape.CUBES, "acube": Shape.CUBES}
COORDINATES = {"1d": 1, "2d": 2, "a1d": 2, "3d": 4, "a2d": 4, "cube": 4, "acube": 4}
"""How many are written. Three are padded to four."""
_AXES = {"1d": 1, "a1d": 1, "2d": 2, "a2d": 2, "3d": 3, "cube": 3, "acube": 3}
_RIGHT_CALLS = {
    Shape.LINEAR: "linear memory is read by `tex1Dfetch`",
    Shape.PLANES: "this one is read by `tex1D`, `tex2D` or `tex2DLayered`",
    Shape.LINES: "this one is read by `tex1DLayered`",
    Shape.VOLUME: "this one is read by `tex3D`",
    Shape.CUBES: "this one is read by `texCubemap` or `texCubemapLayered`",
}
_FETCH = Effects(ExecutionUnit.LOAD_STORE, Operation.TEXTURE, loads_from="handle", space="global")
_SAMPLE = replace(_FETCH, approximate=True)
_CHOICES = {"GEOM": " ".join(SHAPE_OF), "T": "u32 s32 f32"}
_GATHER_ORDER = (2, 3, 1, 0)
"""Anticlockwise, from the texel at (x, y + 1)."""
_ZERO = np.zeros((1, 1), np.int64)


def _lengths(form: Form) -> dict[str, int]:
    return {"d": 4, "coordinates": COORDINATES[form["GEOM"]]}


def _read(step: Step, image: Descriptor, index: list[Array], is_inside: Array, lanes: Array) -> Array:
    """(blocks, threads, channels): one texel for each lane, or else the border's colour."""
    x, y, z = index
    at = Location(image.address_of(x * image.texel_bytes, y, z))
    border = texture.border_texel(np.frombuffer(image.border, np.float32), image.dtype, image.has_scaled_reads)
    if not (reading := lanes & is_inside).any():
        return border[None, None, : image.channels]
    texels = addressing.load(step, at, image.texel_bytes, image.dtype, mask=reading)
    return np.where(is_inside[..., None], texels, border[: image.channels])


def _as_words(image: Descriptor, texels: Array) -> Array:
    """Unfiltered texels, as the 32 bits that go to a register."""
    if image.has_scaled_reads:
        return texture.scaled(texels).view(np.uint32)
    return texels.astype(f"{texels.dtype.kind}4").view(np.uint32)


def _texel_at(step: Step, image: Descriptor, indices: list[Array], layer: Array, lanes: Array) -> Array:
    """`indices` may be outside the texture. Each axis has its own address mode for that."""
    index, is_inside = [_ZERO, _ZERO, layer], ALL
    for axis, wanted in enumerate(indices):
        index[axis], fits = texture.addressed(wanted, image.extents[axis], image.mode(axis))
        is_inside = is_inside & fits
    return _read(step, image, index, is_inside, lanes)


def _sample(step: Step, image: Descriptor, positions: list[Array], layer: Array, lanes: Array) -> Array:
    """The nearest texel to each position, or with a linear filter the weighted sum of those around it."""
    if not image.is_filtered:
        return _as_words(image, _texel_at(step, image, [*map(texture.nearest, positions)], layer, lanes))
    clamped = (
        x.clip(0.5, image.extents[axis] - 0.5) if image.mode(axis) is AddressMode.CLAMP else x
        for axis, x in enumerate(positions)
    )
    below, fractions = zip(*map(texture.between, clamped))
    texels, is_used = [], []
    for corner in _corners(len(positions)):
        used = ALL
        for offset, fraction in zip(corner, fractions):
            used = used & (fraction > 0) if offset else used
        texels.append(_texel_at(step, image, [i + offset for i, offset in zip(below, corner)], layer, lanes & used))
        is_used.append(used[..., None])
    weights = [weight[..., None] for weight in texture.weights(*fractions)]
    stacked = np.broadcast_arrays(*texels, *weights, *is_used)
    values, weighting, using = (np.stack(stacked[n * len(texels) :][: len(texels)]) for n in range(3))
    if image.has_scaled_reads:
        return texture.filter_integers(values, weighting).view(np.uint32)
    return texture.filter_floats(values, weighting, using).view(np.uint32)


def _through_filter(image: Descriptor, texels: Array) -> Array:
    """Gathered texels, each filtered alone. That flushes subnormals, and rounds scaled integers to 16 bits."""
    weights = np.array([ONE, 0, 0, 0]).reshape(4, 1, 1, 1)
    if image.has_scaled_reads:
        return texture.filter_integers(texels[None], weights).view(np.uint32)
    if image.dtype.kind == "f":
        return texture.filter_floats(texels[None], weights, weights > 0).view(np.uint32)
    return _as_words(image, texels)


def _corners(axes: int) -> list[tuple[int, ...]]:
    """Of a square or a cube, x fastest."""
    return [corner[::-1] for corner in itertools.product((0, 1), repeat=axes)]


def _place(image: Descriptor, geometry: str, coordinates: list[Array]) -> tuple[Descriptor, list[Array], Array]:
    """A fetch's position in texels along two or three axes, and its layer. A 1D array is a plane at y = 0."""
    layer, axes = _ZERO, [*coordinates]
    if geometry.startswith("a"):
        layer = axes.pop(0).view(np.uint32).astype(np.int64)
    axes = [*axes[: _AXES[geometry]], np.zeros((1, 1), np.float32)][: max(_AXES[geometry], 2)]
    if image.shape == Shape.CUBES:
        face, *axes = texture.cube_face(*axes)
        layer = 6 * np.minimum(layer, image.depth // 6 - 1) + face
        image = replace(image, has_normalised_coordinates=True)
    depth = image.depth if image.shape == Shape.VOLUME else 1
    bits = texture.coordinate_bits(image.width, image.height, depth)
    positions = [
        texture.position(
            x, image.extents[axis], image.mode(axis), bits[axis] if image.has_normalised_coordinates else None
        )
        for axis, x in enumerate(axes)
    ]
    if image.shape == Shape.LINES:
        positions[1] = np.full((1, 1), 0.5)
    return image, positions, np.minimum(layer, image.depth - 1)


def _fits(step: Step, image: Descriptor, shape: Shape, lanes: Array) -> bool:
    """Whether the instruction is the right one for the texture's shape. If it is not, an H100 gives zeros."""
    gives_floats, wants_floats = image.has_scaled_reads or image.dtype.kind == "f", step.op.form["T"] == "f32"
    if wants_floats != gives_floats:
        kinds = ("integers", "floats")
        message = f"fetches {kinds[wants_floats]} from a texture that gives {kinds[gives_floats]}"
        help = "fetch the texels' own type; halves, and integers with `cudaReadModeNormalizedFloat`, come as `float`"
        faults.undefined_behaviour(step, lanes, message, help, "the bits are passed on unconverted")
    if image.shape != shape:
        message = "fetches from a texture of another shape"
        faults.undefined_behaviour(step, lanes, message, _RIGHT_CALLS[Shape(image.shape)], "the result is 0")
    return image.shape == shape and image.width * image.height > 0


def _merged(step: Step, results: list[tuple[Array, Array]]) -> list[Array]:
    """Four registers, from each group of lanes' words. Channels that a texture lacks are 0."""
    merged = np.zeros((1, 1, 4), np.uint32)
    for lanes, words in results:
        padded = np.pad(words, ((0, 0), (0, 0), (0, 4 - words.shape[2])))
        merged = padded if len(results) == 1 and lanes is step.mask else np.where(lanes[..., None], padded, merged)
    return unpack(merged.view(step.op.form.dtype))


def _channel(image: Descriptor, number: int) -> slice:
    size = image.dtype.itemsize
    return slice(number * size, (number + 1) * size)


@instruction("tex.GEOM.v4.T.s32 d[], [handle], coordinates[]:s32", _FETCH, _lengths, GEOM="1d", T=_CHOICES["T"])
def fetch_by_index(step: Step, handle: Location, coordinates: list[Array]) -> list[Array]:
    """`tex1Dfetch`: no filter, and no address mode. Outside the texture it gives 0."""
    results, index = [], coordinates[0].astype(np.int64)
    for image, lanes in descriptors(step, handle.base, is_surface=False):
        if _fits(step, image, Shape.LINEAR, lanes):
            is_inside = (index >= 0) & (index < image.width)
            texels = _read(step, replace(image, border=bytes(16)), [index, _ZERO, _ZERO], is_inside, lanes)
            results.append((lanes, _as_words(image, texels)))
            step.result_bytes = [_channel(image, number) for number in range(4)]
    return _merged(step, results)


@instruction("tex{.base}.GEOM.v4.T.f32 d[], [handle], coordinates[]:f32", _SAMPLE, _lengths, **_CHOICES)
@instruction("tex.level.GEOM.v4.T.f32 d[], [handle], coordinates[]:f32, lod:f32", _SAMPLE, _lengths, **_CHOICES)
def tex(step: Step, handle: Location, coordinates: list[Array], lod: Array | None = None) -> list[Array]:
    """The nearest texel, or a weighted sum of those around. Without mipmaps, the level of detail changes nothing."""
    results, geometry = [], step.op.form["GEOM"]
    for image, lanes in descriptors(step, handle.base, is_surface=False):
        if _fits(step, image, SHAPE_OF[geometry], lanes):
            results.append((lanes, _sample(step, *_place(image, geometry, coordinates), lanes)))
            step.result_bytes = [_channel(image, number) for number in range(4)]
    return _merged(step, results)


@instruction(
    "tld4.COMP.GEOM.v4.T.f32 d[], [handle], coordinates[]:f32",
    _FETCH,
    _lengths,
    COMP="r g b a",
    GEOM="2d a2d",
    T=_CHOICES["T"],
)
def tld4(step: Step, handle: Location, coordinates: list[Array]) -> list[Array]:
    """`tex2Dgather`: one channel of each of the four texels that a filter would use."""
    results, channel = [], "rgba".index(step.op.form["COMP"])
    for image, lanes in descriptors(step, handle.base, is_surface=False):
        if _fits(step, image, Shape.PLANES, lanes) and channel < image.channels:
            _, positions, layer = _place(image, step.op.form["GEOM"], coordinates)
            x, y = (texture.between(position)[0] for position in positions)
            corners = [_texel_at(step, image, [x + i, y + j], layer, lanes)[..., channel] for i, j in _corners(2)]
            gathered = np.stack(np.broadcast_arrays(*(corners[n] for n in _GATHER_ORDER)), axis=2)
            results.append((lanes, _through_filter(image, gathered)))
            step.result_bytes = [_channel(image, channel)] * 4
    return _merged(step, results)
