// __device__ and __constant__ variables, reached from the host.
#include "show.h"

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int results[4];
__device__ int bias = 7;
int host_variable;

__global__ void weigh() { results[threadIdx.x] = 10 * weights[threadIdx.x] + bias; }

int main() {
  int host[8] = {5, 6, 7, 8}, back[8] = {}, *device;
  SHOW(cudaMemcpyFromSymbol(back, weights, 16));
  show_ints("weights", back, 4);
  SHOW(cudaMemcpyFromSymbol(back, results, 16));
  show_ints("results", back, 4);
  SHOW(cudaMemcpyToSymbol(weights, host, 8, 4));
  LAUNCH(weigh<<<1, 4>>>());
  SHOW(cudaMemcpyFromSymbol(back, results, 12, 4));
  show_ints("results from 1", back, 3);
  SHOW(cudaMemcpyToSymbolAsync(bias, host, 4));
  LAUNCH(weigh<<<1, 4>>>());
  SHOW(cudaMemcpyFromSymbolAsync(back, results, 16));
  SHOW(cudaDeviceSynchronize());
  show_ints("results", back, 4);

  QUIET(cudaMalloc(&device, 16));
  SHOW(cudaMemcpyFromSymbol(device, results, 16, 0, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpyToSymbol(weights, device, 16, 0, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpyToSymbol(weights, host, 4, 0, cudaMemcpyDefault));
  SHOW(cudaMemcpyFromSymbol(back, weights, 16, 0, cudaMemcpyDefault));
  show_ints("weights", back, 4);

  SHOW(cudaMemcpyToSymbol(weights, host, 20));
  SHOW(cudaMemcpyToSymbol(weights, host, 16, 4));
  SHOW(cudaMemcpyFromSymbol(back, weights, 20));
  SHOW(cudaMemcpyFromSymbol(back, weights, 4, 16));
  SHOW(cudaMemcpyToSymbol(weights, host, 0));
  SHOW(cudaMemcpyToSymbol(weights, host, 0, 100));
  SHOW(cudaMemcpyToSymbol(weights, host, 4, 0, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpyToSymbol(weights, host, 4, 0, cudaMemcpyHostToHost));
  SHOW(cudaMemcpyFromSymbol(back, weights, 4, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyToSymbol(host_variable, host, 4));
  SHOW(cudaMemcpyToSymbol("weights", host, 4));
  SHOW(cudaMemcpyToSymbol((const void *)nullptr, host, 4));
  SHOW(cudaMemcpyFromSymbol(back, (const void *)device, 4));

  size_t size = 0;
  void *address;
  SHOW(cudaGetSymbolSize(&size, weights));
  VALUE(size);
  SHOW(cudaGetSymbolSize(&size, bias));
  VALUE(size);
  SHOW(cudaGetSymbolSize(&size, host_variable));
  SHOW(cudaGetSymbolAddress(&address, host_variable));
  SHOW(cudaGetSymbolAddress(&address, weights));
  SHOW(cudaMemset(address, 0, 8));
  LAUNCH(weigh<<<1, 4>>>());
  SHOW(cudaGetSymbolAddress(&address, results));
  show_device_ints("results", (int *)address, 4);
  SHOW(cudaFree(address));
  QUIET(cudaFree(device));
}
