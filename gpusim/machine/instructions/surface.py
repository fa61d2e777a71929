"""Surface loads and stores: an array's raw bytes, by coordinates. x counts bytes, and the other axes texels."""

from collections.abc import Iterator

import numpy as np

from gpusim.diagnostics import plural
from gpusim.machine import addressing, faults
from gpusim.machine.instructions.texture import COORDINATES, SHAPE_OF
from gpusim.machine.lanes import first_lane, lane_of, pack, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.machine.textures import Descriptor, descriptors
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

_CHOICES = {"GEOM": "1d 2d 3d a1d a2d", "VEC": "v2 v4", "T": "b8 b16 b32 b64", "MODE": "trap clamp zero"}
_LOAD = Effects(ExecutionUnit.LOAD_STORE, Operation.SURFACE, loads_from="handle", space="global")
_STORE = Effects(ExecutionUnit.LOAD_STORE, Operation.SURFACE, stores_to="handle", stored="values", space="global")
_WHERE = {"1d": (0, None, None), "2d": (0, 1, None), "3d": (0, 1, 2), "a1d": (1, None, 0), "a2d": (1, 2, 0)}
"""Which of the coordinates are x, y and z. A layer is written first, and counts as z."""


def _count(form: Form) -> int:
    return int(form.get("VEC", "v1")[1])


def _lengths(form: Form) -> dict[str, int]:
    if _count(form) * form.dtype.itemsize > 16:
        raise ValueError("a surface access has at most 16 bytes")
    return {"d": _count(form), "values": _count(form), "coordinates": COORDINATES[form["GEOM"]]}


def _locations(step: Step, verb: str, handle: Location, coordinates: list[Array]) -> Iterator[tuple[Location, Array]]:
    """For each surface, the addresses and the lanes that use them. With `.zero`, those outside use none."""
    form = step.op.form
    size = _count(form) * form.dtype.itemsize
    wanted = [
        np.zeros((1, 1), np.int64) if n is None else coordinates[n].astype(np.int64) for n in _WHERE[form["GEOM"]]
    ]
    if (wrong := step.mask & (wanted[0] % size != 0)).any():
        message = f"{verb} {plural(size, 'byte')} of a surface at x = {lane_of(wanted[0], *first_lane(wrong))}"
        raise faults.fault(step, "misaligned", wrong, message, f"x counts bytes: multiply it by {size}")
    for image, lanes in descriptors(step, handle.base, is_surface=True):
        row_bytes = image.width * image.texel_bytes
        last = ((row_bytes // size - 1) * size, image.height - 1, image.depth - 1)
        x, y, z = (at.clip(0, max(most, 0)) for at, most in zip(wanted, last))
        is_inside = (x == wanted[0]) & (y == wanted[1]) & (z == wanted[2]) & (size <= row_bytes)
        if form["MODE"] == "trap" and (wrong := lanes & ~is_inside).any():
            at = tuple(int(lane_of(axis, *first_lane(wrong))) for axis in wanted)
            message = f"{verb} a surface at {at}, but it has {(row_bytes, image.height, image.depth)}, with x in bytes"
            raise faults.fault(step, "out-of-bounds", wrong, message, "guard the access, or give a boundary mode")
        _check_shape(step, image, lanes)
        yield Location(image.address_of(x, y, z)), lanes & is_inside if form["MODE"] == "zero" else lanes


def _check_shape(step: Step, image: Descriptor, lanes: Array) -> None:
    if image.shape != SHAPE_OF[step.op.form["GEOM"]]:
        help = "use the function that matches the array's dimensions and layers"
        faults.undefined_behaviour(step, lanes, "uses a surface of another shape", help)


@instruction(
    "suld.b.GEOM{.COP}{.VEC}.T.MODE d[], [handle], coordinates[]:s32", _LOAD, _lengths, COP="ca cg cs cv", **_CHOICES
)
def suld(step: Step, handle: Location, coordinates: list[Array]) -> list[Array]:
    form = step.op.form
    result = np.zeros((1, 1, _count(form)), form.dtype)
    for at, lanes in _locations(step, "reads", handle, coordinates):
        if lanes.any():
            result = np.where(
                lanes[..., None], addressing.load(step, at, result[0, 0].nbytes, form.dtype, mask=lanes), result
            )
    return unpack(result)


@instruction(
    "sust.b.GEOM{.COP}{.VEC}.T.MODE [handle], coordinates[]:s32, values[]",
    _STORE,
    _lengths,
    COP="wb cg cs wt",
    **_CHOICES,
)
def sust(step: Step, handle: Location, coordinates: list[Array], values: list[Array]) -> None:
    packed = pack(values, step.op.form.dtype)
    for at, lanes in _locations(step, "writes", handle, coordinates):
        for access in addressing.locate(step, "store", at, packed[0, 0].nbytes, lanes) if lanes.any() else ():
            addressing.commit(step, access, packed)
