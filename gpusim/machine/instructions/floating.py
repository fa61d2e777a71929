"""Floating-point arithmetic. The rounding itself is in `gpusim.numerics`."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from gpusim.machine.instructions.declarations import float_unit, on_type, operation_named
from gpusim.machine.lanes import pack
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics import arithmetic, sfu
from gpusim.numerics.formats import FORMAT_OF, FORMATS, Array, bits, flush, is_nan, magnitude_bits, settle_nans
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

ROUNDINGS = "rn rz rm rp"
HALVES = "f16 f16x2 bf16 bf16x2"
FLOATS = f"{HALVES} f32 f64"


def _arithmetic(form: Form) -> Effects:
    """For floats, `mad` is an older name of `fma`."""
    operation = Operation.FMA if form.opcode == "mad" else Operation(form.opcode)
    return on_type(form, Effects(float_unit(form), operation))


def _exact(form: Form) -> Effects:
    """For instructions that never round."""
    return Effects(float_unit(form), operation_named(form.opcode), packed=form["T"].endswith("x2"))


def _approximation(form: Form) -> Effects:
    return on_type(form, Effects(ExecutionUnit.SPECIAL, Operation(form.opcode), approximate=True))


def clamp(form: Form, x: Array) -> Array:
    """`.sat` clamps to [+0, 1] and turns NaN into 0. `.relu` turns negative numbers into +0."""
    if "sat" in form:
        return np.asarray(np.where(x > 0, np.minimum(x, x.dtype.type(1)), x.dtype.type(0)))
    if "relu" in form:
        return np.where(np.signbit(x) & ~is_nan(x), x.dtype.type(0), x)
    return x


def _flushing(operation: Callable[..., Array], form: Form, operands: tuple[Array, ...]) -> Array:
    a, *others = map(flush, operands)
    result = operation(form, a, *others)
    if form.opcode not in ("mul", "fma", "mad", "div"):
        return flush(result)
    return arithmetic.flush_product(result, lambda: operation(form, a + a, others[0], *(c + c for c in others[1:])))


def with_modifiers(operation: Callable[..., Array]) -> Callable[..., Array]:
    """What every floating-point instruction shares: packed pairs, `.ftz`, `.sat` and `.relu`."""

    @wraps(operation)
    def run(form: Form, *operands: Array) -> Array:
        if packed := form["T"].endswith("x2"):
            operands = tuple(pack([operand], FORMATS[form["T"][:-2]].dtype) for operand in operands)
        flushes = "ftz" in form and form["T"] != "f64"
        result = clamp(form, _flushing(operation, form, operands) if flushes else operation(form, *operands))
        return np.ascontiguousarray(result).view(np.uint32)[..., 0] if packed else result

    return run


@instruction("add{.RND}{.ftz}{.sat}.T d, a, b", _arithmetic, RND=ROUNDINGS, T=FLOATS)
@with_modifiers
def add(form: Form, a: Array, b: Array) -> Array:
    return arithmetic.add(a, b, form.rounding)


@instruction("sub{.RND}{.ftz}{.sat}.T d, a, b", _arithmetic, RND=ROUNDINGS, T=FLOATS)
@with_modifiers
def sub(form: Form, a: Array, b: Array) -> Array:
    return arithmetic.subtract(a, b, form.rounding)


@instruction("mul{.RND}{.ftz}{.sat}.T d, a, b", _arithmetic, RND=ROUNDINGS, T=FLOATS)
@with_modifiers
def mul(form: Form, a: Array, b: Array) -> Array:
    return arithmetic.multiply(a, b, form.rounding)


@instruction("fma/mad.RND{.ftz}{.sat}.T d, a, b, c", _arithmetic, RND=ROUNDINGS, T="f32 f64")
@instruction("fma.RND{.ftz}{.sat}{.relu}.T d, a, b, c", _arithmetic, RND="rn", T=HALVES)
@with_modifiers
def fma(form: Form, a: Array, b: Array, c: Array) -> Array:
    """a * b + c, rounded once."""
    return arithmetic.fma(a, b, c, form.rounding)


@instruction("div.RND{.ftz}.T d, a, b", _arithmetic, RND=ROUNDINGS, T="f32 f64")
@with_modifiers
def div(form: Form, a: Array, b: Array) -> Array:
    return arithmetic.divide(a, b, form.rounding)


@instruction("rcp.RND{.ftz}.T d, a", _arithmetic, RND=ROUNDINGS, T="f32 f64")
@with_modifiers
def rcp(form: Form, a: Array) -> Array:
    return arithmetic.divide(np.ones((1, 1), a.dtype), a, form.rounding)


@instruction("sqrt.RND{.ftz}.T d, a", _arithmetic, RND=ROUNDINGS, T="f32 f64")
@with_modifiers
def sqrt(form: Form, a: Array) -> Array:
    return arithmetic.square_root(a, form.rounding)


@instruction("neg/abs{.ftz}.T d, a", _exact, T=FLOATS)
@with_modifiers
def change_sign(form: Form, a: Array) -> Array:
    """These count as arithmetic: a NaN comes out as it would from an `add`."""
    result = bits(a) ^ FORMAT_OF[a.dtype].sign_bit if form.opcode == "neg" else magnitude_bits(a)
    return settle_nans(result.view(a.dtype), a)


@instruction("copysign.T d, a, b", _exact, T="f32 f64")
def copysign(form: Form, a: Array, b: Array) -> Array:
    """b's magnitude with a's sign: the opposite of C's order."""
    return np.asarray((magnitude_bits(b) | bits(a) & FORMAT_OF[a.dtype].sign_bit).view(a.dtype))


