"""Comparison and selection."""

import numpy as np

from gpusim.machine.instructions.bitwise import BITS, LOGIC
from gpusim.machine.instructions.declarations import INTEGER
from gpusim.machine.instructions.floating import FLOATS
from gpusim.machine.instructions.integer import INTEGERS
from gpusim.machine.lanes import pack, unpack
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import FORMAT_OF, FORMATS, UNSIGNED, Array, flush, is_nan
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

ORDERED = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNSIGNED_NAMES = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_COMPARISONS = " ".join([*ORDERED, *_UNSIGNED_NAMES, *(f"{name}u" for name in ORDERED), "num", "nan"])
_TYPES = f"{BITS} {INTEGERS} {FLOATS}"


def _comparison(form: Form) -> Effects:
    unit = ExecutionUnit.DOUBLE if form["T"] == "f64" else ExecutionUnit.INTEGER
    return Effects(unit, packed=form["T"].endswith("x2"))


def _compare(form: Form, a: Array, b: Array) -> Array:
    """A comparison with a NaN is false, even `ne`; those that end in `u`, for unordered, are true instead."""
    name = _UNSIGNED_NAMES.get(form["CMP"], form["CMP"])
    if form["T"].endswith("x2"):
        a, b = (pack([x], FORMATS[form["T"][:-2]].dtype) for x in (a, b))
    if a.dtype not in FORMAT_OF:
        return np.asarray(ORDERED.get(name[:2], np.equal)(a, b))
    if "ftz" in form:
        a, b = flush(a), flush(b)
    if name in ORDERED and name != "ne":
        return np.asarray(ORDERED[name](a, b))
    unordered = is_nan(a) | is_nan(b)
    if name in ("num", "nan"):
        return unordered if name == "nan" else ~unordered
    return np.where(unordered, name != "ne", ORDERED[name[:2]](a, b))


@instruction(
    "setp.CMP{.BOOL}{.ftz}.T d|p:pred, a, b, c?:pred", _comparison, CMP=_COMPARISONS, BOOL="and or xor", T=_TYPES
)
def setp(form: Form, a: Array, b: Array, c: Array | None = None) -> list[Array]:
    """The second result is the opposite comparison; for a packed pair, it is that of the upper halves."""
    holds = _compare(form, a, b)
    results = unpack(holds) if holds.ndim == 3 else [holds, ~holds]
    return [LOGIC[form["BOOL"]](result, c) for result in results] if c is not None and "BOOL" in form else results


@instruction(
    "set.CMP{.BOOL}{.ftz}.D.T d:D, a, b, c?:pred",
    _comparison,
    CMP=_COMPARISONS,
    BOOL="and or xor",
    D="u16 s16 u32 s32 f16 f16x2 bf16 bf16x2 f32",
    T=_TYPES,
)
def set_(form: Form, a: Array, b: Array, c: Array | None = None) -> Array:
    """True is 1.0 in a float, and all ones in an integer."""
    holds = np.stack(np.broadcast_arrays(*setp(form, a, b, c)), axis=-1)[..., : 2 if form["T"].endswith("x2") else 1]
    if fmt := FORMATS.get(form["D"].removesuffix("x2")):
        items = holds.astype(fmt.dtype)
    else:
        items = -holds.astype(UNSIGNED[int(form["D"][1:]) // 8 // holds.shape[-1]])
    return items.view(UNSIGNED[items.itemsize * items.shape[-1]])[..., 0]


@instruction("selp.T d, a, b, c:pred", Effects(ExecutionUnit.INTEGER, Operation.SELECT), T=f"{BITS} {INTEGERS} f32 f64")
def selp(form: Form, a: Array, b: Array, c: Array) -> Array:
    return np.where(c, a, b)


@instruction("slct{.ftz}.T.C d, a, b, c:C", INTEGER, T=f"{BITS} {INTEGERS} f32 f64", C="s32 f32")
def slct(form: Form, a: Array, b: Array, c: Array) -> Array:
    return np.where((flush(c) if "ftz" in form and form["C"] == "f32" else c) >= 0, a, b)
