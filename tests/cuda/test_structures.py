"""Arrays of records and of complex numbers, recursion, and random-number states."""

import cmath

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.cuda import random

INNER = np.dtype([("flag", "?"), ("z", "c8")])
FIELDS = [("tag", "u1"), ("weight", "f8"), ("corners", "i2", (2, 2)), ("inner", INNER)]


@pytest.mark.parametrize("dtype", [np.dtype(FIELDS), np.dtype(FIELDS, align=True)], ids=["packed", "aligned"])
def test_records_are_read_written_and_copied(dtype):
    @cuda.jit
    def update(records, copies, one):
        i = cuda.threadIdx.x
        tile = cuda.shared.array(3, dtype)
        record = records[i]
        record.weight += one.weight * record["tag"]
        record.corners[1, i % 2] = -i
        records["inner"][i].z = complex(i, 0.5)
        tile[i] = record
        cuda.syncthreads()
        copies[2 - i] = tile[i]

    records, copies = np.zeros(3, dtype), np.zeros(3, dtype)
    records["tag"], records["weight"] = [1, 2, 200], 0.25
    expected = records.copy()
    expected["weight"] += 0.25 * expected["tag"]
    expected["corners"][[0, 1, 2], 1, [0, 1, 0]] = [0, -1, -2]
    expected["inner"]["z"] = np.arange(3) + 0.5j
    update[1, 3](records, copies, records.copy()[0])
    assert (records == expected).all() and (copies == expected[::-1]).all()


def test_threads_race_only_on_the_same_field():
    @cuda.jit
    def write(points, both):
        if cuda.threadIdx.x == 0:
            points[0].x = 1
        else:
            points[0].y = 2
            if both:
                points[0].x = 3

    points = np.zeros(1, [("x", "f4"), ("y", "f4")])
    write[1, 2](points, False)
    with pytest.warns(gpusim.KernelWarning, match="race"):
        write[1, 2](points, True)


def test_a_field_that_does_not_exist_is_named():
    @cuda.jit
    def read(points):
        points[0].mass = points[0].mas

    with pytest.raises(gpusim.CompileError, match="did you mean `mass`"):
        read[1, 1](np.zeros(1, [("mass", "f4")]))


Z = np.array([0.3 + 0.4j, -2 + 1e-9j, -1.5 - 3j, 4, 1e-3j])


@pytest.mark.parametrize(
    "function",
    [
        lambda z: cmath.exp(z) + cmath.log(z, 3) + cmath.log10(z),
        lambda z: cmath.sqrt(z) + np.logical_not(z - 4),
        lambda z: cmath.sin(z) + 2 * cmath.cos(z) + 3 * cmath.tan(z),
        lambda z: cmath.sinh(z) + 2 * cmath.cosh(z) + 3 * cmath.tanh(z),
        lambda z: cmath.rect(*cmath.polar(z)) + z**2.5 + z**-1 + 2j**z,
        lambda z: np.conj(z) / (1e200 + 2e200j) + np.exp(1j) * np.abs(z) * 1e-200,
    ],
)
def test_complex_functions(apply, function):
    np.testing.assert_allclose(apply(function, Z), [function(complex(z)) for z in Z], rtol=1e-13)


@pytest.mark.parametrize("name", ["acos", "asin", "atan", "acosh", "asinh", "atanh"])
def test_complex_inverses_on_both_sides_of_their_cuts(apply, name):
    parts, function = (0.0, -0.0, 1e-9, -0.3, 0.999, -2, 40), getattr(cmath, name)
    points = np.array([complex(x, y) for x in parts for y in parts])
    found, expected = apply(lambda z: function(z), points), np.array([function(z) for z in points])
    np.testing.assert_allclose(found.view(float), expected.view(float), rtol=1e-13)


def test_a_complex_number_fills_a_slice():
    @cuda.jit
    def fill(z, value):
        z[1:] = value

    fill[1, 1](z := np.zeros(3, np.complex64), 1 - 2j)
    assert z.tolist() == [0, 1 - 2j, 1 - 2j]


def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


def halved(x, times):
    if times == 0:
        return 1
    return x * 0.5 + halved(x / 2, times - 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def fibonacci_pair(n):
    if n == 0:
        return 0, 1
    a, b = fibonacci_pair(n - 1)
    return b, a + b


@pytest.mark.parametrize(
    "function", [lambda n: gcd(84, n), lambda n: halved(3.0, n), lambda n: is_even(n), lambda n: fibonacci_pair(n)[1]]
)
def test_recursion_gives_pythons_results(apply, function):
    numbers = np.arange(40, dtype=np.int32)
    assert apply(function, numbers, to=np.float64).tolist() == [function(int(n)) for n in numbers]


def quicksort(values):
    if len(values) > 1:
        smaller = 0
        for i in range(1, len(values)):
            if values[i] < values[0]:
                smaller += 1
                values[i], values[smaller] = values[smaller], values[i]
        values[0], values[smaller] = values[smaller], values[0]
        quicksort(values[:smaller])
        quicksort(values[smaller + 1 :])


def test_a_recursive_function_takes_arrays():
    rows = np.random.default_rng(0).random((5, 12), np.float32)
    expected = np.sort(rows)
    cuda.jit(lambda rows: quicksort(rows[cuda.threadIdx.x]))[1, 5](rows)
    np.testing.assert_array_equal(rows, expected)


def test_endless_recursion_is_a_fault(apply):
    with pytest.raises(gpusim.KernelError, match="deep|stack"):
        apply(lambda n: is_even(n), np.int32([-1]))


def test_each_state_is_one_jump_from_the_one_before():
    @cuda.jit
    def jump(states):
        random.xoroshiro128p_jump(states, cuda.threadIdx.x)

    states = random.create_xoroshiro128p_states(21, seed=3)
    before = states.copy_to_host()
    assert (random.create_xoroshiro128p_states(8, 3, subsequence_start=13).copy_to_host() == before[13:]).all()
    jump[1, 21](states)
    assert (states.copy_to_host()[:-1] == before[1:]).all()
    assert len(random.create_xoroshiro128p_states(0, seed=3)) == 0


def test_the_host_draws_what_a_kernel_draws():
    @cuda.jit
    def draw(states, out):
        out[0] = random.xoroshiro128p_uniform_float64(states, 1)

    states = random.create_xoroshiro128p_states(2, seed=-1)
    on_host = states.copy_to_host()
    draw[1, 1](states, out := np.zeros(1))
    assert out[0] == random.xoroshiro128p_uniform_float64(on_host, 1)


def test_a_slice_of_a_local_array_may_end_at_run_time():
    @cuda.jit
    def first(out, n):
        own = cuda.local.array(4, np.int32)
        own[:n][0] = 1
        out[0] = own[0]

    first[1, 1](out := np.zeros(1), 2)
    assert out[0] == 1
    with pytest.raises(gpusim.KernelError, match="out-of-bounds"):
        first[1, 1](out, 0)
