"""Kernels that allocate, and kernels that launch kernels. Each mistake is beside its repaired twin."""

import numpy as np
import pytest

import gpusim
from gpusim.nvrtc import compiler

SOURCE = """
#include <cooperative_groups.h>

__global__ void heap(int* out, int mistake) {
    __shared__ int* shared;
    int t = threadIdx.x, n = 4 + t % 3;
    int* own = (int*)malloc(mistake == 1 ? n : mistake == 8 ? 1 << 20 : n * sizeof(int));
    for (int i = mistake == 2; i < n; i++) own[i] = i + t;
    if (mistake == 3) free(own);
    out[t] = 2 * own[0] + own[mistake == 9 ? -1 : n - 1];
    free(mistake == 4 ? own + 1 : mistake == 5 ? out : own);

    if (t == 0) shared = new int[64];
    __syncthreads();
    shared[t] = t;
    if (mistake != 6) __syncthreads();
    if (t == 0 || mistake == 7) delete[] shared;
}

__global__ void keep(int** slot, int value, int* crash) { *(*slot = new int) = value; if (value < 0) crash[9] = 0; }
__global__ void take(int** slot, int* out) { out[0] = **slot; delete *slot; if (out[0] == 13) out[9] = 0; }

__device__ int offset = 100;
__global__ void add(int* x, int amount) { x[threadIdx.x] += amount + offset; }

__global__ void parent(int* x, int mistake) {
    int t = threadIdx.x, *mine = x + 64 * blockIdx.x;
    mine[t] = t;
    if (mistake != 1) __syncthreads();
    if (t != 0) return;
    add<<<1, 64>>>(mine, 1);
    add<<<1, 64, 0, mistake == 2 ? cudaStreamFireAndForget : 0>>>(mine, 2);
    if (mistake == 3) x[128] = mine[5];
    if (blockIdx.x == 0) add<<<1, mistake == 4 ? 130 : 128, 0, mistake == 5 ? 0 : cudaStreamTailLaunch>>>(x, 3);
    if (mistake == 6) add<<<1, 2000>>>(x, 0);
    int local[2] = {t, t};
    if (mistake == 7) add<<<1, 1>>>(t > 100 ? x : local, 0);
}

__global__ void reverse(int* x) {
    auto grid = cooperative_groups::this_grid();
    int value = x[grid.size() - 1 - grid.thread_rank()];
    grid.sync();
    x[grid.thread_rank()] = value;
}
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    if not compiler.available():
        pytest.skip("needs NVRTC, from the extra `cuda`")
    file = tmp_path_factory.mktemp("kernels") / "kernels.cu"
    file.write_text(SOURCE)
    return gpusim.load(file)


def found_by(launch):
    return [
        (finding.kind, " ".join((finding.message, *finding.notes, finding.help))) for finding in gpusim.check(launch)
    ]


def test_each_thread_has_its_own_block(module):
    launch, t = module["heap"][1, 64].bind(np.zeros(64, np.int32), 0), np.arange(64)
    assert found_by(launch) == []
    assert np.array_equal(launch.run()["out"], 3 * t + 3 + t % 3)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (1, "out-of-bounds", "writes 4 bytes at byte 4 of a block from kernels.cu:7, which has only 4"),
        (2, "undefined-value", "of a block from kernels.cu:7` is read before"),
        (3, "use-after-free", "kernels.cu:9"),
        (4, "invalid-free", "not the block's start"),
        (5, "invalid-free", "a pointer into `out`"),
        (6, "race", "a block from kernels.cu:13"),
        (7, "repeated-free", "thread 1 of block 0 frees"),
        (8, "out-of-bounds", "1,048,576 bytes were asked for"),
        (9, "out-of-bounds", "at byte -4"),
    ],
)
def test_mistakes_on_the_heap(module, mistake, kind, words):
    [(found, text)] = found_by(module["heap"][1, 64].bind(np.zeros(64, np.int32), mistake))
    assert found == kind
    assert words in text


def test_a_block_outlives_its_launch_but_a_fault_changes_nothing(module):
    slot, out = np.zeros(1, np.uint64), np.zeros(1, np.int32)
    module["keep"][1, 1](slot, 13, out)
    with pytest.raises(gpusim.KernelError):
        module["keep"][1, 1](slot, -1, out)
    for _ in range(2):  # The second is no use after free.
        with pytest.raises(gpusim.KernelError, match=r"out\[9\]"):
            module["take"][1, 1](slot, out)

    module["keep"][1, 1](slot, 5, out)
    launch = module["take"][1, 1].bind(slot, out)
    module["take"][1, 1](slot, out)
    assert [out[0], launch.run()["out"][0], launch.run()["out"][0]] == [5, 5, 5]
    with pytest.raises(gpusim.KernelError, match="has been freed"):
        module["take"][1, 1](slot, out)


def test_children_run_with_their_parent(module):
    x = np.zeros(129, np.int32)
    launch = module["parent"][2, 64].bind(x, 0)
    assert found_by(launch) == []
    module["parent"][2, 64](x, 0)
    assert np.array_equal(x[:128], np.arange(128) % 64 + 306)
    assert np.array_equal(launch.run()["x"], x)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (1, "race", "`__syncthreads()` before the launch"),
        (2, "stream-race", "two child grids"),
        (3, "race", "cannot wait for its child"),
        (4, "out-of-bounds", "which thread 0 of block 0 of `parent` launched"),
        (5, "race", "only its own block's writes"),
        (6, "failed-launch", "from 1 to 1,024"),
        (7, "private-pointer", "its own local memory"),
    ],
)
def test_mistakes_with_children(module, mistake, kind, words):
    found = found_by(module["parent"][2, 64].bind(np.zeros(129, np.int32), mistake))
    assert any(words in text for each, text in found if each == kind), found


def test_a_childs_fault_undoes_its_parents_stores(module):
    x = np.zeros(129, np.int32)
    with pytest.raises(gpusim.KernelError):
        module["parent"][2, 64](x, 4)
    assert not x.any()


def test_a_kernel_that_synchronises_its_grid_is_launched_cooperatively(module):
    launch = module["reverse"][40, 256].bind(x := np.arange(40 * 256, dtype=np.int32))
    assert found_by(launch) == []
    assert np.array_equal(launch.run()["x"], x[::-1])
