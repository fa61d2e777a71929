// The stream-ordered allocator and its default pool.
#include "show.h"

__global__ void fill(int *values) { values[threadIdx.x] = threadIdx.x + 1; }

int main() {
  cudaStream_t stream;
  int *a, host[4] = {};
  void *p = host;
  QUIET(cudaStreamCreate(&stream));
  SHOW(cudaMallocAsync(&a, 16, stream));
  VALUE((uintptr_t)a % 256);
  LAUNCH(fill<<<1, 4, 0, stream>>>(a));
  SHOW(cudaMemcpyAsync(host, a, 16, cudaMemcpyDeviceToHost, stream));
  SHOW(cudaFreeAsync(a, stream));
  SHOW(cudaStreamSynchronize(stream));
  show_ints("host", host, 4);

  SHOW(cudaMallocAsync(&p, 0, stream));
  VALUE(p == nullptr);
  SHOW(cudaMallocAsync(&p, (size_t)1 << 40, stream));
  SHOW(cudaFreeAsync(nullptr, stream));
  SHOW(cudaFreeAsync(host, stream));
  SHOW(cudaMallocAsync(&p, 16, stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaFree(p));
  SHOW(cudaMalloc(&p, 16));
  SHOW(cudaFreeAsync(p, stream));

  cudaMemPool_t pool, current;
  uint64_t threshold = 99, everything = UINT64_MAX;
  SHOW(cudaDeviceGetDefaultMemPool(&pool, 99));
  SHOW(cudaDeviceGetDefaultMemPool(&pool, 0));
  SHOW(cudaDeviceGetMemPool(&current, 0));
  VALUE(current == pool);
  SHOW(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  VALUE(threshold);
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &everything));
  SHOW(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  VALUE(threshold == everything);
  SHOW(cudaMallocFromPoolAsync(&p, 16, pool, stream));
  SHOW(cudaFreeAsync(p, stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaMemPoolTrimTo(pool, 0));
  SHOW(cudaMemPoolDestroy(pool));
  QUIET(cudaStreamDestroy(stream));
}