@instruction("min/max{.ftz}{.NaN}.xorsign.abs.T d, a, b", _exact, T=f"f32 {HALVES}")
@with_modifiers
def extreme_magnitude(form: Form, a: Array, b: Array) -> Array:
    """The lesser or greater magnitude, with the sign that a * b would have."""
    result = _extreme(form, *(magnitude_bits(x).view(x.dtype) for x in (a, b)))
    return settle_nans((bits(result) | (bits(a) ^ bits(b)) & FORMAT_OF[a.dtype].sign_bit).view(a.dtype))


@instruction("min/max{.ftz}{.NaN}.T d, a, b", _exact, T=FLOATS)
@with_modifiers
def extreme(form: Form, a: Array, b: Array) -> Array:
    return _extreme(form, a, b)


def _extreme(form: Form, a: Array, b: Array) -> Array:
    """-0 is below +0. A NaN loses to a number, unless `.NaN` is given."""
    a_is_less = (a < b) | ((a == b) & np.signbit(a))
    result = np.where(a_is_less if form.opcode == "min" else ~a_is_less, a, b)
    if "NaN" in form:
        return settle_nans(np.where(is_nan(a), a, np.where(is_nan(b), b, result)))
    return settle_nans(np.where(is_nan(a), b, np.where(is_nan(b), a, result)), b, a)


@instruction("testp.TEST.T d:pred, a", _exact, TEST="finite infinite number notanumber normal subnormal", T="f32 f64")
def testp(form: Form, a: Array) -> Array:
    subnormal = (a != 0) & (flush(a) == 0)
    tests: dict[str, Array] = {
        "finite": np.isfinite(a),
        "infinite": np.isinf(a),
        "number": ~is_nan(a),
        "notanumber": is_nan(a),
        "normal": np.isfinite(a) & ~subnormal,  # zero counts as normal
        "subnormal": subnormal,
    }
    return tests[form["TEST"]]


@instruction("ex2/lg2/rcp/rsqrt/sqrt/sin/cos/tanh.approx{.ftz}.T d, a", _approximation, T="f32")
def approximate(form: Form, a: Array) -> Array:
    return sfu.FUNCTIONS[form.opcode](a, "ftz" in form)


@instruction("ex2/tanh.approx{.ftz}.T d, a", _approximation, T=HALVES)
@with_modifiers
def approximate_half(form: Form, a: Array) -> Array:
    return sfu.half_precision(form.opcode, a)


@instruction("rcp/rsqrt.approx.ftz.T d, a", _approximation, T="f64")
def approximate_double(form: Form, a: Array) -> Array:
    return sfu.double_precision(form.opcode, a)


@instruction("rsqrt.approx.T d, a", _approximation, T="f64")
def refined_rsqrt(form: Form, a: Array) -> Array:
    return sfu.refined_rsqrt(a)


@instruction("div.approx{.ftz}.T d, a, b", _approximation, T="f32")
@instruction("div.full{.ftz}.T d, a, b", _approximation, T="f32")
def approximate_div(form: Form, a: Array, b: Array) -> Array:
    return sfu.divide(a, b, "ftz" in form, "full" in form)
