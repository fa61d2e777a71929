// The last error, launches of a bad shape, and the names of errors.
#include <initializer_list>
#include <thread>

#include "show.h"

__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}

void other_thread() {
  printf("-- another thread\n");
  SHOW(cudaPeekAtLastError());
  SHOW(cudaMalloc((void **)nullptr, 4));
  SHOW(cudaPeekAtLastError());
}

int main() {
  void *p;
  SHOW(cudaGetLastError());
  SHOW(cudaSetDevice(99));
  SHOW(cudaPeekAtLastError());
  SHOW(cudaPeekAtLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());

  printf("-- a success does not clear\n");
  SHOW(cudaSetDevice(99));
  nothing<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());

  printf("-- a later error overwrites\n");
  SHOW(cudaSetDevice(99));
  SHOW(cudaMalloc(&p, (size_t)1 << 40));
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());

  printf("-- synchronising does not report a refused launch\n");
  nothing<<<0, 1>>>();
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());

  printf("-- each thread has its own\n");
  SHOW(cudaSetDevice(99));
  std::thread(other_thread).join();
  printf("-- the first thread\n");
  SHOW(cudaGetLastError());

  printf("-- shapes\n");
  LAUNCH(nothing<<<0, 1>>>());
  LAUNCH(nothing<<<1, 0>>>());
  LAUNCH(nothing<<<dim3(1, 0), 1>>>());
  LAUNCH(nothing<<<1, 1024>>>());
  LAUNCH(nothing<<<1, 1025>>>());
  LAUNCH(nothing<<<1, dim3(32, 33)>>>());
  LAUNCH(nothing<<<1, dim3(1, 1, 64)>>>());
  LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
  LAUNCH(nothing<<<dim3(1, 1, 65536), 1>>>());
  LAUNCH(nothing<<<2147483648u, 1>>>());
  LAUNCH(bounded<<<1, 64>>>());
  LAUNCH(bounded<<<1, 65>>>());
  LAUNCH(nothing<<<1, 1, 49152>>>());
  LAUNCH(nothing<<<1, 1, 49153>>>());
  LAUNCH(nothing<<<1, 1, 1 << 20>>>());
  SHOW(cudaDeviceSynchronize());

  printf("-- names\n");
  for (int code : {0, 1, 2, 9, 12, 13, 21, 98, 101, 400, 600, 700, 701, 710, 716, 719, 801, 900,
                   901, 999, 12345})
    printf("%d: %s: %s\n", code, cudaGetErrorName((cudaError_t)code),
           cudaGetErrorString((cudaError_t)code));
}
