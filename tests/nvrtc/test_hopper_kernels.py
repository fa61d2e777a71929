"""Kernels that use libcu++'s barriers and cooperative groups' clusters, launched from Python."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.runtime.launch import job_of

SOURCE = """
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda/barrier>
namespace cde = cuda::device::experimental;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

__global__ void fetch(const __grid_constant__ CUtensorMap map, int *out, int bytes) {
  __shared__ alignas(128) int tile[32];
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x == 0) cde::cp_async_bulk_tensor_2d_global_to_shared(tile, &map, 8, 2, barrier);
  barrier.wait(cuda::device::barrier_arrive_tx(barrier, 1, threadIdx.x == 0 ? bytes : 0));
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void __cluster_dims__(4) histogram(int *bins, const int *x, bool stays) {
  __shared__ int part[16];
  auto cluster = cooperative_groups::this_cluster();
  part[threadIdx.x] = 0;
  cluster.sync();
  for (int i = blockIdx.x * 16 + threadIdx.x; i < 1000; i += 16 * gridDim.x)
    atomicAdd(cluster.map_shared_rank(part, x[i] / 16) + x[i] % 16, 1);
  if (!stays) return;
  cluster.sync();
  atomicAdd(&bins[cluster.block_rank() * 16 + threadIdx.x], part[threadIdx.x]);
}
"""
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    file = tmp_path_factory.mktemp("hopper") / "kernels.cu"
    file.write_text(SOURCE, encoding="utf-8")
    return gpusim.load(file)


def test_a_barrier_waits_for_a_tensor_copy(module):
    x = np.arange(60, dtype=np.int32).reshape(5, 12)
    launch = module["fetch"][1, 32].bind(cuda.tensor_map(x, (4, 8)), np.zeros((4, 8), np.int32), 128)
    assert gpusim.check(launch) == []
    assert (launch.run()["out"] == np.pad(x, ((0, 1), (0, 4)))[2:, 8:]).all()
    assert job_of(launch).program.caveats("h100") == []  # It reads a clock, but only to back off.


def test_a_barrier_that_backs_off_can_deadlock(module):
    map = cuda.tensor_map(np.zeros((5, 12), np.int32), (4, 8))
    [finding] = gpusim.check(module["fetch"][1, 32].bind(map, np.zeros(32, np.int32), 144))
    assert (finding.kind, finding.notes[0]) == (
        "deadlock",
        "`barrier` is in phase 0 (parity 0), and still waits for 16 bytes",
    )


def test_a_histogram_in_distributed_shared_memory(module):
    x, bins = np.random.RandomState(0).randint(0, 64, 1000, np.int32), np.zeros(64, np.int32)
    assert [finding.kind for finding in gpusim.check(module["histogram"][8, 16].bind(bins, x, False))] == [
        "exited-block"
    ]
    module["histogram"][8, 16](bins, x, True)
    assert (bins == np.bincount(x)).all()
