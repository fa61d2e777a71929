"""128-bit integers in C++, against Python's."""

import random

import numpy as np
import pytest

import gpusim
from tests.helpers import kinds, ptx_kernel

SOURCE = """
__global__ void arithmetic(const unsigned __int128* x, unsigned __int128* out) {
    unsigned __int128 a = x[threadIdx.x], b = x[threadIdx.x + 32] >> 3 * threadIdx.x;
    out += 4 * threadIdx.x;
    out[0] = a * b, out[1] = a / b, out[2] = a % b, out[3] = a - b;
}

__global__ void count(unsigned __int128* total, unsigned __int128 step) {
    unsigned __int128 seen = 0, expected;
    do {
        expected = seen;
        seen = atomicCAS(total, expected, expected + step);
    } while (seen != expected);
}
"""


def wide(*numbers):
    return np.array([(number % 2**64, number >> 64 & 2**64 - 1) for number in numbers], np.uint64)


def test_arithmetic(load):
    r = random.Random(0)
    numbers, out = [r.getrandbits(128) for _ in range(64)], np.zeros((128, 2), np.uint64)
    load(SOURCE)["arithmetic"][1, 32](wide(*numbers), out)
    pairs = [(numbers[t], numbers[t + 32] >> 3 * t) for t in range(32)]
    assert (out == wide(*(x for a, b in pairs for x in (a * b, a // b, a % b, a - b)))).all()


def test_threads_take_turns_at_a_compare_and_swap(load):
    total, step = wide(0), 2**64 - 1
    load(SOURCE)["count"][2, 8](total, wide(step).view("u8, u8")[0, 0])
    assert (total == wide(16 * step)).all()


def test_a_vector_register_is_its_components(tmp_path):
    body = ".reg .v2 .u32 v; mov.u32 v.x, 3; mov.u32 v.g, 4; st.global.v2.u32 [%at], v;"
    launch = ptx_kernel(tmp_path, body)[1, 1].bind(np.zeros(2, np.int32))
    assert (kinds(launch), *next(iter(launch.run().values()))) == ([], 3, 4)


@pytest.mark.parametrize(
    "body",
    [
        "vadd.u32.u32.u32 %r1, %r1.b4, %r1;",
        "vadd4.u32.u32.u32 %r1, %r1.h10, %r1, %r1;",
        "vsub.u32.u32.u32 %r1, -%r1, %r1;",
        "add.u32 %r1, %r1.b0, %r1;",
        "add.u32 %r1, -%r1, %r1;",
        "mov.b128 %rd1, %rd2;",
        "mov.b128 %rd1, {%rd1, %rd2};",
        ".reg .b128 q; add.u64 %rd1, q, 1;",
        ".reg .v2 .u32 v; mov.u32 v.z, 1;",
    ],
)
def test_an_operand_that_an_instruction_cannot_have_is_refused(tmp_path, body):
    with pytest.raises(gpusim.CompileError):
        ptx_kernel(tmp_path, body)[1, 1](np.zeros(1, np.int32))
