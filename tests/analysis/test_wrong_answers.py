"""Hints for wrong answers that break no rule. Each mistake has a twin that must be silent."""

import math

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from tests.helpers import ALL, PORTS, normal

f32 = np.float32


def zeros(shape, dtype=f32):
    return np.zeros(shape, dtype)


def ones(shape, dtype=f32):
    return np.ones(shape, dtype)


def hints(kernel, *args):
    return gpusim.check(kernel.bind(*args), hints=True)


def only(kind, kernel, *args):
    [hint] = hints(kernel, *args)
    assert (hint.kind, hint.level) == (kind, "hint")
    assert "`gpusim " in hint.help
    return hint


@cuda.jit
def double(x, out, n):
    i = cuda.grid(1)
    if i < n:
        out[i] = 2 * x[i]


@cuda.jit
def double_in_place(x):
    i = cuda.grid(1)
    if i < len(x):
        x[i] *= 2


@cuda.jit
def double_2d(x, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = 2 * x[i, j]


@cuda.jit
def double_flat(x, out, height, width):
    j, i = cuda.grid(2)
    if i < height and j < width:
        out[i * width + j] = 2 * x[i * width + j]


@cuda.jit
def atomic_sum(x, out):
    i = cuda.grid(1)
    if i < len(x):
        cuda.atomic.add(out, 0, x[i])


def test_a_grid_that_was_rounded_down():
    hint = only("unwritten-output", double[3, 32], ones(100), zeros(100), 100)
    assert hint.message == "4 of the 100 elements of `out` were never written, from `out[96]` on"
    only("unwritten-output", double_in_place[3, 32], ones(100))
    only("unwritten-output", double_2d[(3, 2), (8, 8)], ones((20, 20)), zeros((20, 20)))
    only("unwritten-output", double_flat[(2, 3), (8, 8)], ones(420), zeros(420), 21, 20)
    assert "`x[96]`" in only("dropped-input", atomic_sum[3, 32], ones(100), zeros(1)).message
    assert not hints(double[4, 32], ones(100), zeros(100), 100)
    assert not hints(double_in_place[4, 32], ones(100))
    assert not hints(atomic_sum[4, 32], ones(100), zeros(1))


def test_a_kernel_that_writes_nothing():
    @cuda.jit
    def rebinds(x, out):
        out = x[cuda.grid(1)]  # noqa: F841

    @cuda.jit
    def search(x, out):
        if x[cuda.grid(1)] < 0:
            out[0] = 1

    only("unwritten-output", rebinds[1, 32], ones(32), zeros(32))
    assert not hints(search[1, 32], ones(32), zeros(1))


@pytest.mark.parametrize("shape", [(1, 32), (13, 32), (2, 8), (1, 400)])
def test_a_2d_kernel_launched_in_1d(shape):
    only("missing-dimension", double_2d[shape], ones((20, 20)), zeros((20, 20)))
    only("missing-dimension", double_flat[shape], ones(400), zeros(400), 20, 20)


def test_2d_launches_that_are_right():
    assert not hints(double_2d[(3, 3), (8, 8)], ones((20, 20)), zeros((20, 20)))
    assert not hints(double_2d[1, 32], ones((1, 20)), zeros((1, 20)))
    assert not hints(double_flat[1, 32], ones(400), zeros(400), 1, 20)


def test_elements_that_are_left_alone_on_purpose():
    @cuda.jit
    def stencil(x, out):
        i = cuda.grid(1)
        if 0 < i < len(x) - 1:
            out[i] = x[i - 1] + x[i + 1]

    @cuda.jit
    def pitched(x, out):
        j, i = cuda.grid(2)
        out[i, j] = x[i, j]

    @cuda.jit
    def chunk(out, start):
        out[start + cuda.grid(1)] = 1

    @cuda.jit
    def fold(x):
        x[cuda.threadIdx.x] += x[cuda.threadIdx.x + 32]

    @cuda.jit
    def differences(x, out):
        i = cuda.grid(1)
        out[i] = x[i + 1] - x[i]

    assert not hints(stencil[2, 32], ones(64), zeros(64))
    assert not hints(pitched[(2, 2), (8, 8)], ones((16, 16)), zeros((16, 24)))
    assert not hints(double[2, 32], ones(100), zeros(100), 64)
    assert not hints(double[2, 32], ones(100), zeros(100), 50)
    assert not hints(chunk[1, 32], zeros(64), 0)
    assert not hints(fold[1, 32], ones(64))
    assert not hints(differences[1, 32], ones(33), zeros(33))


@cuda.jit
def tree_sum(x, out, first_stride, slot_per_block):
    s = cuda.shared.array(64, f32)
    t = cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    stride = first_stride
    while stride:
        cuda.syncthreads()
        if t < stride and t + stride < cuda.blockDim.x:
            s[t] += s[t + stride]
        stride //= 2
    if t == 0:
        out[cuda.blockIdx.x * slot_per_block] = s[0]


@cuda.jit
def warp_sum(x, out, first_offset):
    total, offset = x[cuda.grid(1)], first_offset
    while offset:
        total += cuda.shfl_down_sync(ALL, total, offset)
        offset //= 2
    if cuda.threadIdx.x == 0:
        out[0] = total


def test_inputs_that_a_reduction_loses():
    out = zeros(2)
    tree_sum[2, 48](ones(96), out, 24, 1)
    hint = only("dropped-input", tree_sum[2, 48], ones(96), out, 24, 1)
    assert hint.message == f"{96 - int(out.sum())} of the 96 elements loaded from `x` reach no output"
    assert "16 of the 32" in only("dropped-input", warp_sum[1, 32], ones(32), zeros(1), 8).message
    assert "32 of the 64" in only("dropped-input", warp_sum[1, 64], ones(64), zeros(1), 16).message
    assert not hints(tree_sum[2, 48], ones(96), zeros(2), 32, 1)
    assert not hints(warp_sum[1, 32], ones(32), zeros(1), 16)


@pytest.mark.parametrize("blocks", [4, 300])
def test_every_block_writes_the_same_elements(blocks):
    @cuda.jit
    def copy(x, out):
        out[cuda.threadIdx.x] = x[cuda.grid(1)]

    @cuda.jit
    def raise_flag(x, flag):
        if x[cuda.grid(1)] > 0:
            flag[0] = 1

    n = 128 * blocks
    only("same-elements", copy[blocks, 128], ones(n), zeros(n))
    only("same-elements", tree_sum[blocks, 64], ones(n // 2), zeros(1), 32, 0)
    assert not hints(copy[1, 128], ones(128), zeros(128))
    assert not hints(raise_flag[blocks, 128], ones(n), zeros(1))


@cuda.jit
def softmax(x, out, subtract_peak):
    t = cuda.threadIdx.x
    peak = x[t]
    for offset in (16, 8, 4, 2, 1):
        peak = max(peak, cuda.shfl_xor_sync(ALL, peak, offset))
    total = weight = math.exp(x[t] - peak if subtract_peak else x[t])
    for offset in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(ALL, total, offset)
    out[t] = weight / total


def test_where_a_nan_arose():
    x = normal(0, 32) + 100
    assert "math.exp" in only("not-finite", softmax[1, 32], x, zeros(32), False).places[0].text
    assert not hints(softmax[1, 32], x, zeros(32), True)
    x[5:] = -np.inf
    assert not hints(softmax[1, 32], x, zeros(32), True)
    x[:] = -np.inf
    assert "gives NaN" in only("not-finite", softmax[1, 32], x, zeros(32), True).labels[0].text


def test_an_infinity_is_followed_through_shared_memory_and_atomics():
    large = np.full(64, 1e37, f32)
    assert "s[t] +=" in only("not-finite", tree_sum[1, 64], large, zeros(1), 32, 1).places[0].text
    only("not-finite", atomic_sum[2, 32], large, zeros(1))


def test_only_an_infinity_that_reaches_an_output_is_blamed():
    @cuda.jit
    def sigmoid_over(x, divisor, out):
        i = cuda.grid(1)
        y = 1 / (1 + math.exp(-x[i]))
        out[i] = (y + 1) / divisor[i]

    x = np.full(32, -200, f32)
    assert not hints(sigmoid_over[1, 32], x, ones(32), zeros(32))
    assert "divisor" in only("not-finite", sigmoid_over[1, 32], x, zeros(32), zeros(32)).places[0].text
    assert not hints(double[1, 32], np.full(32, np.nan, f32), zeros(32), 32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_outside_its_domain(dtype):
    @cuda.jit
    def apply(x):
        x[0] = math.log(x[0])

    @cuda.jit
    def guarded(x):
        x[0] = math.log(x[0]) if x[0] > 0 else -math.inf

    assert not hints(guarded[1, 1], zeros(1, dtype))
    only("not-finite", apply[1, 1], zeros(1, dtype))
    only("not-finite", apply[1, 1], -ones(1))
    assert not hints(apply[1, 1], np.full(1, np.nan, f32))
    assert not hints(apply[1, 1], ones(1))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_a_signed_integer_that_wraps(dtype):
    @cuda.jit
    def factorial(out, n):
        product = np.int32(1)
        for j in range(np.int32(1), n + 1):
            product *= j
        out[0] = product

    hint = only("integer-overflow", factorial[1, 1], zeros(1, dtype), np.int32(13))
    assert f"{math.factorial(13):,}" in hint.labels[0].text
    assert not hints(factorial[1, 1], zeros(1, dtype), np.int32(12))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_hashes_may_wrap(dtype):
    @cuda.jit
    def mix(keys):
        i = cuda.grid(1)
        h = keys[i] * 1664525 + 1013904223
        h ^= h >> 13
        keys[i] = h * 31 + (h << 7)

    @cuda.jit
    def generate(state):
        i = cuda.grid(1)
        state[i] = state[i] * 1103515245 + 12345

    assert not hints(mix[1, 32], np.arange(32, dtype=dtype) * 99991)
    assert not hints(generate[1, 32], np.arange(32, dtype=dtype) * 99991)


def test_a_fault_names_the_overflow_behind_it():
    @cuda.jit
    def pick(table, out, row, width):
        out[0] = table[row * width]

    with pytest.raises(gpusim.KernelError, match="overflowed 32 bits.*2,147,483,648") as error:
        pick[1, 1](ones(8), zeros(1), np.int32(32768), np.int32(65536))
    assert "64 bits" in error.value.finding.help
    with pytest.raises(gpusim.KernelError, match="guard the access"):
        pick[1, 1](ones(8), zeros(1), np.int32(3), np.int32(3))


def test_why_refuses_too_many_atomics():
    with pytest.raises(gpusim.InputError, match="65,536 atomic updates"):
        gpusim.why(atomic_sum[256, 256].bind(ones(65536), zeros(1)), "out[0]")


@pytest.mark.parametrize("name", PORTS)
def test_the_bundled_kernels_draw_no_hint(name):
    example = PORTS[name]
    with gpusim.capture() as launches, gpusim.options(check=False):
        example.function(**example.inputs(**example.step_sizes), **example.scalars)
    assert not [hint for launch in launches for hint in gpusim.check(launch, hints=True)]
