// Kernels that launch kernels.
#include "show.h"

#define DEVICE_SHOW(...) printf("%s -> %d\n", #__VA_ARGS__, (int)(__VA_ARGS__))

struct Mixed {
  char letter;
  double scale;
};

__global__ void fill(char add, int *values, Mixed mixed) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  values[blockIdx.x * blockDim.x + threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x] * mixed.scale + add + mixed.letter;
}

__global__ void each_launches(int *values) {
  int *mine = values + 6 * threadIdx.x;
  for (int i = 0; i < 6; i++) mine[i] = i;
  fill<<<2, 3, 3 * sizeof(int)>>>(threadIdx.x, mine, Mixed{100, 10.0});
}

__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }
__global__ void append_later(int *number, int digit) { append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, digit); }

__global__ void in_order(int *number) {
  *number = 0;
  append_later<<<1, 1, 0, cudaStreamTailLaunch>>>(number, 4);
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, 5);
  append<<<1, 1>>>(number, 1);
  append_later<<<1, 1>>>(number, 2);
  append<<<1, 1>>>(number, 3);
}

__global__ void with_events(int *number) {
  cudaStream_t first, second;
  cudaEvent_t event;
  *number = 0;
  DEVICE_SHOW(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  DEVICE_SHOW(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  DEVICE_SHOW(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  append<<<1, 1, 0, first>>>(number, 7);
  DEVICE_SHOW(cudaEventRecord(event, first));
  DEVICE_SHOW(cudaStreamWaitEvent(second, event, 0));
  append<<<1, 1, 0, second>>>(number, 8);
  DEVICE_SHOW(cudaMemcpyAsync(number + 1, number, 4, cudaMemcpyDeviceToDevice, second));
  DEVICE_SHOW(cudaMemsetAsync(number + 2, 0, 4, second));
  DEVICE_SHOW(cudaEventDestroy(event));
  DEVICE_SHOW(cudaStreamDestroy(first));
  DEVICE_SHOW(cudaStreamDestroy(second));
}

__global__ void descend(int *deepest, int depth) {
  *deepest = depth;
  if (depth < 40) descend<<<1, 1, 0, cudaStreamFireAndForget>>>(deepest, depth + 1);
}

__global__ void nothing() {}

__global__ void errors() {
  cudaStream_t stream;
  cudaEvent_t event;
  int value = -1;
  void *pointer;
  nothing<<<0, 1>>>();
  DEVICE_SHOW(cudaPeekAtLastError());
  DEVICE_SHOW(cudaGetLastError());
  DEVICE_SHOW(cudaGetLastError());
  nothing<<<1, 2048>>>();
  DEVICE_SHOW(cudaGetLastError());
  nothing<<<dim3(1, 70000), 1>>>();
  DEVICE_SHOW(cudaGetLastError());
  nothing<<<1, 1, 100000>>>();
  DEVICE_SHOW(cudaGetLastError());
  DEVICE_SHOW(cudaStreamCreateWithFlags(&stream, cudaStreamDefault));
  DEVICE_SHOW(cudaEventCreateWithFlags(&event, cudaEventDefault));
  DEVICE_SHOW(cudaGetLastError());
  DEVICE_SHOW(cudaMalloc(&pointer, 64));
  DEVICE_SHOW(cudaFree(pointer));
  DEVICE_SHOW(cudaMalloc(&pointer, 1 << 30));
  DEVICE_SHOW(cudaGetDevice(&value));
  DEVICE_SHOW(value);
  DEVICE_SHOW(cudaGetDeviceCount(&value));
  DEVICE_SHOW(value);
  printf("%s: %s\n", cudaGetErrorName(cudaErrorInvalidConfiguration), cudaGetErrorString(cudaErrorInvalidConfiguration));
  printf("%s: %s\n", cudaGetErrorName(cudaSuccess), cudaGetErrorString(cudaSuccess));
}

// Tail launches stay pending until this kernel ends.
__global__ void too_many(int *results) {
  results[0] = results[1] = 0;
  while (results[0] < 3000) {
    nothing<<<1, 1, 0, cudaStreamTailLaunch>>>();
    if ((results[1] = cudaGetLastError())) return;
    results[0]++;
  }
}

__global__ void crash(int *pointer) { *pointer = 1; }
__global__ void launches_a_crash() { crash<<<1, 1>>>(nullptr); }

int main() {
  int *values;
  QUIET(cudaMalloc(&values, 64 * sizeof(int)));
  LAUNCH(each_launches<<<1, 3>>>(values));
  show_device_ints("values", values, 18);
  LAUNCH(in_order<<<1, 1>>>(values));
  show_device_ints("order", values, 1);
  LAUNCH(with_events<<<1, 1>>>(values));
  SHOW(cudaDeviceSynchronize());
  show_device_ints("order", values, 3);
  LAUNCH(descend<<<1, 1>>>(values, 0));
  show_device_ints("depth", values, 1);
  LAUNCH(errors<<<1, 1>>>());
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 100));
  LAUNCH(too_many<<<1, 1>>>(values));
  show_device_ints("launched, and the error", values, 2);
  LAUNCH(launches_a_crash<<<1, 1>>>());
  SHOW(cudaDeviceSynchronize());
}
