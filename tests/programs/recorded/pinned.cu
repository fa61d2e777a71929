// Page-locked host memory, and kernels that use it in place.
#include "show.h"

__global__ void fill(int *values, int first) { values[threadIdx.x] = first + threadIdx.x; }

int main() {
  int *pinned, *device, *mapped = nullptr, *pageable = (int *)aligned_alloc(4096, 8192);
  unsigned flags = 99;
  void *p = pageable;
  memset(pageable, 0, 8192);
  QUIET(cudaMalloc(&device, 16));

  // One at a time: small allocations that are alive together can share their flags.
  for (unsigned asked = 0; asked < 8; asked++) {
    VALUE(asked);
    SHOW(cudaHostAlloc(&p, 16, asked));
    QUIET(cudaHostGetFlags(&flags, p));
    VALUE(flags);
    QUIET(cudaFreeHost(p));
  }

  SHOW(cudaMallocHost(&p, 0));
  VALUE(p == nullptr);
  SHOW(cudaMallocHost((void **)nullptr, 16));
  SHOW(cudaMallocHost(&pinned, 16));
  VALUE((uintptr_t)pinned % 256);
  SHOW(cudaHostGetFlags(&flags, pinned));
  VALUE(flags);
  SHOW(cudaHostGetDevicePointer(&mapped, pinned + 1, 0));
  VALUE(mapped == pinned + 1);
  SHOW(cudaHostGetDevicePointer(&mapped, pinned, 1));
  LAUNCH(fill<<<1, 4>>>(pinned, 10));
  SHOW(cudaDeviceSynchronize());
  show_ints("pinned", pinned, 4);
  SHOW(cudaMemset(pinned, 0, 8));
  SHOW(cudaMemcpyAsync(device, pinned, 16, cudaMemcpyHostToDevice));
  show_device_ints("device", device, 4);

  SHOW(cudaHostAlloc(&p, 16, 0x100));
  SHOW(cudaHostGetFlags(&flags, pageable));
  SHOW(cudaHostGetFlags(&flags, device));
  SHOW(cudaHostGetDevicePointer(&mapped, pageable, 0));
  SHOW(cudaHostGetDevicePointer(&mapped, device, 0));

  SHOW(cudaHostUnregister(pageable));
  SHOW(cudaHostRegister(nullptr, 4096, 0));
  SHOW(cudaHostRegister(pageable, 0, 0));
  SHOW(cudaHostRegister(pageable, 4096, 0x100));
  SHOW(cudaHostRegister(pinned, 16, 0));
  SHOW(cudaHostRegister(pageable, 4096, cudaHostRegisterDefault));
  SHOW(cudaHostRegister(pageable, 4096, cudaHostRegisterDefault));
  SHOW(cudaHostRegister(pageable + 512, 4096, cudaHostRegisterDefault));
  SHOW(cudaHostGetFlags(&flags, pageable));
  VALUE(flags);
  SHOW(cudaHostGetDevicePointer(&mapped, pageable, 0));
  VALUE(mapped == pageable);
  LAUNCH(fill<<<1, 4>>>(mapped, 20));
  SHOW(cudaDeviceSynchronize());
  show_ints("pageable", pageable, 4);
  SHOW(cudaFreeHost(pageable));
  SHOW(cudaHostUnregister(pageable + 1));
  SHOW(cudaHostUnregister(pageable));
  SHOW(cudaHostUnregister(pageable));
  SHOW(cudaHostUnregister(pinned));

  SHOW(cudaFreeHost(nullptr));
  SHOW(cudaFreeHost(pageable));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(pinned + 1));
  SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(pinned));
  SHOW(cudaFreeHost(pinned));
  SHOW(cudaFree(device));
  free(pageable);
}
