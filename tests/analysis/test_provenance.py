from fractions import Fraction

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from tests.helpers import port_launch


@pytest.mark.parametrize(
    "name", ["hgemv_k32_f16", "hgemv_k128_f16x4", "hgemv_f16x8_cute", "hgemv_tensor_core_cute", "sgemv"]
)
def test_the_roundings_add_up_to_the_whole_error(name):
    launch = port_launch(name, m=8, k=256)
    a, x, y = launch.run().values()
    found = gpusim.why(launch, "y[3]")
    exact = sum(Fraction(float(u)) * Fraction(float(v)) for u, v in zip(a[3], x))
    assert found.value == y[3]
    assert sum(map(Fraction, found.errors)) == Fraction(float(y[3])) - exact
    assert set(found.inputs) == {f"a[3, {k}]" for k in range(256)} | {f"x[{k}]" for k in range(256)}
    assert str(found).count("largest error") == 2
    assert len(str(found).split("\n")) < 70


@pytest.mark.parametrize(
    ("name", "settings"),
    [("sgemm_tiled", {}), ("sgemm_hierarchical", {}), ("tile_gemm", {"block": (32, 32, 16), "threads": 64})],
)
def test_inputs_are_followed_through_shared_memory(name, settings):
    found = gpusim.why(port_launch(name, m=40, n=40, k=32, **settings), "c[35, 6]")
    assert set(found.inputs) == {f"a[35, {k}]" for k in range(32)} | {f"b[{k}, 6]" for k in range(32)}


@cuda.jit
def running_sum(x, out):
    s = x[0]
    for i in range(1, len(x)):
        s += x[i]
    out[0] = s


def test_a_lost_addend_is_pointed_out_and_a_long_chain_folds():
    found = gpusim.why(running_sum[1, 1].bind(np.ones(3000, np.float16), np.zeros(1, np.float16)), "out[0]")
    assert (found.value, found.lost_addends) == (2048, 952)
    assert "2048 + 1 = 2048" in " ".join(str(found).split())
    assert "more steps, folded" in str(found)


def test_the_first_infinity_is_pointed_out():
    x = np.array([60000, 10000, -np.inf], np.float16)
    text = " ".join(str(gpusim.why(running_sum[1, 1].bind(x, np.zeros(1, np.float16)), "out[0]")).split())
    assert "The first infinity or NaN arose as 60000 + 10000 = inf" in text
    assert "f16 ends at 65504" in text


def test_atomics_from_several_blocks():
    @cuda.jit
    def kernel(x, out):
        cuda.atomic.add(out, 0, x[cuda.grid(1)] * 2)

    found = gpusim.why(kernel[3, 2].bind(np.arange(6, dtype=np.float32), np.zeros(1, np.float32)), "out[0]")
    assert (found.value, found.inputs) == (30, ["out[0] before the launch", *(f"x[{i}]" for i in range(6))])


@pytest.mark.parametrize(
    ("element", "words"), [("z[0]", "its arrays are a, x, y"), ("y[8]", r"shape \(8,\)"), ("y[", "write it like")]
)
def test_bad_elements(element, words):
    with pytest.raises(gpusim.InputError, match=words):
        gpusim.why(port_launch("hgemv_k32_f16", m=8, k=32), element)


def test_an_infinity_is_followed_into_the_block_that_brought_it():
    @cuda.jit
    def kernel(x, out):
        cuda.atomic.add(out, 0, 1 / x[cuda.grid(1)])

    x = np.ones(40, np.float32)
    x[2] = 0
    text = " ".join(str(gpusim.why(kernel[40, 1].bind(x, np.zeros(1, np.float32)), "out[0]")).split())
    assert "an infinity arises here, from a zero" in text and "x[2]" in text
    assert "Leaving out 39 values not traced" in text
