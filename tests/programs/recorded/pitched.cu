// Two- and three-dimensional allocations, copies and sets.
#include <initializer_list>

#include "show.h"

__global__ void negate(char *base, size_t pitch) {
  ((int *)(base + threadIdx.y * pitch))[threadIdx.x] *= -1;
}

int main() {
  char *a;
  size_t pitch;
  for (size_t width : {0, 1, 100, 512, 513, 1024, 4000, 100000}) {
    pitch = 99;
    cudaError_t result = cudaMallocPitch(&a, &pitch, width, 3);
    printf("width %zu -> %s, pitch %zu, null %d\n", width, cudaGetErrorName(result), pitch, !a);
    QUIET(cudaFree(a));
  }
  SHOW(cudaMallocPitch(&a, &pitch, 16, 0));
  VALUE(a == nullptr);
  VALUE(pitch);
  SHOW(cudaMallocPitch(&a, &pitch, 1 << 20, 1 << 20));
  SHOW(cudaMallocPitch(&a, nullptr, 16, 3));

  int host[24], back[24] = {};
  for (int i = 0; i < 24; i++) host[i] = i + 1;
  SHOW(cudaMallocPitch(&a, &pitch, 16, 3));
  SHOW(cudaMemcpy2D(a, pitch, host, 16, 16, 3, cudaMemcpyHostToDevice));
  LAUNCH(negate<<<1, dim3(4, 3)>>>(a, pitch));
  SHOW(cudaMemset2D(a + 4, pitch, 0, 8, 2));
  SHOW(cudaMemcpy2D(back, 20, a, pitch, 16, 3, cudaMemcpyDeviceToHost));
  show_ints("back", back, 15);
  SHOW(cudaMemset2DAsync(a, pitch, 0, 4, 3));
  SHOW(cudaMemcpy2DAsync(back, 16, a, pitch, 16, 3, cudaMemcpyDefault));
  SHOW(cudaDeviceSynchronize());
  show_ints("back", back, 12);
  SHOW(cudaMemcpy2D(a, 8, host, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, pitch, host, 8, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, 8, host, 8, 16, 1, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, pitch, host, 16, 16, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, pitch, host, 16, 0, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, pitch, host, 16, 16, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(a, pitch, host, 16, 16, 3, (cudaMemcpyKind)7));
  SHOW(cudaMemset2D(a, 8, 0, 16, 3));
  SHOW(cudaMemset2D(a, pitch, 0, 16, 4));
  SHOW(cudaMemset2D(a, pitch, 0, 0, 3));
  SHOW(cudaFree(a));

  cudaExtent whole = make_cudaExtent(16, 3, 2);
  cudaPitchedPtr box;
  SHOW(cudaMalloc3D(&box, whole));
  VALUE(box.pitch);
  VALUE(box.xsize);
  VALUE(box.ysize);
  cudaMemcpy3DParms in = {}, out = {};
  in.srcPtr = make_cudaPitchedPtr(host, 16, 16, 3);
  in.dstPtr = out.srcPtr = box;
  out.dstPtr = make_cudaPitchedPtr(back, 16, 16, 3);
  in.extent = out.extent = whole;
  in.kind = cudaMemcpyHostToDevice;
  out.kind = cudaMemcpyDeviceToHost;
  SHOW(cudaMemcpy3D(&in));
  SHOW(cudaMemset3D(box, 0, make_cudaExtent(4, 2, 2)));
  SHOW(cudaMemcpy3D(&out));
  show_ints("back", back, 24);

  cudaMemcpy3DParms part = out;
  part.srcPos = make_cudaPos(8, 1, 1);
  part.dstPos = make_cudaPos(4, 0, 0);
  part.extent = make_cudaExtent(8, 2, 1);
  memset(back, 0, sizeof back);
  SHOW(cudaMemcpy3DAsync(&part));
  SHOW(cudaDeviceSynchronize());
  show_ints("back", back, 24);

  cudaMemcpy3DParms narrow = in, deep = in, tall = in, empty = in, no_source = in;
  narrow.srcPtr.pitch = 8;
  deep.dstPos.z = 1;
  tall.extent.height = 4;
  empty.extent.depth = 0;
  no_source.srcPtr.ptr = nullptr;
  SHOW(cudaMemcpy3D(&narrow));
  SHOW(cudaMemcpy3D(&deep));
  SHOW(cudaMemcpy3D(&tall));
  SHOW(cudaMemcpy3D(&empty));
  SHOW(cudaMemcpy3D(&no_source));
  SHOW(cudaMemset3D(box, 0, make_cudaExtent(16, 3, 3)));
  SHOW(cudaFree(box.ptr));
}
