// Every cudaMemcpyKind with every sort of source and destination.
#include <initializer_list>

#include "show.h"

const char *kinds[] = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"};
const char *sorts[] = {"pageable", "pinned", "device", "managed"};

int main() {
  const size_t bytes = 4 * sizeof(int);
  int *from[4], *to[4];
  for (int **buffers : {from, to}) {
    buffers[0] = (int *)malloc(bytes);
    QUIET(cudaMallocHost(&buffers[1], bytes));
    QUIET(cudaMalloc(&buffers[2], bytes));
    QUIET(cudaMallocManaged(&buffers[3], bytes));
  }
  for (int kind = 0; kind < 5; kind++)
    for (int s = 0; s < 4; s++)
      for (int d = 0; d < 4; d++) {
        int data[4] = {1, kind, s, d}, seen[4] = {};
        QUIET(cudaMemcpy(from[s], data, bytes, cudaMemcpyDefault));
        QUIET(cudaMemcpy(to[d], seen, bytes, cudaMemcpyDefault));
        QUIET(cudaDeviceSynchronize());
        cudaError_t result = cudaMemcpy(to[d], from[s], bytes, (cudaMemcpyKind)kind);
        QUIET(cudaDeviceSynchronize());
        QUIET(cudaMemcpy(seen, to[d], bytes, cudaMemcpyDefault));
        printf("%s, %s to %s -> %s, %s\n", kinds[kind], sorts[s], sorts[d],
               cudaGetErrorName(result), memcmp(data, seen, bytes) ? "not copied" : "copied");
      }
  for (int **buffers : {from, to}) {
    free(buffers[0]);
    QUIET(cudaFreeHost(buffers[1]));
    QUIET(cudaFree(buffers[2]));
    QUIET(cudaFree(buffers[3]));
  }
}
