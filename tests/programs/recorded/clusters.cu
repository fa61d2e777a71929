// Clusters: the ways to launch one, the launches that are refused, and distributed shared memory.
#include <cooperative_groups.h>

#include "show.h"
namespace cg = cooperative_groups;

__device__ void pass_round(int *out) {
  __shared__ int mine;
  cg::cluster_group cluster = cg::this_cluster();
  int block = blockIdx.y * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) mine = block;
  cluster.sync();
  int next = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  if (threadIdx.x == 0) out[block] = 100 * cluster.num_blocks() + next;
  cluster.sync();
}

__global__ void any_size(int *out) { pass_round(out); }
__global__ void settable(int *out) { pass_round(out); }
__global__ void __cluster_dims__(2, 2, 1) fixed_size(int *out) { pass_round(out); }
__global__ void __launch_bounds__(32, 1, 2) at_most_two(int *out) { pass_round(out); }

int *out;
cudaLaunchAttribute attribute;

cudaLaunchConfig_t configured(dim3 grid, dim3 cluster, int threads = 32, int shared = 0) {
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  return {grid, dim3(threads), size_t(shared), 0, &attribute, 1};
}

cudaError_t launch(void (*kernel)(int *), dim3 grid, dim3 cluster) {
  cudaLaunchConfig_t config = configured(grid, cluster);
  cudaMemset(out, 0, 64 * sizeof(int));
  cudaError_t error = cudaLaunchKernelEx(&config, kernel, out);
  if (error == cudaSuccess) show_device_ints("out", out, grid.x * grid.y);
  return error;
}

void show_attributes(void (*kernel)(int *)) {
  cudaFuncAttributes a;
  QUIET(cudaFuncGetAttributes(&a, kernel));
  printf("must be set %d, required %d %d %d, policy %d, non-portable %d\n", a.clusterDimMustBeSet,
         a.requiredClusterWidth, a.requiredClusterHeight, a.requiredClusterDepth, a.clusterSchedulingPolicyPreference,
         a.nonPortableClusterSizeAllowed);
}

int main() {
  cudaMalloc(&out, 64 * sizeof(int));
  SHOW(launch(any_size, 6, 3));
  SHOW(launch(any_size, dim3(2, 4), dim3(1, 4)));
  SHOW(launch(any_size, 8, 8));
  SHOW(launch(any_size, 2, 1));
  SHOW(launch(any_size, 5, 2));
  SHOW(launch(any_size, 4, 0));
  SHOW(launch(any_size, 4, dim3(0, 0, 0)));
  SHOW(launch(any_size, 9, 9));
  SHOW(launch(any_size, 16, 16));
  SHOW(cudaFuncSetAttribute(any_size, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  SHOW(launch(any_size, 16, 16));
  SHOW(launch(any_size, 17, 17));
  SHOW(launch(any_size, 32, 32));
  LAUNCH(any_size<<<3, 32>>>(out));
  show_device_ints("out", out, 3);

  LAUNCH(fixed_size<<<dim3(4, 2), 32>>>(out));
  show_device_ints("out", out, 8);
  LAUNCH(fixed_size<<<4, 32>>>(out));
  SHOW(launch(fixed_size, dim3(2, 2), dim3(2, 2)));
  SHOW(launch(fixed_size, dim3(4, 2), dim3(4, 1)));
  SHOW(launch(fixed_size, dim3(2, 2), 1));
  SHOW(launch(at_most_two, 4, 2));
  SHOW(launch(at_most_two, 4, 4));

  SHOW(cudaFuncSetAttribute(fixed_size, cudaFuncAttributeRequiredClusterWidth, 4));
  SHOW(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterWidth, 2));
  LAUNCH(settable<<<4, 32>>>(out));
  SHOW(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterHeight, 1));
  SHOW(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterDepth, 1));
  SHOW(cudaFuncSetAttribute(settable, cudaFuncAttributeClusterSchedulingPolicyPreference, 1));
  LAUNCH(settable<<<4, 32>>>(out));
  show_device_ints("out", out, 4);
  SHOW(launch(settable, 4, 4));
  for (auto kernel : {any_size, settable, fixed_size, at_most_two}) show_attributes(kernel);

  for (auto kernel : {any_size, settable, fixed_size, at_most_two}) {
    int size = -1;
    cudaLaunchConfig_t config = configured(dim3(16, 2), 1);
    config.numAttrs = 0;
    SHOW(cudaOccupancyMaxPotentialClusterSize(&size, kernel, &config));
    VALUE(size);
  }
  SHOW(cudaDeviceSynchronize());
}
