"""Each function runs in a kernel, with a different argument in every lane, and must agree with Python itself."""

import random
from collections import namedtuple

import numpy as np
import pytest

import gpusim
from gpusim import cuda

Point = namedtuple("Point", "x y")
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))


def collatz(n):
    steps, n = 0, abs(n) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def loop_else(n):
    for divisor in range(2, n):
        if n % divisor == 0:
            break
    else:
        return -1
    return divisor


def nested_jumps(n):
    total = 0
    for i in range(n):
        if i % 3 == 0:
            continue
        j = 0
        while True:
            j += 1
            if j > i:
                break
            if i * j == 77:
                return -total
            total += j
    return total


def swaps(n):
    a, b, c = 0, 1, 2
    for _ in range(n):
        a, b, c = b, c, (a + b) % 1000
    return a * 1000 + b


def carried_from_an_earlier_trip(n):
    total = 0
    for i in range(n):
        if i:
            total += previous  # noqa: F821
        previous = i * i  # noqa: F841
    return total


def becomes_a_float(n):
    x = 1
    for _ in range(n):
        x = x / 2 + 3
    return x


def ranges(n):
    total = sum((len(range(n, 20, 3)), n in range(3, 30, 4), n not in (1, 2)))
    for i in range(n, -n, -3 if n > 0 else 2):
        total = total * 3 % 101 + i
    for i, (j, k) in enumerate(zip(reversed(range(n)), range(5, 50, 2)), 1):
        total += i * j - k
    return total


def short_circuits(n):
    return (n and 100 // n) + (n % 3 or 7) + (-3 < n <= 10 != n) + (not n) + ((n > 2) is True)


def tuples(n):
    first, *middle, last = n, n + 1, n * 2, 4
    dx, dy = STEPS[n % 4]
    state = (0, (1, 2))
    for i in range(n):
        state = (state[1][0] + i, (state[1][1], state[0]))
    return first + middle[1] + last + 10 * dx + dy + state[0] + ((dx, dy) == (0, 1)) + max(middle)


def named_tuples(n):
    point = Point(n, y=0)
    while point.x > 0:
        point = Point(point.x - 3, point.y + 1)
    return point.y


def closures(n):
    def scaled(x, by=2):
        return x * by + offset

    total = offset = 0
    for i in range(n):
        total += scaled(i) + (lambda k: k * k)(i)
        offset = i
    return total + sum(scaled(k, by=n) for k in (1, 2, 3) if k != 2)


def adder(k):
    return lambda x: x + k


def returned_closure(n):
    return adder(n)(1) * adder(2 * n)(n)


def walrus(n):
    total = 0
    while (n := n - 4) > 0:
        total += n
    return total + n


def unrolled_with_jumps(n):
    total = 0
    for weight in (1, 2, 4, 8, 16):
        if n & weight:
            continue
        if weight > n:
            break
        total += weight
    else:
        total += 100
    return total


def mandelbrot(n):
    c, z = complex(n / 20 - 1.51, 0.31), 0j
    for i in range(20):
        z = z**2 + c
        if abs(z / (1 + 1j)) >= 2:
            return i
    return -1


FUNCTIONS = [
    *(collatz, loop_else, nested_jumps, swaps, carried_from_an_earlier_trip, becomes_a_float, ranges, short_circuits),
    *(tuples, named_tuples, closures, returned_closure, walrus, unrolled_with_jumps, mandelbrot),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_lanes_agree_with_python(apply, function):
    inputs = range(-8, 40)
    assert apply(function, np.int32(inputs), to=float).tolist() == [function(n) for n in inputs]


def random_block(rng, depth, in_loop):
    def term():
        return rng.choice([*"abcn", str(rng.randrange(1, 9))])

    def test():
        return f"({term()} + n) % {rng.randrange(2, 5)} {rng.choice(['==', '>'])} 0"

    def indented(in_loop):
        return ["    " + line for line in random_block(rng, depth - 1, in_loop)]

    lines = []
    for _ in range(rng.randrange(1, 4)):
        (x, y), kind = rng.sample("abc", 2), rng.randrange(9 if depth else 5)
        if kind < 4:
            simple = [f"{x} = ({term()} * {term()} + 1) % 97", f"{x}, {y} = {y}, {x}", f"{x} = {term()}"]
            lines.append([*simple, f"{x} += {term()} if {test()} and {test()} else 1"][kind])
        elif kind == 4:
            lines += [f"if {test()}:", "    " + rng.choice(["break", "continue"] if in_loop else [f"return {x}"])]
        elif kind < 7:
            lines += [f"if {test()}:", *indented(in_loop), f"elif {test()}:", *indented(in_loop)]
        else:
            items = rng.choice([f"range({term()} % 4)", "range(2)", "(1, 2)"])
            lines += [f"for {rng.choice([x, '_'])} in {items}:", *indented(True)]
            lines += ["else:", *indented(in_loop)] if kind == 8 else []
    return lines


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_python(apply, load, seed):
    lines = ["a, b, c = 1, n, 0", *random_block(random.Random(seed), 3, False), "return a + 100 * b + 10000 * c"]
    function = load("\n    ".join(["def f(n):", *lines])).f
    assert apply(function, np.arange(40)).tolist() == [function(n) for n in range(40)]


def test_very_long_chains(apply, load):
    arms = "".join(f"    elif n == {k}:\n        r = {k * k}\n" for k in range(1, 400))
    total, either = " + ".join(["n"] * 600), " or ".join(f"n == {7 * k}" for k in range(400))
    text = f"def f(n):\n    r = -1\n    if n == 0:\n        r = 0\n{arms}    return r + {total} + ({either})"
    function, inputs = load(text).f, [0, 5, 14, 399, 400]
    assert apply(function, inputs).tolist() == [function(n) for n in inputs]


def test_a_guard_keeps_a_load_in_bounds(apply):
    table = np.arange(4) * 10
    guarded = apply(lambda i: (table[i] if i < 4 else -1) + (i < 4 and table[i] > 10), np.arange(6))
    assert guarded.tolist() == [0, 10, 21, 31, -1, -1]


def test_a_skipped_arm_leaves_a_local_array_alone(apply):
    def bump(counts):
        counts[0] += 1
        return 0

    def function(n):
        counts = cuda.local.array(1, np.int32)
        counts[0] = 0
        return (bump(counts) if n else 0) + counts[0]

    assert apply(function, [0, 1]).tolist() == [0, 1]


def test_an_unsigned_bound_can_count_down_to_zero(apply):
    def function(n):
        total = 0
        for i in range(n, -1, -1):
            total += i
        return total

    assert apply(function, np.uint32([0, 4])).tolist() == [0, 10]


def test_a_variable_that_one_path_skips_is_undefined(apply):
    def function(n):
        if n:
            x = 1
        return x

    with pytest.warns(gpusim.KernelWarning, match="undefined-value"):
        apply(function, [0, 1])
    assert apply(function, [1, 2]).tolist() == [1, 1]
