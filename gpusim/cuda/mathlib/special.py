"""The error function and the gamma function.

Each needs different methods for different ranges of x. `conditional` branches between them, so that a thread pays for
only one.
"""

import math
from fractions import Fraction
from functools import cache
from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.joins import conditional
from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.jit import DeviceFunction
from gpusim.cuda.mathlib.constants import EXACT_LN2, EXACT_PI, EXACT_SQRT_PI, PI, bernoulli, exact_exp, exact_log, zeta
from gpusim.cuda.mathlib.exponentials import exp, extended_log, log, log1p
from gpusim.cuda.mathlib.extended import Extended, exact_product
from gpusim.cuda.mathlib.floats import Real, copysign, polynomial, round_to_integer
from gpusim.cuda.mathlib.trigonometry import sin

_STIRLING_FROM = 10.0
_REFLECT_BELOW = -20.0
_ENORMOUS = 2.0**900
"""Extended products overflow not far beyond this."""


def _erf_near_zero(x: Real) -> Real:
    """By its Taylor series, for |x| below 1/2."""
    series = [float(2 * (-1) ** n / (EXACT_SQRT_PI * math.factorial(n) * (2 * n + 1))) for n in range(13)]
    return x + x * polynomial(x * x, [float(2 / EXACT_SQRT_PI - 1), *series[1:]])


@cache
def _gaussian_weights() -> list[float]:
    """e**(-t*t) / pi at t = 0, 1/2, 1, and so on."""
    step = exact_exp(Fraction(-1, 4)).limit_denominator(2**64)
    return [float(step ** (n * n) / EXACT_PI) for n in range(14)]


def _erfc_tail(x: Real) -> Real:
    """erfc(|x|), for |x| from 1/2 on.

    It is x e**(-x*x) / pi times the integral of e**(-t*t) / (t*t + x*x) over all t. The trapezoid rule with step 1/2
    gives that to 17 digits, once the part that is due to the integrand's poles is taken off.
    """
    size = min_or_max("min", abs(x), 30.0)
    square = exact_product(size, size)
    weights = _gaussian_weights()
    terms = [weight / (square.high + n * n / 4) for n, weight in enumerate(weights) if n]
    integral = sum(reversed(terms[:-1]), terms[-1]) * size + 0.5 * weights[0] / size
    poles = select(size < 2 * PI, 2 / (exp(4 * PI * size) - 1), 0.0)
    return exp(-square.high, -square.low) * integral - poles


def erf(x: Real) -> Real:
    return conditional(abs(x) >= 0.5, lambda: copysign(1 - _erfc_tail(x), x), lambda: _erf_near_zero(x))


def erfc(x: Real) -> Real:
    def far() -> Real:
        tail = _erfc_tail(x)
        return select(x > 0, tail, 2 - tail)

    return conditional(abs(x) >= 0.5, far, lambda: 1 - _erf_near_zero(x))


@DeviceFunction
def _shift_up(x: Real) -> Any:
    """(z, p) with gamma(x) = gamma(z) / p, and z large enough for Stirling's series."""
    z, product = Extended(x), Extended(1.0)
    while z.high < _STIRLING_FROM:  # gamma(z) = gamma(z + 1) / z
        z, product = z + Extended(1.0), product * z
    return z, product


def _log_abs(x: Extended) -> Extended:
    return extended_log(abs(x.high)) + Extended(x.low / x.high)


def _stirling(z: Extended) -> Extended:
    """log gamma(z) by Stirling's series, for z from `_STIRLING_FROM` on."""
    series = [float(bernoulli(n) / (n * (n - 1))) for n in range(2, 22, 2)]
    half_log_two_pi = Extended.of(EXACT_LN2 + exact_log(EXACT_PI / 2) / 2)
    correction = Extended(polynomial(1 / (z.high * z.high), series) / z.high)
    return (z - Extended(0.5)) * _log_abs(z) - z + half_log_two_pi + correction


def _log_gamma(x: Real) -> tuple[Extended, Real]:
    """log |gamma(x)|, and a number with gamma's sign.

    For a very negative x it uses the reflection formula, gamma(x) gamma(-x) = -pi / (x sin(pi x)).
    """
    reflected = x < _REFLECT_BELOW
    z, product = current_builder().call(_shift_up, select(reflected, -x, x))

    def reflection() -> Extended:
        nearest = round_to_integer("rni", x)
        sine = Extended(sin(PI * (x - nearest)))
        is_odd = round_to_integer("rni", 0.5 * nearest) != 0.5 * nearest
        sine = sine.negated_if(is_odd)
        return sine * Extended(-x) * Extended.of(1 / EXACT_PI)

    divisor = conditional(reflected, reflection, lambda: product)
    return _stirling(z).negated_if(reflected) - _log_abs(divisor), divisor.high


def _is_pole(x: Real) -> Any:
    return (x <= 0) & (round_to_integer("rzi", x) == x)


def gamma(x: Real) -> Real:
    logarithm, sign = _log_gamma(x)
    result = select(x > _ENORMOUS, math.inf, copysign(exp(logarithm.high, logarithm.low), sign))
    return select(_is_pole(x), select(x == 0, copysign(math.inf, x), math.nan), result)


@cache
def _series_about_two() -> list[float]:
    """The Taylor coefficients of lgamma(2 + t) / t."""
    return [float((-1) ** n * (zeta(n) - 1) / n) for n in range(1, 15)]


def lgamma(x: Real) -> Real:
    """Next to its zeros at 1 and 2, only a Taylor series keeps the relative error small."""
    nearest = select(x < 1.5, 1.0, 2.0)
    offset = x - nearest

    def near_zeros() -> Real:
        return offset * polynomial(offset, _series_about_two()) - select(x < 1.5, log1p(offset), 0.0)

    result = conditional(abs(offset) < 0.125, near_zeros, lambda: _log_gamma(x)[0].high)
    return select(_is_pole(x), math.inf, select(x > _ENORMOUS, x * (log(x) - 1), result))
