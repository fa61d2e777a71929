// Where a kernel's printf lands among the host's, when standard output is a pipe.
#include "show.h"

// The driver prints a kernel's output soon after the kernel ends, whatever the host is doing.
// So this one dawdles: it is still running after any call that does not wait for it.
__global__ void say(int step) {
  for (int i = 0; i < 50; i++) __nanosleep(1000000);
  printf("kernel %d\n", step);
}

__global__ void lanes() {
  printf("lane %d, first\n", threadIdx.x);
  printf("lane %d, second\n", threadIdx.x);
}

// Launches a kernel that prints, makes the call, and then synchronises.
#define AROUND(...)                     \
  do {                                  \
    say<<<1, 1>>>(++step);              \
    printf("launched %d\n", step);      \
    SHOW(__VA_ARGS__);                  \
    QUIET(cudaDeviceSynchronize());     \
    printf("synchronised %d\n", step);  \
  } while (0)

int main() {
  int step = 0, host = 0, *device, *spare, *pinned;
  cudaEvent_t event;
  QUIET(cudaMalloc(&device, 4));
  QUIET(cudaMallocHost(&pinned, 4));
  QUIET(cudaMemset(device, 0, 4));
  QUIET(cudaEventCreate(&event));
  AROUND(cudaGetLastError());
  AROUND(cudaDeviceSynchronize());
  AROUND(cudaStreamSynchronize(0));
  AROUND(cudaEventRecord(event));
  AROUND((cudaEventRecord(event), cudaEventSynchronize(event)));
  AROUND(cudaMemcpy(&host, device, 4, cudaMemcpyDeviceToHost));
  AROUND(cudaMemcpy(device, &host, 4, cudaMemcpyHostToDevice));
  AROUND(cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost));
  AROUND(cudaMemset(device, 0, 4));
  AROUND(cudaMalloc(&spare, 4));
  AROUND(cudaMemcpy(spare, device, 4, cudaMemcpyDeviceToDevice));
  AROUND(cudaFree(spare));
  AROUND(cudaFreeHost(pinned));

  say<<<1, 1>>>(100);
  lanes<<<1, 3>>>();
  say<<<1, 1>>>(101);
  SHOW(cudaDeviceSynchronize());
  QUIET(cudaEventDestroy(event));
  QUIET(cudaFree(device));
  AROUND(cudaDeviceReset());
}
