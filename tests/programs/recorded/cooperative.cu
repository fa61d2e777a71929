// Cooperative launches: grid-wide sync, and the limit on resident blocks.
#include <cooperative_groups.h>
#include <initializer_list>
#include "show.h"
namespace cg = cooperative_groups;

// In each round, every thread takes the value of the thread one block further on.
__global__ void rotate(int *values, int rounds) {
  cg::grid_group grid = cg::this_grid();
  int me = grid.thread_rank(), count = grid.size();
  values[me] = me;
  for (int round = 0; round < rounds; round++) {
    grid.sync();
    int next = values[(me + blockDim.x) % count];
    grid.sync();
    values[me] = next + 100;
  }
}

__global__ void is_valid(int *result) {
  if (cg::this_grid().thread_rank() == 0) *result = cg::this_grid().is_valid();
}

__global__ void split_barrier(int *values) {
  cg::grid_group grid = cg::this_grid();
  values[blockIdx.x] = 10 * blockIdx.x;
  auto token = grid.barrier_arrive();
  grid.barrier_wait(std::move(token));
  values[4 + blockIdx.x] = values[3 - blockIdx.x];
}

int main() {
  int *values, rounds = 2, per_sm = 0, sms = 0;
  QUIET(cudaMalloc(&values, 64 * sizeof(int)));
  QUIET(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  void *arguments[] = {&values, &rounds};

  // This comes first. On a GPU, a cooperative launch leaves its barrier behind for later ones to find.
  LAUNCH(is_valid<<<2, 2>>>(values));
  show_device_ints("valid", values, 1);
  SHOW(cudaLaunchCooperativeKernel((void *)rotate, 4, 3, arguments));
  show_device_ints("rotated", values, 12);
  SHOW(cudaLaunchCooperativeKernel((void *)rotate, dim3(2, 1, 3), 2, arguments));
  show_device_ints("rotated", values, 12);
  SHOW(cudaLaunchCooperativeKernel((void *)split_barrier, 4, 1, arguments));
  show_device_ints("split", values, 8);

  SHOW(cudaLaunchCooperativeKernel((void *)is_valid, 2, 2, arguments));
  show_device_ints("valid", values, 1);

  for (int threads : {32, 1024}) {
    for (int shared : {0, 40000}) {
      QUIET(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, is_valid, threads, shared));
      printf("%d threads, %d bytes: %d blocks\n", threads, shared, per_sm * sms);
      SHOW(cudaLaunchCooperativeKernel((void *)is_valid, per_sm * sms, threads, arguments, shared));
      SHOW(cudaLaunchCooperativeKernel((void *)is_valid, per_sm * sms + 1, threads, arguments, shared));
      SHOW(cudaGetLastError());
    }
  }
  SHOW(cudaLaunchCooperativeKernel((void *)is_valid, 0, 1, arguments));
  SHOW(cudaLaunchCooperativeKernel((void *)is_valid, 1, 2048, arguments));
  SHOW(cudaLaunchCooperativeKernel((void *)is_valid, 1, 1, arguments, 100000));
  SHOW(cudaLaunchCooperativeKernel((void *)nullptr, 1, 1, arguments));

  cudaLaunchAttribute attribute = {};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  cudaLaunchConfig_t configuration = {3, 2, 0, 0, &attribute, 1};
  SHOW(cudaLaunchKernelEx(&configuration, rotate, values, 1));
  show_device_ints("rotated", values, 6);
  configuration.gridDim = 100000;
  SHOW(cudaLaunchKernelEx(&configuration, rotate, values, 1));

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  QUIET(cudaStreamCreate(&stream));
  QUIET(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  SHOW(cudaLaunchCooperativeKernel((void *)rotate, 5, 1, arguments, 0, stream));
  SHOW(cudaStreamEndCapture(stream, &graph));
  QUIET(cudaGraphInstantiate(&executable, graph));
  SHOW(cudaGraphLaunch(executable, stream));
  show_device_ints("rotated", values, 5);
  SHOW(cudaDeviceSynchronize());
}
