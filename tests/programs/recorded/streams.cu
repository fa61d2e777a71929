// Streams: flags, priorities, ordering and host functions.
#include <initializer_list>

#include "show.h"

__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }

void append_nine(void *number) { *(int *)number = *(int *)number * 10 + 9; }

struct Call {
  cudaStream_t stream;
  cudaError_t status;
};
void note(cudaStream_t stream, cudaError_t status, void *call) { *(Call *)call = {stream, status}; }

void describe(const char *label, cudaStream_t stream) {
  unsigned flags = 99;
  int priority = 99;
  QUIET(cudaStreamGetFlags(stream, &flags));
  QUIET(cudaStreamGetPriority(stream, &priority));
  printf("%s: flags %u, priority %d\n", label, flags, priority);
}

int main() {
  cudaStream_t first, second, other;
  int least, greatest, *number;
  SHOW(cudaStreamCreate(&first));
  SHOW(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  SHOW(cudaStreamCreateWithFlags(&other, 2));
  SHOW(cudaStreamCreate(nullptr));
  describe("first", first);
  describe("second", second);
  describe("null", 0);
  describe("legacy", cudaStreamLegacy);
  describe("per thread", cudaStreamPerThread);
  SHOW(cudaStreamGetFlags(first, nullptr));
  SHOW(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  VALUE(least);
  VALUE(greatest);
  SHOW(cudaDeviceGetStreamPriorityRange(nullptr, nullptr));
  for (int priority : {-100, -2, 100}) {
    VALUE(priority);
    SHOW(cudaStreamCreateWithPriority(&other, cudaStreamNonBlocking, priority));
    describe("other", other);
    QUIET(cudaStreamDestroy(other));
  }

  cudaEvent_t event;
  Call call = {nullptr, cudaErrorUnknown};
  QUIET(cudaEventCreate(&event));
  QUIET(cudaMallocHost(&number, sizeof(int)));
  *number = 0;
  SHOW(cudaStreamQuery(first));
  SHOW(cudaStreamWaitEvent(second, event));
  LAUNCH(append<<<1, 1, 0, first>>>(number, 1));
  SHOW(cudaEventRecord(event, first));
  SHOW(cudaStreamWaitEvent(second, event));
  LAUNCH(append<<<1, 1, 0, second>>>(number, 2));
  SHOW(cudaLaunchHostFunc(second, append_nine, number));
  LAUNCH(append<<<1, 1, 0, second>>>(number, 3));
  SHOW(cudaStreamAddCallback(second, note, &call, 0));
  SHOW(cudaStreamSynchronize(second));
  SHOW(cudaStreamQuery(second));
  VALUE(*number);
  VALUE(call.stream == second);
  SHOW(call.status);

  *number = 0;
  LAUNCH(append<<<1, 1, 0, first>>>(number, 4));
  LAUNCH(append<<<1, 1, 0, cudaStreamLegacy>>>(number, 5));
  LAUNCH(append<<<1, 1, 0, cudaStreamPerThread>>>(number, 6));
  SHOW(cudaStreamSynchronize(cudaStreamPerThread));
  SHOW(cudaStreamSynchronize(cudaStreamLegacy));
  SHOW(cudaStreamQuery(0));
  VALUE(*number);

  SHOW(cudaStreamWaitEvent(first, event, 8));
  SHOW(cudaStreamWaitEvent(first, nullptr));
  SHOW(cudaStreamAddCallback(first, note, &call, 1));
  SHOW(cudaStreamAddCallback(first, nullptr, &call, 0));
  SHOW(cudaStreamDestroy(0));
  SHOW(cudaStreamDestroy(cudaStreamLegacy));
  SHOW(cudaStreamDestroy(cudaStreamPerThread));

  LAUNCH(append<<<1, 1, 0, first>>>(number, 7));
  SHOW(cudaStreamDestroy(first));
  SHOW(cudaDeviceSynchronize());
  VALUE(*number);
  SHOW(cudaStreamDestroy(second));
  QUIET(cudaEventDestroy(event));
  QUIET(cudaFreeHost(number));
}
