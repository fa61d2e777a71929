// Events: flags, recording and elapsed time.
#include "show.h"

__global__ void nothing() {}

int main() {
  cudaEvent_t start, stop, untimed;
  for (unsigned flags = 0; flags <= 8; flags++) {
    cudaError_t result = cudaEventCreateWithFlags(&start, flags);
    printf("flags %u -> %s\n", flags, cudaGetErrorName(result));
    if (result == cudaSuccess) QUIET(cudaEventDestroy(start));
  }
  SHOW(cudaEventCreate(nullptr));
  SHOW(cudaEventCreate(&start));
  SHOW(cudaEventCreateWithFlags(&stop, cudaEventBlockingSync));
  SHOW(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));

  float ms = -1;
  SHOW(cudaEventQuery(start));
  SHOW(cudaEventSynchronize(start));
  SHOW(cudaEventElapsedTime(&ms, start, stop));
  SHOW(cudaEventRecord(start));
  SHOW(cudaEventSynchronize(start));
  SHOW(cudaEventElapsedTime(&ms, start, stop));
  SHOW(cudaEventElapsedTime(&ms, stop, start));
  VALUE(ms == -1);

  LAUNCH(nothing<<<1, 1>>>());
  SHOW(cudaEventRecord(untimed));
  SHOW(cudaEventRecordWithFlags(stop, 0, cudaEventRecordDefault));
  SHOW(cudaEventSynchronize(stop));
  SHOW(cudaEventQuery(stop));
  SHOW(cudaEventQuery(untimed));
  SHOW(cudaEventElapsedTime(&ms, start, stop));
  VALUE(ms > 0);
  SHOW(cudaEventElapsedTime(&ms, stop, start));
  VALUE(ms < 0);
  SHOW(cudaEventElapsedTime(&ms, start, start));
  VALUE(ms == 0);
  SHOW(cudaEventElapsedTime(&ms, start, untimed));
  SHOW(cudaEventElapsedTime(nullptr, start, stop));

  SHOW(cudaEventRecordWithFlags(stop, 0, 8));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaEventQuery(nullptr));
  SHOW(cudaEventSynchronize(nullptr));
  SHOW(cudaEventElapsedTime(&ms, nullptr, stop));
  SHOW(cudaEventDestroy(nullptr));
  SHOW(cudaEventDestroy(start));
  SHOW(cudaEventDestroy(stop));
  SHOW(cudaEventDestroy(untimed));
}
