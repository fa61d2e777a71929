"""Types, conversions and operators, against Python's integers and NumPy's floats."""

import itertools
import operator

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gpusim import cuda

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]
DTYPES = [np.bool_, *INTEGERS, *FLOATS]


def wrapped(number, dtype):
    limits = np.iinfo(dtype)
    return (number - limits.min) % 2**limits.bits + limits.min


def integer_operators(a, b):
    arithmetic = (a + b, a - b, a * b, a // b, a % b, a // 8, a % 8, a // 7, a % 7, -a, abs(a), a**3, a ** (b & 7))
    return *arithmetic, a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7), min(a, b), a < b, a >= b, a == b, a > -1


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_are_pythons_and_wrap_as_in_c(apply, dtype):
    limits = np.iinfo(dtype)
    values = [n for n in (limits.min + 1, -100, -7, -1, 1, 2, 7, 100, limits.max) if n >= limits.min]
    pairs, wide = list(itertools.product(values, repeat=2)), dtype if limits.bits >= 32 else np.int32
    expected = [[wrapped(result, wide) for result in integer_operators(a, b)] for a, b in pairs]
    got = apply(integer_operators, *np.array(pairs, dtype).T, to=(wide,) * len(expected[0]))
    assert np.transpose(got).tolist() == expected


def test_division_and_powers_of_integers(apply):
    def function(n):
        return n / 4, 7 / n, n // -3, n % -3, n**-2, 2.0**n, divmod(n, 3)[1], round(n / 2), round(n / 7, 2), int(n / 2)

    inputs = [-8, -1, 1, 2, 4]
    assert np.transpose(apply(function, inputs, to=(float,) * 10)).tolist() == [list(function(n)) for n in inputs]


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_round_once_in_their_own_type(apply, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 64)).astype(dtype)
    got = apply(lambda x, y: (x + y, x - y, x * y, x / y, -abs(x), x < y, x != y, x**2), a, b, to=(float,) * 8)
    expected = (a + b, a - b, a * b, a / b, -abs(a), a < b, a != b, a * a)
    assert [x.tolist() for x in got] == [x.astype(float).tolist() for x in expected]


@pytest.mark.parametrize("source", DTYPES)
def test_every_conversion(apply, source):
    x = np.array([0, 1, 2.5, 100.75, 127] + ([] if np.dtype(source).kind == "u" else [-3])).astype(source)
    for target, got in zip(DTYPES, apply(lambda v: [cast(v) for cast in DTYPES], x, to=tuple(DTYPES))):
        keep = slice(5 if source in FLOATS and np.dtype(target).kind == "u" else None)
        assert got[keep].tolist() == x[keep].astype(target).tolist(), target


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda h, f, i, u: h * 2.0, np.float16),
        (lambda h, f, i, u: h + i, np.float16),
        (lambda h, f, i, u: h * f, np.float32),
        (lambda h, f, i, u: h + bfloat16(1), np.float32),
        (lambda h, f, i, u: max(f, 0), np.float32),
        (lambda h, f, i, u: f if i else 0.0, np.float32),
        (lambda h, f, i, u: f * (i / 3), np.float32),
        (lambda h, f, i, u: f * np.float64(2), np.float64),
        (lambda h, f, i, u: sum((h, h)), np.float16),
        (lambda h, f, i, u: i + 1, np.int32),
        (lambda h, f, i, u: i + 2**40, np.int64),
        (lambda h, f, i, u: i & 0xFFFFFFFF, np.uint32),
        (lambda h, f, i, u: u * 2654435761, np.uint32),
        (lambda h, f, i, u: u * 0, np.uint32),
        (lambda h, f, i, u: np.uint8(u) + np.uint8(1), np.int32),
        (lambda h, f, i, u: i > 0, np.bool_),
    ],
)
def test_result_types(apply, function, expected):
    inputs = [np.ones(1, dtype) for dtype in (np.float16, np.float32, np.int32, np.uint32)]
    assert apply(lambda *args: isinstance(function(*args), expected), *inputs, to=bool).all()


@pytest.mark.parametrize(("dtype", "expected"), [(np.float16, 2048), (np.float32, 2100)])
def test_a_sum_takes_the_type_of_its_terms(dtype, expected):
    @cuda.jit
    def total(x, scale, out):
        s = 0
        for value in x:
            s += value * scale
        out[0] = s

    total[1, 1](np.ones(2100, dtype), 1.0, out := np.zeros(1))
    assert out[0] == expected


def test_a_product_and_a_sum_fuse(apply):
    x = np.float32([1 + 2**-12])
    assert apply(lambda v: v * v - 1, x) == apply(lambda v: cuda.fma(v, v, -1), x) == 2**-11 + 2**-24


@pytest.mark.parametrize(("pair", "dtype"), [(cuda.half2, np.float16), (cuda.bfloat162, bfloat16)])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv, np.maximum])
def test_pairs_work_on_both_halves(apply, pair, dtype, operation):
    a, b = np.random.default_rng(0).normal(size=(2, 32)).astype(dtype)
    low, high = apply(lambda x, y: tuple(operation(pair(x, y), pair(y, 3))), a, b, to=(dtype, dtype))
    assert (low.tolist(), high.tolist()) == (operation(a, b).tolist(), operation(b, dtype(3)).tolist())


def test_bits(apply):
    x = np.uint32([0, 1, 0x3F800000, 0xC0000000])
    got = apply(
        lambda v: (cuda.popc(v), cuda.clz(v), cuda.ffs(v), cuda.brev(v), v.view(np.float32)), x, to=(float,) * 5
    )
    assert [row.tolist() for row in got] == [
        [0, 1, 7, 2],
        [32, 31, 2, 0],
        [0, 1, 24, 31],
        [0, 2**31, 0x1FC, 3],
        x.view(np.float32).tolist(),
    ]


def largest(first, second):
    best = -1
    for value in (first, second):
        if value > best:
            best = value
    return best


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda i: (-i & 0xFF000000) >> 24, 255),
        (lambda i: (-i & 0xFFFFFFFF) % 10, 4),
        (lambda i: float(np.float32(i)) + 1e-9, 2.000000001),
        (lambda i: largest(np.uint32(i), np.uint32(i << 20)), 2**21),
    ],
)
def test_results_are_those_of_c_or_of_python(apply, function, expected):
    assert apply(function, np.int32([2]), to=np.float64)[0] == expected


def trips(start, stop, step):
    count = 0
    for _ in range(start, stop, step):
        count += 1
    return count, len(range(start, stop, step))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_range_does_not_wrap_round_at_the_end_of_its_type(apply, dtype):
    top = np.iinfo(dtype).max
    ranges = [(0, top - 5, top // 4 * 3), (top - 7, top, 4), (0, top, top // 100), (-9, -top, -(top // 2)), (5, 0, 1)]
    counted, length = apply(trips, *np.array(ranges, dtype).T, to=(int, int))
    assert counted.tolist() == length.tolist() == [len(range(*bounds)) for bounds in ranges]


def test_dividing_by_zero_gives_all_ones_as_in_c(apply):
    numbers, zeros = np.int32([7, -7, 0]), np.zeros(3, np.int32)
    assert apply(lambda a, b: a // b, numbers, zeros).tolist() == [-1, -1, -1]
    assert apply(lambda a, b: a % b, numbers, zeros).tolist() == [-1, -1, -1]
