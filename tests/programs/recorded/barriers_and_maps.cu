// cuda::barrier, cuda::pipeline, and tensor maps from the driver, both linked and looked up.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "show.h"
namespace cg = cooperative_groups;
namespace cde = cuda::device::experimental;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void with_barrier(const int *in, int *out) {
  __shared__ alignas(16) int tile[64];
  __shared__ Barrier barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, 64);
  block.sync();
  int sum = 0;
  for (int round = 0; round < 4; round++) {
    if (round % 2)
      cuda::memcpy_async(block, tile, in + 64 * round, cuda::aligned_size_t<16>(sizeof tile), barrier);
    else
      cuda::memcpy_async(tile + threadIdx.x, in + 64 * round + threadIdx.x, sizeof(int), barrier);
    barrier.arrive_and_wait();
    sum += tile[63 - threadIdx.x];
    barrier.wait(barrier.arrive());
  }
  out[threadIdx.x] = sum;
}

__global__ void with_pipeline(const int *in, int *out) {
  __shared__ alignas(16) int tile[2][32];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  bool produces = threadIdx.x < 32;
  auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
  int sum = 0, lane = threadIdx.x % 32;
  for (int round = 0; round < 7; round++) {
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&tile[round % 2][lane], in + 32 * round + lane, sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      sum += tile[round % 2][31 - lane] * (round + 1);
      pipeline.consumer_release();
    }
  }
  out[threadIdx.x] = sum;
}

__global__ void add_one(const __grid_constant__ CUtensorMap map, int x, int y) {
  __shared__ alignas(128) int tile[4][8];
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) {
    init(&barrier, blockDim.x);
    cde::fence_proxy_async_shared_cta();
  }
  __syncthreads();
  Barrier::arrival_token token;
  if (threadIdx.x == 0) {
    cde::cp_async_bulk_tensor_2d_global_to_shared(tile, &map, x, y, barrier);
    token = cuda::device::barrier_arrive_tx(barrier, 1, sizeof tile);
  } else {
    token = barrier.arrive();
  }
  barrier.wait(std::move(token));
  tile[threadIdx.x / 8][threadIdx.x % 8] += 1000;
  cde::fence_proxy_async_shared_cta();
  __syncthreads();
  if (threadIdx.x == 0) {
    cde::cp_async_bulk_tensor_2d_shared_to_global(&map, x, y, tile);
    cde::cp_async_bulk_commit_group();
    cde::cp_async_bulk_wait_group_read<0>();
    (&barrier)->~Barrier();
  }
}

void show_result(CUresult result) {
  const char *name = "", *text = "";
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  printf("%d %s: %s\n", result, name, text);
}

CUresult encode(PFN_cuTensorMapEncodeTiled_v12000 function, CUtensorMap *map, int *data, cuuint64_t stride) {
  cuuint64_t dims[] = {12, 5};
  cuuint32_t box[] = {8, 4}, steps[] = {1, 1};
  return function(map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, data, dims, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                  CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

int main() {
  int host[256], *in, *out;
  for (int i = 0; i < 256; i++) host[i] = i * i % 251;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  LAUNCH(with_barrier<<<1, 64>>>(in, out));
  show_device_ints("out", out, 64);
  LAUNCH(with_pipeline<<<1, 64>>>(in, out));
  show_device_ints("out", out, 64);

  void *found = nullptr;
  cudaDriverEntryPointQueryResult status;
  SHOW(cudaGetDriverEntryPointByVersion("cuNoSuchFunction", &found, 12000, cudaEnableDefault, &status));
  VALUE(status);
  VALUE(found != nullptr);
  SHOW(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 11000, cudaEnableDefault, &status));
  VALUE(status);
  SHOW(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &found, cudaEnableDefault, &status));
  VALUE(status);
  SHOW(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault, nullptr));

  CUtensorMap map[2];
  show_result(cuInit(0));
  show_result(encode(cuTensorMapEncodeTiled, map, in, 40));
  show_result(encode(cuTensorMapEncodeTiled, (CUtensorMap *)((char *)map + 16), in, 48));
  show_result(encode(cuTensorMapEncodeTiled, nullptr, in, 48));
  show_result(encode((PFN_cuTensorMapEncodeTiled_v12000)found, map, in, 48));
  LAUNCH(add_one<<<1, 32>>>(*map, 8, 2));
  show_device_ints("in", in, 64);
  show_result(cuTensorMapReplaceAddress(map, out + 1));
  show_result(cuTensorMapReplaceAddress(map, out));
  LAUNCH(add_one<<<1, 32>>>(*map, 0, 0));
  show_device_ints("out", out, 64);
  SHOW(cudaDeviceSynchronize());
}
