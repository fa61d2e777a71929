"""A local variable without a value is a register that nothing has written."""

import numpy as np
import pytest

import gpusim
from gpusim.nvrtc import compiler

SOURCE = """
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#define KERNEL(name) __global__ void name(const float* x, float* y, int n)

KERNEL(sum) {
    float s;
    for (int i = 0; i < n; i++) s += x[i];
    y[threadIdx.x] = s;
}
KERNEL(idle_lanes) {
    float s;
    if (threadIdx.x < n) s = x[threadIdx.x];
    for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
    y[threadIdx.x] = s;
}
KERNEL(guarded_twice) {
    float s;
    if (threadIdx.x < n) s = x[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < n && s > 0) y[threadIdx.x] = 1;
    y[32 + threadIdx.x] = threadIdx.x < n ? s : 0;
    if (threadIdx.x >= n || s < 0) y[threadIdx.x] = 2;
}
KERNEL(first_pass) {
    float best;
    int at;
    for (int i = 0; i < n; i++)
        if (i == 0 || x[i] > best) best = x[i], at = i;
    y[threadIdx.x] = best + x[at];
}
KERNEL(broadcast) {
    float s;
    if (threadIdx.x == n) s = x[0];
    y[threadIdx.x] = __shfl_sync(~0u, s, n);
}
KERNEL(partial_tile) {
    float items[2];
    cub::BlockLoad<float, 32, 2, cub::BLOCK_LOAD_TRANSPOSE>().Load(x, items, n);
    __syncthreads();
    cub::BlockStore<float, 32, 2, cub::BLOCK_STORE_TRANSPOSE>().Store(y, items, n);
}
KERNEL(partial_sum) {
    float s;
    if (threadIdx.x < n) s = x[threadIdx.x];
    s = cub::BlockReduce<float, 32>().Sum(s, n);
    if (threadIdx.x == 0) y[63] = s;
}
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """Compiled once, as CUB is slow to compile."""
    if not compiler.available():
        pytest.skip("needs NVRTC, from the extra `cuda`")
    folder = tmp_path_factory.mktemp("unset")
    (folder / "kernel.cu").write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUSIM_CACHE_DIR", str(folder))
        return gpusim.load(folder / "kernel.cu")


def findings(module, name):
    return gpusim.check(module[name][1, 32].bind(np.ones(64, np.float32), np.zeros(64, np.float32), 10))


@pytest.mark.parametrize("name", ["sum", "idle_lanes"])
def test_it_is_reported_when_it_reaches_memory(module, name):
    [finding] = findings(module, name)
    assert finding.kind == "undefined-value"
    assert finding.message.startswith("`s` is used, but was not assigned")


@pytest.mark.parametrize("name", ["guarded_twice", "first_pass", "broadcast", "partial_tile", "partial_sum"])
def test_it_is_fine_where_it_decides_nothing(module, name):
    assert findings(module, name) == []
