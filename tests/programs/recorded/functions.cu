// Kernels: their attributes, their occupancy, and the calls that launch them.
#include <initializer_list>

#include "show.h"

__global__ void plain(int *out, int first) { out[threadIdx.x] = first + threadIdx.x; }

__global__ void __launch_bounds__(128) bounded(int *out) { out[threadIdx.x] = 1; }

__global__ void tiled(int *out) {
  __shared__ int tile[4096];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void dynamic(int *out, int bytes) {
  extern __shared__ int pool[];
  int *end = pool + bytes / 4 - blockDim.x;
  end[threadIdx.x] = bytes + threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = end[blockDim.x - 1 - threadIdx.x];
}

void host_function() {}

template <class Kernel>
void describe(const char *name, Kernel kernel) {
  cudaFuncAttributes a = {};
  printf("-- %s\n", name);
  QUIET(cudaFuncGetAttributes(&a, kernel));
  VALUE(a.sharedSizeBytes);
  VALUE(a.constSizeBytes);
  VALUE(a.localSizeBytes);
  VALUE(a.maxThreadsPerBlock);
  VALUE(a.numRegs);
  VALUE(a.ptxVersion);
  VALUE(a.binaryVersion);
  VALUE(a.cacheModeCA);
  VALUE(a.maxDynamicSharedSizeBytes);
  VALUE(a.preferredShmemCarveout);
  VALUE(a.clusterDimMustBeSet);
  VALUE(a.requiredClusterWidth);
  VALUE(a.clusterSchedulingPolicyPreference);
  VALUE(a.nonPortableClusterSizeAllowed);
  for (int bytes : {0, 10000, 49152, 100000}) {
    printf("blocks with %d dynamic bytes:", bytes);
    for (int threads : {1, 32, 96, 256, 1024, 1025}) {
      int blocks = -1;
      QUIET(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, bytes));
      printf(" %d of %d,", blocks, threads);
    }
    int grid = -1, block = -1;
    QUIET(cudaOccupancyMaxPotentialBlockSize(&grid, &block, kernel, bytes));
    printf(" best <<<%d, %d>>>\n", grid, block);
  }
}

int main() {
  int *out, blocks;
  cudaFuncAttributes attributes;
  QUIET(cudaMalloc(&out, 16));
  describe("plain", plain);
  describe("bounded", bounded);
  describe("tiled", tiled);
  SHOW(cudaFuncGetAttributes(&attributes, host_function));
  SHOW(cudaFuncGetAttributes(nullptr, plain));
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, plain, 0, 0));
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, host_function, 32, 0));

  const cudaFuncAttribute max_dynamic = cudaFuncAttributeMaxDynamicSharedMemorySize;
  LAUNCH(dynamic<<<1, 4, 49152>>>(out, 49152));
  LAUNCH(dynamic<<<1, 4, 49156>>>(out, 49156));
  show_device_ints("out", out, 4);
  SHOW(cudaFuncSetAttribute(dynamic, max_dynamic, 1024));
  LAUNCH(dynamic<<<1, 4, 2048>>>(out, 2048));
  SHOW(cudaFuncSetAttribute(dynamic, max_dynamic, -1));
  SHOW(cudaFuncSetAttribute(dynamic, max_dynamic, 232449));
  SHOW(cudaFuncSetAttribute(dynamic, max_dynamic, 232448));
  LAUNCH(dynamic<<<1, 4, 232448>>>(out, 232448));
  LAUNCH(dynamic<<<1, 4, 232452>>>(out, 232452));
  show_device_ints("out", out, 4);
  describe("dynamic", dynamic);
  LAUNCH(tiled<<<1, 4, 32768>>>(out));
  LAUNCH(tiled<<<1, 4, 32769>>>(out));
  SHOW(cudaFuncSetAttribute(tiled, max_dynamic, 232448 - 16384 + 1));
  SHOW(cudaFuncSetAttribute(tiled, max_dynamic, 232448 - 16384));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  describe("tiled", tiled);
  SHOW(cudaFuncSetAttribute(host_function, max_dynamic, 1024));
  SHOW(cudaFuncSetCacheConfig(plain, cudaFuncCachePreferShared));
  SHOW(cudaFuncSetCacheConfig(host_function, cudaFuncCachePreferShared));

  int first = 10;
  void *arguments[] = {&out, &first};
  SHOW(cudaLaunchKernel((void *)plain, 1, 4, arguments, 0, 0));
  show_device_ints("out", out, 4);
  SHOW(cudaLaunchKernel((void *)plain, 0, 4, arguments, 0, 0));
  SHOW(cudaLaunchKernel((void *)host_function, 1, 4, arguments, 0, 0));
  SHOW(cudaLaunchKernel((void *)nullptr, 1, 4, arguments, 0, 0));
  cudaLaunchConfig_t config = {}, too_wide = {};
  config.gridDim = too_wide.gridDim = 1;
  config.blockDim = 4;
  too_wide.blockDim = 1025;
  SHOW(cudaLaunchKernelEx(&config, plain, out, 20));
  show_device_ints("out", out, 4);
  SHOW(cudaLaunchKernelEx(&too_wide, plain, out, 30));
  QUIET(cudaFree(out));
}
