// Texture objects: what may be combined, and each way to fetch. Filtering has recordings of its own.
#include <initializer_list>
#include "show.h"

cudaError_t create(cudaResourceDesc resource, cudaTextureDesc description = {}) {
  cudaTextureObject_t texture;
  cudaError_t result = cudaCreateTextureObject(&texture, &resource, &description, nullptr);
  if (result == cudaSuccess) QUIET(cudaDestroyTextureObject(texture));
  return result;
}

cudaTextureObject_t texture_of(cudaResourceDesc resource, cudaTextureDesc description = {}) {
  cudaTextureObject_t texture = 0;
  QUIET(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
  return texture;
}

template <class T> cudaResourceDesc linear(void *pointer, size_t bytes) {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {pointer, cudaCreateChannelDesc<T>(), bytes};
  return resource;
}

template <class T> cudaResourceDesc pitched(void *pointer, size_t width, size_t height, size_t pitch) {
  cudaResourceDesc resource = {cudaResourceTypePitch2D};
  resource.res.pitch2D = {pointer, cudaCreateChannelDesc<T>(), width, height, pitch};
  return resource;
}

float counting[1024];

template <class T> cudaResourceDesc array(size_t width, size_t height, size_t depth, unsigned flags = 0) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
  QUIET(cudaMalloc3DArray(&resource.res.array.array, &format, make_cudaExtent(width, height, depth), flags));
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(counting, width * sizeof(T), width, height ? height : 1);
  copy.dstArray = resource.res.array.array;
  copy.extent = make_cudaExtent(width, height ? height : 1, depth ? depth : 1);
  copy.kind = cudaMemcpyHostToDevice;
  QUIET(cudaMemcpy3D(&copy));
  return resource;
}

cudaTextureDesc with(cudaTextureAddressMode mode, bool filter, bool scaled_reads = false, bool normalised = false) {
  cudaTextureDesc description = {{mode, mode, mode}, (cudaTextureFilterMode)filter, (cudaTextureReadMode)scaled_reads};
  description.normalizedCoords = normalised;
  return description;
}

__global__ void fetch(cudaTextureObject_t texture) {
  for (int i = -1; i < 6; i++) printf(" %g", tex1Dfetch<float>(texture, i));
  printf("\n");
}

__global__ void fetch_each(cudaTextureObject_t line, cudaTextureObject_t plane, cudaTextureObject_t volume,
                           cudaTextureObject_t lines, cudaTextureObject_t planes, cudaTextureObject_t cube) {
  printf("%g %g\n", tex1D<float>(line, 1.75f), tex1DLod<float>(line, 1.75f, 2.0f));
  printf("%g %g\n", tex2D<float>(plane, 1.25f, 2.0f), tex2DLod<float>(plane, 1.25f, 2.0f, 1.0f));
  printf("%g\n", tex3D<float>(volume, 1.0f, 1.25f, 0.75f));
  printf("%g %g\n", tex1DLayered<float>(lines, 1.0f, 1), tex2DLayered<float>(planes, 1.0f, 1.0f, 2));
  printf("%g %g\n", texCubemap<float>(cube, 0.2f, -1.0f, 0.4f), texCubemap<float>(cube, 3.0f, 1.0f, -2.0f));
  float4 four = tex2Dgather<float4>(plane, 1.25f, 2.0f, 0);
  printf("%g %g %g %g\n", four.x, four.y, four.z, four.w);
}

int main() {
  const cudaTextureAddressMode clamp = cudaAddressModeClamp;
  char *device;
  for (int i = 0; i < 1024; i++) counting[i] = i + 1;
  QUIET(cudaMalloc(&device, sizeof counting));
  QUIET(cudaMemcpy(device, counting, sizeof counting, cudaMemcpyHostToDevice));

  SHOW(create(linear<float>(device, 4096)));
  SHOW(create(linear<float>(device, 8192)));
  SHOW(create(linear<float>(device, 0)));
  SHOW(create(linear<float>(device, 7)));
  SHOW(create(linear<float>(device + 4, 16)));
  SHOW(create(linear<float>(device + 256, 16)));
  SHOW(create(linear<float>(device + 512, 16)));
  SHOW(create(linear<float>(nullptr, 16)));
  SHOW(create(linear<float>((void *)(((uintptr_t)counting + 511) / 512 * 512), 16)));
  SHOW(create(linear<double>(device, 16)));
  SHOW(create(linear<float>(device, 16), with(clamp, true)));
  SHOW(create(linear<int>(device, 16), with(clamp, true)));
  SHOW(create(linear<float>(device, 16), with(clamp, false, false, true)));
  SHOW(create(pitched<float>(device, 8, 4, 32)));
  SHOW(create(pitched<float>(device, 8, 4, 48)));
  SHOW(create(pitched<float>(device, 9, 4, 32)));
  SHOW(create(pitched<float>(device, 0, 4, 32)));
  SHOW(create(pitched<float>(device, 8, 0, 32)));
  SHOW(create(pitched<float>(device, 8, 400, 32)));
  SHOW(create(pitched<float>(device + 32, 8, 4, 32)));
  SHOW(create(array<int>(4, 4, 0), with(clamp, true)));
  SHOW(create(array<int>(4, 4, 0), with(clamp, false, true)));
  SHOW(create(array<int>(4, 4, 0), with(clamp, true, true)));
  SHOW(create(array<short>(4, 4, 0), with(clamp, true)));
  SHOW(create(array<short>(4, 4, 0), with(clamp, true, true)));
  SHOW(create(array<float>(4, 4, 0), with(clamp, false, true)));
  SHOW(create(array<float>(4, 4, 0), with(cudaAddressModeWrap, false)));
  SHOW(create(array<float>(4, 4, 0), with((cudaTextureAddressMode)7, false)));
  SHOW(create({cudaResourceTypeArray}));
  SHOW(create({(cudaResourceType)9}));
  SHOW(cudaDestroyTextureObject(0));

  cudaTextureObject_t texture = texture_of(linear<float>(device + 512, 18), with(cudaAddressModeMirror, false));
  cudaResourceDesc resource;
  cudaTextureDesc description;
  SHOW(cudaGetTextureObjectResourceDesc(&resource, texture));
  SHOW(cudaGetTextureObjectTextureDesc(&description, texture));
  VALUE((char *)resource.res.linear.devPtr - device);
  VALUE(description.addressMode[0]);
  fetch<<<1, 1>>>(texture);
  QUIET(cudaMemset(device + 512, 0, 4));
  fetch<<<1, 1>>>(texture);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaDestroyTextureObject(texture));
  SHOW(cudaDestroyTextureObject(texture));

  for (bool filter : {false, true}) {
    cudaTextureDesc how = with(clamp, filter);
    fetch_each<<<1, 1>>>(texture_of(array<float>(5, 0, 0), how), texture_of(pitched<float>(device, 3, 4, 32), how),
                         texture_of(array<float>(2, 3, 4), how), texture_of(array<float>(3, 0, 2, cudaArrayLayered), how),
                         texture_of(array<float>(2, 2, 3, cudaArrayLayered), how),
                         texture_of(array<float>(4, 4, 6, cudaArrayCubemap), with(clamp, filter, false, true)));
    SHOW(cudaDeviceSynchronize());
  }
}
