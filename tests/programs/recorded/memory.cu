// Allocating, freeing, copying and setting device memory.
#include "show.h"

int main() {
  int host[8] = {1, 2, 3, 4, 5, 6, 7, 8}, back[8] = {};
  static char large[4096];
  int *a, *b;
  void *p = host;
  SHOW(cudaMalloc(&p, 0));
  VALUE(p == nullptr);
  p = host;
  SHOW(cudaMalloc(&p, (size_t)1 << 40));
  VALUE(p == nullptr);
  SHOW(cudaMalloc(&p, SIZE_MAX));
  SHOW(cudaMalloc((void **)nullptr, 16));
  SHOW(cudaMalloc(&a, 32));
  SHOW(cudaMalloc(&b, 32));
  VALUE((uintptr_t)a % 256);
  VALUE((uintptr_t)b % 256);

  SHOW(cudaMemcpy(back, host, 32, cudaMemcpyHostToHost));
  show_ints("back", back, 8);
  SHOW(cudaMemcpy(a, host, 32, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(b, a, 32, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(back, b + 4, 16, cudaMemcpyDeviceToHost));
  show_ints("back", back, 8);
  SHOW(cudaMemcpy(a + 2, host, 8, cudaMemcpyDefault));
  SHOW(cudaMemcpy(back, a, 32, cudaMemcpyDefault));
  show_ints("back", back, 8);
  SHOW(cudaMemset(a, 0x101, 32));
  SHOW(cudaMemset((char *)a + 5, 0, 7));
  SHOW(cudaMemsetAsync(a + 7, -1, 4));
  show_device_ints("a", a, 8);

  SHOW(cudaMemcpy(a, large, 33, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(a, large, 4096, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(a + 4, large, 32, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(large, a, 33, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(b, a + 1, 32, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpyAsync(a, large, 33, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(a, 0, 33));
  SHOW(cudaMemset(a, 0, 4096));
  show_device_ints("a", a, 8);

  SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(a, nullptr, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, a, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(back, nullptr, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(a, nullptr, 4, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemset(nullptr, 0, 4));
  SHOW(cudaMemset(back, 0, 4));
  SHOW(cudaMemcpy(a, host, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(a, 0, 0));
  SHOW(cudaMemset(nullptr, 0, 0));
  SHOW(cudaMemcpy(a, host, 4, (cudaMemcpyKind)7));
  SHOW(cudaMemcpy(a, host, 0, (cudaMemcpyKind)7));

  size_t before, after, total;
  SHOW(cudaMemGetInfo(&before, &total));
  SHOW(cudaMalloc(&p, 64 << 20));
  SHOW(cudaMemGetInfo(&after, &total));
  VALUE(before <= total);
  VALUE(after < before);
  SHOW(cudaFree(p));

  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(host));
  SHOW(cudaFree(a + 1));
  SHOW(cudaFree(a));
  SHOW(cudaFree(a));
  SHOW(cudaMemcpy(a, host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(a, 0, 4));
  SHOW(cudaFree(b));
}
