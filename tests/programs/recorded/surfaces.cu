// Surface objects: reads and writes, and what each boundary mode does outside.
#include "show.h"

cudaResourceDesc array(size_t width, size_t height, size_t depth, unsigned flags) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  QUIET(cudaMalloc3DArray(&resource.res.array.array, &format, make_cudaExtent(width, height, depth), flags));
  return resource;
}

cudaSurfaceObject_t surface_of(cudaResourceDesc resource) {
  cudaSurfaceObject_t surface = 0;
  QUIET(cudaCreateSurfaceObject(&surface, &resource));
  return surface;
}

__global__ void fill(cudaSurfaceObject_t plane) {
  surf2Dwrite(int(0x01010100 * (threadIdx.y + 1) + threadIdx.x), plane, 4 * threadIdx.x, threadIdx.y);
}

template <cudaSurfaceBoundaryMode mode> __global__ void read_around(cudaSurfaceObject_t plane) {
  for (int y = -1; y < 4; y += 2) {
    for (int x = -8; x < 32; x += 8) {
      int2 pair = surf2Dread<int2>(plane, x, y, mode);
      printf(" %x,%x,%x,%x", surf2Dread<int>(plane, x, y, mode), surf2Dread<unsigned char>(plane, x, y, mode), pair.x, pair.y);
    }
    printf("\n");
  }
}

__global__ void write_around(cudaSurfaceObject_t plane) {
  surf2Dwrite(1, plane, 40, 0, cudaBoundaryModeZero);
  surf2Dwrite(2, plane, 40, 1, cudaBoundaryModeClamp);
  surf2Dwrite(3, plane, -4, -1, cudaBoundaryModeClamp);
  surf2Dwrite(make_short2(4, 0), plane, 4, 2);
  surf2Dwrite(make_uchar4(5, 0, 0, 0), plane, 8, 2);
  surf2Dwrite(make_int2(6, 7), plane, 8, 0);
}

__global__ void write_each(cudaSurfaceObject_t line, cudaSurfaceObject_t volume, cudaSurfaceObject_t lines,
                           cudaSurfaceObject_t planes) {
  surf1Dwrite(make_int4(1, 2, 3, 4), line, 16);
  surf3Dwrite(5, volume, 4, 2, 3);
  surf1DLayeredwrite(6, lines, 8, 1);
  surf2DLayeredwrite(7, planes, 4, 1, 2);
}

__global__ void read_each(cudaSurfaceObject_t line, cudaSurfaceObject_t volume, cudaSurfaceObject_t lines,
                          cudaSurfaceObject_t planes) {
  printf("%d %d ", surf1Dread<int>(line, 24), surf3Dread<int>(volume, 4, 2, 3));
  printf("%d %d\n", surf1DLayeredread<int>(lines, 8, 1), surf2DLayeredread<int>(planes, 4, 1, 2));
  printf("%d ", surf3Dread<int>(volume, 4, 2, 9, cudaBoundaryModeClamp));
  printf("%d ", surf2DLayeredread<int>(planes, 4, 1, 9, cudaBoundaryModeClamp));
  printf("%d\n", surf2DLayeredread<int>(planes, 4, 1, 9, cudaBoundaryModeZero));
}

__global__ void write_outside(cudaSurfaceObject_t plane) { surf2Dwrite(1, plane, 20, 0); }

int main() {
  const unsigned usable = cudaArraySurfaceLoadStore;
  cudaSurfaceObject_t surface;
  cudaResourceDesc plain = array(4, 4, 0, 0), linear = {cudaResourceTypeLinear}, resource = array(5, 3, 0, usable);
  QUIET(cudaMalloc(&linear.res.linear.devPtr, 64));
  linear.res.linear.desc = cudaCreateChannelDesc<int>();
  linear.res.linear.sizeInBytes = 64;
  SHOW(cudaCreateSurfaceObject(&surface, &plain));
  SHOW(cudaCreateSurfaceObject(&surface, &linear));
  SHOW(cudaCreateSurfaceObject(&surface, &resource));
  SHOW(cudaGetSurfaceObjectResourceDesc(&plain, surface));
  VALUE(plain.res.array.array == resource.res.array.array);
  SHOW(cudaDestroySurfaceObject(surface));
  SHOW(cudaDestroySurfaceObject(0));

  int back[15];
  surface = surface_of(resource);
  fill<<<1, dim3(5, 3)>>>(surface);
  read_around<cudaBoundaryModeZero><<<1, 1>>>(surface);
  read_around<cudaBoundaryModeClamp><<<1, 1>>>(surface);
  write_around<<<1, 1>>>(surface);
  SHOW(cudaDeviceSynchronize());
  QUIET(cudaMemcpy2DFromArray(back, 20, resource.res.array.array, 0, 0, 20, 3, cudaMemcpyDeviceToHost));
  show_ints("plane", back, 15);

  cudaSurfaceObject_t line = surface_of(array(8, 0, 0, usable)), volume = surface_of(array(2, 3, 4, usable));
  cudaSurfaceObject_t lines = surface_of(array(3, 0, 2, usable | cudaArrayLayered));
  cudaSurfaceObject_t planes = surface_of(array(2, 2, 3, usable | cudaArrayLayered));
  write_each<<<1, 1>>>(line, volume, lines, planes);
  read_each<<<1, 1>>>(line, volume, lines, planes);
  SHOW(cudaDeviceSynchronize());
  write_outside<<<1, 1>>>(surface);
  SHOW(cudaDeviceSynchronize());
}
