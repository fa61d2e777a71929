// cudaPointerGetAttributes of every sort of pointer.
#include "show.h"

__device__ int device_variable;
__constant__ int constant_variable;
__managed__ int managed_variable;

const char *relation(const void *reported, const void *asked) {
  return !reported ? "null" : reported == asked ? "same" : "other";
}

void describe(const char *label, const void *pointer) {
  cudaPointerAttributes a = {};
  cudaError_t result = cudaPointerGetAttributes(&a, pointer);
  printf("%s -> %s, type %d, device %d, devicePointer %s, hostPointer %s\n", label,
         cudaGetErrorName(result), a.type, a.device, relation(a.devicePointer, pointer),
         relation(a.hostPointer, pointer));
}

int main() {
  char *device, *pinned, *managed, *pooled;
  char *pageable = (char *)calloc(100, 1), *registered = (char *)aligned_alloc(4096, 4096);
  void *symbol;
  QUIET(cudaMalloc(&device, 100));
  QUIET(cudaMallocHost(&pinned, 100));
  QUIET(cudaMallocManaged(&managed, 100));
  QUIET(cudaMallocAsync(&pooled, 100, 0));
  QUIET(cudaHostRegister(registered, 4096, 0));
  describe("null", nullptr);
  describe("pageable", pageable);
  describe("device", device);
  describe("inside device", device + 99);
  describe("just past device", device + 100);
  describe("pinned", pinned);
  describe("inside pinned", pinned + 50);
  describe("managed", managed);
  describe("inside managed", managed + 50);
  describe("stream-ordered", pooled);
  describe("registered", registered);
  describe("inside registered", registered + 50);
  QUIET(cudaGetSymbolAddress(&symbol, device_variable));
  describe("__device__ variable", symbol);
  QUIET(cudaGetSymbolAddress(&symbol, constant_variable));
  describe("__constant__ variable", symbol);
  describe("__managed__ variable", &managed_variable);
  SHOW(cudaPointerGetAttributes(nullptr, device));

  QUIET(cudaFree(device));
  QUIET(cudaFreeHost(pinned));
  QUIET(cudaFree(managed));
  QUIET(cudaFreeAsync(pooled, 0));
  QUIET(cudaHostUnregister(registered));
  QUIET(cudaDeviceSynchronize());
  describe("freed device", device);
  describe("freed pinned", pinned);
  describe("freed managed", managed);
  describe("unregistered", registered);
  free(pageable);
  free(registered);
}
