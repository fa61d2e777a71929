"""The workloads, in the spelling that both gpusim and Numba's simulator take. Set PEER=numba for the latter."""

import os

import numpy as np

if os.environ.get("PEER") == "numba":
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda
else:
    from gpusim import cuda


@cuda.jit
def add_kernel(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] + b[i]


@cuda.jit
def gemv_kernel(a, x, y):
    partial = cuda.shared.array(32, np.float32)
    row, t = cuda.blockIdx.x, cuda.threadIdx.x
    s = np.float32(0)
    for k in range(t, a.shape[1], 32):
        s += a[row, k] * x[k]
    partial[t] = s
    cuda.syncthreads()
    for half in (16, 8, 4, 2, 1):
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
    if t == 0:
        y[row] = partial[0]


@cuda.jit
def sums_kernel(x, out):
    partial = cuda.shared.array(256, np.float32)
    t = cuda.threadIdx.x
    partial[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    half = 128
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = partial[0]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32).astype(dtype, copy=False)


def _work(launcher, inputs, expected):
    """A function that runs the launch once. Its result is checked here, outside any timing."""
    out = np.zeros(expected.shape, np.float32)

    def run():
        launcher(*inputs, out)

    run()
    np.testing.assert_allclose(out, expected, atol=1e-3)
    return run


def add(n=65536):
    a = normal(n)
    return _work(add_kernel[n // 256, 256], (a, a[::-1].copy()), a + a[::-1])


def gemv(n=1024):
    a, x = normal(n, 128), normal(128)
    return _work(gemv_kernel[n, 32], (a, x), a @ x)


def block_sums(n=65536):
    x = normal(n)
    return _work(sums_kernel[n // 256, 256], (x,), x.reshape(-1, 256).sum(axis=1))
