"""`mma.sync` on 4-bit integers. The other MMAs' fragments are tables of whole bytes, so these are laid out here."""

import numpy as np

from gpusim.machine.lanes import Geometry, pack, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import SIGNED, UNSIGNED, Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Wait

_TILES = {"m8n8k32": (1, 1), "m16n8k32": (2, 1), "m16n8k64": (2, 2)}
"""A register of A or B holds an 8 x 32 tile. This is how many tiles A has, down and across."""


def _lengths(form: Form) -> dict[str, int]:
    down, across = _TILES[form["SHAPE"]]
    return {"a": down * across, "b": across, "c": 2 * down, "d": 2 * down}


def _tile(geometry: Geometry, register: Array, type: str) -> Array:
    """(blocks, warps, 8, 32). Four neighbouring lanes hold a row, eight elements each, lowest bits first."""
    nibbles = (pack([register], UNSIGNED[4]) >> np.arange(0, 32, 4) & 15).astype(np.int64)
    values = (nibbles ^ 8) - 8 if type == "s4" else nibbles
    return geometry.by_warp(values).reshape(len(values), geometry.warps, 8, 32)


@instruction(
    "mma.sync.aligned.SHAPE.row.col{.satfinite}.s32.A.B.s32 d[]:b32, a[]:b32, b[]:b32, c[]:b32",
    Effects(ExecutionUnit.TENSOR, waits_for=Wait.WHOLE_WARP),
    _lengths,
    SHAPE=" ".join(_TILES),
    A="s4 u4",
    B="s4 u4",
)
def nibble_mma(step: Step, a: list[Array], b: list[Array], c: list[Array]) -> list[Array]:
    """D = A B + C, once for each warp. Each lane holds two neighbouring elements of each 8 x 8 tile of C and D."""
    form, geometry = step.op.form, step.batch.geometry
    down, across = _TILES[form["SHAPE"]]
    d = []
    for row in range(down):
        exact = pack(c[2 * row : 2 * row + 2], SIGNED[4]).astype(np.int64)
        for k in range(across):
            product = _tile(geometry, a[row + down * k], form["A"]) @ _tile(geometry, b[k], form["B"]).swapaxes(2, 3)
            exact = exact + product.reshape(len(product), geometry.width, 2)
        d += unpack((np.clip(exact, -(2**31), 2**31 - 1) if "satfinite" in form else exact).astype(np.int32))
    return d
