// CUDA arrays: making them, and copying to and from them.
#include <initializer_list>
#include "show.h"

cudaError_t make(cudaChannelFormatDesc format, size_t width, size_t height, size_t depth, unsigned flags = 0) {
  cudaArray_t array;
  cudaError_t result = cudaMalloc3DArray(&array, &format, make_cudaExtent(width, height, depth), flags);
  if (result == cudaSuccess) QUIET(cudaFreeArray(array));
  return result;
}

void describe(cudaArray_t array) {
  cudaChannelFormatDesc format;
  cudaExtent extent;
  unsigned flags;
  QUIET(cudaArrayGetInfo(&format, &extent, &flags, array));
  printf("%zu x %zu x %zu, flags %u, ", extent.width, extent.height, extent.depth, flags);
  QUIET(cudaGetChannelDesc(&format, array));
  printf("bits %d %d %d %d, kind %d\n", format.x, format.y, format.z, format.w, format.f);
}

int main() {
  const cudaChannelFormatDesc ints = cudaCreateChannelDesc<int>();
  const cudaChannelFormatKind real = cudaChannelFormatKindFloat, whole = cudaChannelFormatKindUnsigned;
  SHOW(make(cudaCreateChannelDesc(8, 8, 8, 0, whole), 4, 4, 0));
  SHOW(make(cudaCreateChannelDesc(8, 16, 0, 0, whole), 4, 4, 0));
  SHOW(make(cudaCreateChannelDesc(8, 0, 0, 0, real), 4, 4, 0));
  SHOW(make(cudaCreateChannelDesc(64, 0, 0, 0, real), 4, 4, 0));
  SHOW(make(cudaCreateChannelDesc<double>(), 4, 4, 0));
  SHOW(make(cudaCreateChannelDescHalf2(), 4, 4, 0));
  SHOW(make(ints, 0, 0, 0));
  SHOW(make(ints, 0, 4, 0));
  SHOW(make(ints, 4, 0, 4));
  SHOW(make(ints, 4, 0, 4, cudaArrayLayered));
  SHOW(make(ints, 4, 4, 0, cudaArrayLayered));
  SHOW(make(ints, 4, 4, 2049, cudaArrayLayered));
  SHOW(make(ints, 131072, 0, 0));
  SHOW(make(ints, 131073, 0, 0));
  SHOW(make(ints, 32769, 0, 0, cudaArraySurfaceLoadStore));
  SHOW(make(ints, 1, 65537, 0));
  SHOW(make(ints, 16385, 1, 1));
  SHOW(make(ints, 1, 1, 32768));
  SHOW(make(ints, 1, 1, 32769));
  SHOW(make(ints, 4, 4, 6, cudaArrayCubemap));
  SHOW(make(ints, 4, 5, 6, cudaArrayCubemap));
  SHOW(make(ints, 4, 4, 12, cudaArrayCubemap));
  SHOW(make(ints, 4, 4, 12, cudaArrayCubemap | cudaArrayLayered));
  SHOW(make(ints, 4, 4, 13, cudaArrayCubemap | cudaArrayLayered));
  SHOW(make(ints, 4, 4, 0, cudaArrayTextureGather));
  SHOW(make(ints, 4, 4, 4, cudaArrayTextureGather));
  SHOW(make(ints, 4, 4, 0, 1 << 20));

  int counting[64], back[64] = {}, *device;
  for (int i = 0; i < 64; i++) counting[i] = i;
  QUIET(cudaMalloc(&device, sizeof counting));
  cudaArray_t line, plane, other, volume, layers;
  SHOW(cudaMallocArray(&line, &ints, 0, 0));
  SHOW(cudaMallocArray(&line, &ints, 4, 4, cudaArrayLayered));
  SHOW(cudaMallocArray(&line, &ints, 6));
  SHOW(cudaMallocArray(&plane, &ints, 4, 3, cudaArraySurfaceLoadStore));
  SHOW(cudaMallocArray(&other, &ints, 4, 3));
  SHOW(cudaMalloc3DArray(&volume, &ints, make_cudaExtent(2, 3, 4)));
  SHOW(cudaMalloc3DArray(&layers, &ints, make_cudaExtent(3, 0, 2), cudaArrayLayered));
  for (cudaArray_t array : {line, plane, volume, layers}) describe(array);

  SHOW(cudaMemcpy2DToArray(plane, 0, 0, counting, 20, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArrayAsync(plane, 4, 1, counting + 50, 8, 8, 2, cudaMemcpyDefault));
  SHOW(cudaMemcpy2DFromArray(back, 16, plane, 0, 0, 16, 3, cudaMemcpyDeviceToHost));
  show_ints("plane", back, 12);
  SHOW(cudaMemcpy2DToArray(plane, 4, 0, counting, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(plane, 0, 1, counting, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(plane, 0, 0, counting, 4, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(plane, 0, 0, counting, 16, 3, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(plane, 1, 0, counting, 16, 4, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(plane, 0, 0, counting, 16, 16, 3, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy2DToArray(plane, 0, 0, counting, 16, 16, 3, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy2DFromArray(back, 16, plane, 0, 0, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(nullptr, 0, 0, counting, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2DToArray(line, 0, 0, counting, 24, 24, 1, cudaMemcpyHostToDevice));

  SHOW(cudaMemcpyToArray(plane, 0, 0, counting, 48, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyToArray(plane, 8, 0, counting + 20, 28, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyToArray(plane, 0, 0, counting, 52, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyArrayToArray(other, 0, 0, plane, 0, 0, 48));
  SHOW(cudaMemcpy2DArrayToArray(other, 0, 2, plane, 8, 0, 8, 1));
  SHOW(cudaMemcpyFromArray(device, other, 0, 0, 48, cudaMemcpyDeviceToDevice));
  show_device_ints("other", device, 12);

  cudaMemcpy3DParms in = {}, out = {};
  in.srcPtr = make_cudaPitchedPtr(counting, 12, 3, 4);
  in.dstArray = volume;
  in.extent = make_cudaExtent(2, 3, 4);
  in.kind = cudaMemcpyHostToDevice;
  SHOW(cudaMemcpy3D(&in));
  out.srcArray = volume;
  out.srcPos = make_cudaPos(1, 1, 1);
  out.dstPtr = make_cudaPitchedPtr(back, 8, 2, 2);
  out.dstPos = make_cudaPos(4, 0, 0);
  out.extent = make_cudaExtent(1, 2, 3);
  out.kind = cudaMemcpyDeviceToHost;
  SHOW(cudaMemcpy3D(&out));
  out.dstPtr.pitch = 32;
  SHOW(cudaMemcpy3D(&out));
  show_ints("part of the volume", back, 48);
  in.extent = make_cudaExtent(2 * sizeof(int), 3, 4);
  SHOW(cudaMemcpy3D(&in));
  in.extent = make_cudaExtent(2, 3, 5);
  SHOW(cudaMemcpy3D(&in));
  in.dstArray = layers;
  in.extent = make_cudaExtent(3, 1, 2);
  SHOW(cudaMemcpy3D(&in));
  in.dstPtr = out.dstPtr;
  SHOW(cudaMemcpy3D(&in));

  SHOW(cudaFreeArray(nullptr));
  for (cudaArray_t array : {line, plane, other, volume, layers}) SHOW(cudaFreeArray(array));
}
