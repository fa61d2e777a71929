// What the sticky_ programs do around their faulting kernel.
#pragma once
#include "show.h"

__global__ void harmless(int *value) { *value = 42; }

// Launches `faulty` on a zeroed buffer and shows what later calls give, before and after a reset.
inline void show_fault(void (*faulty)(int *)) {
  int *buffer, host = 0;
  void *p = nullptr;
  cudaStream_t stream;
  cudaDeviceProp properties;
  QUIET(cudaMalloc(&buffer, 16));
  QUIET(cudaMemset(buffer, 0, 16));
  faulty<<<1, 1>>>(buffer);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaPeekAtLastError());
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaMalloc(&p, 16));
  SHOW(cudaMallocHost(&p, 16));
  SHOW(cudaMemcpy(&host, buffer, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemset(buffer, 0, 4));
  LAUNCH(harmless<<<1, 1>>>(buffer));
  SHOW(cudaStreamCreate(&stream));
  SHOW(cudaStreamQuery(0));
  SHOW(cudaFree(buffer));
  SHOW(cudaFree(nullptr));
  SHOW(cudaGetDeviceCount(&host));
  SHOW(cudaGetDevice(&host));
  SHOW(cudaSetDevice(0));
  SHOW(cudaGetDeviceProperties(&properties, 0));
  SHOW(cudaDeviceGetAttribute(&host, cudaDevAttrWarpSize, 0));

  SHOW(cudaDeviceReset());
  SHOW(cudaGetLastError());
  buffer = nullptr;
  SHOW(cudaMalloc(&buffer, 16));
  if (buffer) {
    LAUNCH(harmless<<<1, 1>>>(buffer));
    show_device_ints("buffer", buffer, 1);
  }
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaFree(buffer));
}
