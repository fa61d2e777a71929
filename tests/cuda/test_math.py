"""The math library, against the host's."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpusim
from gpusim import cuda

FLOATS = (np.float32, np.float64)
UFUNCS = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
EXACT = "fabs floor ceil trunc rint isnan isinf isfinite signbit sign negative square"


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 1.5, 2, 3, 2**20, 2**60, limits.max, np.inf]
    return np.array([*sizes, *(-np.array(sizes)), np.nan], dtype)


def samples(dtype, seed=0):
    random, overflow = np.random.default_rng(seed), math.log(np.finfo(dtype).max)
    patterns = np.frombuffer(random.bytes(2048), dtype)
    ranges = [random.uniform(-size, size, 200) for size in (1, 4, 30, 1.2 * overflow)]
    near_one = 1 + random.normal(size=100) * 10 ** random.uniform(-12, 0, 100)
    borders = np.nextafter(dtype(overflow), np.array([0, np.inf], dtype))
    return np.concatenate([edges(dtype), patterns[np.isfinite(patterns)], *ranges, near_one, borders]).astype(dtype)


def pairs(dtype):
    special = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    random = np.random.default_rng(1)
    return [np.concatenate([part, random.permutation(samples(dtype))]) for part in special]


def assert_within(ulps, got, function, *inputs):
    """NaNs, infinities and the signs of zeros must be just right."""
    with np.errstate(all="ignore"):
        wide = np.asarray(function(*(x.astype(np.float64) for x in inputs)), np.float64)
        expected = wide.astype(got.dtype)
        unit = np.spacing(np.nextafter(abs(expected), 0))
        close = np.isfinite(expected) & (abs(got - (wide if ulps else expected)) <= ulps * unit.astype(np.float64))
    fine = ((close | (got == expected)) & (np.signbit(got) == np.signbit(expected))) | (np.isnan(got) & np.isnan(wide))
    assert fine.all(), [x[~fine][:4] for x in (*inputs, got, expected)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*UFUNCS.split(), "degrees", "radians"])
def test_functions_are_within_a_few_ulps(apply, name, dtype):
    x = samples(dtype)
    assert_within(4, apply(getattr(math, name), x), getattr(np, name), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT.split())
def test_exact_functions(apply, name, dtype):
    x = samples(dtype)
    assert_within(0, apply(getattr(np, name), x), getattr(np, name), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "ulps"),
    {"atan2": 3, "hypot": 2, "power": 2, "fmod": 0, "mod": 0, "copysign": 0}.items(),
)
def test_functions_of_two_numbers(apply, name, ulps, dtype):
    x, y = pairs(dtype)
    assert_within(ulps, apply(getattr(np, name), x, y), getattr(np, name), x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_remainder_and_floor_division_are_pythons(apply, dtype):
    x, y = pairs(dtype)
    x, y = x[np.isfinite(x) & (y != 0)], y[np.isfinite(x) & (y != 0)]
    assert_within(0, apply(math.remainder, x, y), np.vectorize(math.remainder), x, y)
    assert_within(1, apply(lambda a, b: a // b, x, y), np.floor_divide, x, y)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions(apply, name, dtype):
    x = samples(dtype)
    assert_within(6, apply(getattr(math, name), x), np.vectorize(getattr(math, name)), x)


def test_gamma_is_exact_on_factorials_and_close_on_halves(apply):
    n = np.arange(1, 171)
    assert apply(math.gamma, n[:23], to=float).tolist() == [math.factorial(k) for k in range(23)]
    ratios = [Fraction(math.factorial(2 * k), 4**k * math.factorial(k)) for k in n.tolist()]
    expected = [*map(float, ratios), *(float((-1) ** k / ratio) for k, ratio in enumerate(ratios, 1))]
    x = np.concatenate([0.5 + n, 0.5 - n])
    assert_within(4, apply(math.gamma, x), lambda _: np.array(expected) * math.sqrt(math.pi), x)


def test_lgamma_keeps_its_relative_accuracy_next_to_its_zeros(apply):
    step = 2.0**-50
    expected = [0, 0, -np.euler_gamma * step, (1 - np.euler_gamma) * step]
    np.testing.assert_allclose(apply(math.lgamma, [1, 2, 1 + step, 2 + step]), expected, rtol=3e-15)
    x = np.concatenate([np.random.default_rng(0).uniform(-200, 200, 300), np.linspace(0.01, 3, 99), [5e-324, 1e305]])
    np.testing.assert_allclose(apply(math.lgamma, x), np.vectorize(math.lgamma)(x), rtol=2e-15, atol=5e-15)


def test_gamma_at_its_poles_and_limits(apply):
    x, inf, nan = [0.0, -0.0, -3.0, -1e300, -np.inf, np.inf, np.nan, 1e308], np.inf, np.nan
    np.testing.assert_array_equal(apply(math.gamma, x), [inf, -inf, nan, nan, nan, inf, nan, inf])
    np.testing.assert_array_equal(apply(math.lgamma, x), [inf, inf, inf, inf, inf, inf, nan, inf])


def test_floats_next_to_multiples_of_half_pi(apply):
    """Of all float64s, the first is the nearest to one. Some hosts get its cosine wrong."""
    np.testing.assert_allclose(apply(math.cos, [6381956970095103 * 2.0**797]), -4.687165924254628e-19, rtol=5e-16)
    x = np.arange(1, 99) * (math.pi / 2)
    assert_within(2, apply(math.cos, x), np.vectorize(math.cos), x)


def test_results_that_fit_are_exact(apply):
    n = np.arange(1.0, 23.0)
    assert apply(math.log10, [float(10**k) for k in range(1, 23)]).tolist() == n.tolist()
    assert apply(math.log2, 2**n).tolist() == apply(math.cbrt, n * n * n).tolist() == n.tolist()
    assert apply(lambda k: 3.0**k, n).tolist() == [3**k for k in range(1, 23)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_taking_floats_apart(apply, dtype):
    x, y = pairs(dtype)
    exponents = np.random.default_rng(0).integers(-1200, 1200, len(x), np.int32) // (1 if dtype is np.float64 else 6)
    np.testing.assert_array_equal(apply(math.frexp, x, to=(dtype, int)), np.frexp(x))
    np.testing.assert_array_equal(apply(math.modf, x, to=(dtype, dtype)), np.modf(x))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(apply(math.ldexp, x, exponents), np.ldexp(x, exponents))
        np.testing.assert_array_equal(apply(math.nextafter, x, y), np.nextafter(x, y))
    np.testing.assert_array_equal(apply(np.minimum, x, y), np.minimum(x, y))
    np.testing.assert_array_equal(apply(max, x, y), np.fmax(x, y))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_halves_go_through_float32_and_stay_halves(apply, dtype):
    x = np.linspace(0.1, 5, 64).astype(dtype)
    np.testing.assert_array_equal(
        apply(math.log, x, to=float), np.log(x.astype(np.float32)).astype(dtype).astype(float)
    )
    np.testing.assert_array_equal(apply(math.nextafter, x, x + x).view(np.uint16), x.view(np.uint16) + 1)


def test_integers_give_weak_float64(apply):
    n, ones = np.arange(1, 9), np.ones(8, np.float16)
    np.testing.assert_array_equal(apply(math.sqrt, n, to=float), np.sqrt(n))
    np.testing.assert_array_equal(apply(lambda k, h: math.sqrt(k) * h, n, ones, to=float), np.sqrt(n).astype("f2"))


def test_float32_exp_and_sqrt_stay_short(apply):
    with gpusim.capture() as launches:
        apply(lambda x: math.exp(x) + math.sqrt(x), np.ones(1, np.float32))
    assert "f64" not in launches[0].ptx
    assert launches[0].ptx.count(".f32") <= 12


def test_numbas_names_for_fixed_types(apply):
    x = np.linspace(0.5, 2, 16)
    np.testing.assert_array_equal(apply(lambda v: cuda.fp16.hmul(v, v), x), x.astype("f2") * x.astype("f2"))
    np.testing.assert_array_equal(apply(cuda.libdevice.sqrtf, x), np.sqrt(x.astype("f4")))
    np.testing.assert_allclose(apply(cuda.libdevice.fast_expf, x), np.exp(x), rtol=1e-6)
    np.testing.assert_allclose(apply(cuda.libdevice.rsqrt, x), x**-0.5, rtol=1e-15)
