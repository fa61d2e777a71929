// Every bit of many texture fetches, with random formats, modes, texels and coordinates. Each case prints a hash.
#include <cmath>
#include <initializer_list>
#include <vector>
#include <cuda_fp16.h>
#include "show.h"

enum Fetch { LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, GATHER };
const char *NAMES[] = {"line", "plane", "volume", "lines", "planes", "cube", "cubes", "gather"};
const int FETCHES = 1024;

unsigned below(unsigned count) {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 32) % count;
}

float fraction() { return below(1 << 24) / 8388608.0f - 1; }

float special() {
  const float values[] = {0.0f, -0.0f, 1.0f, -1.0f, 1e-40f, -2e-38f, 3e38f, -1e9f, 1e-7f, INFINITY, -INFINITY, NAN};
  return values[below(12)];
}

// Anywhere around the texture, or within a few ulps of where a weight or the texel changes.
float coordinate(size_t extent, bool is_normalised) {
  if (below(32) == 0) return special();
  float reach = below(3) ? 0.5f : 3.0f;
  float x = below(2) ? (0.5f + fraction() * reach) * extent : below(512 * extent) / 512.0f;
  if (is_normalised) x /= extent;
  for (int steps = below(3); steps; steps--) x = nextafterf(x, below(2) ? 1e9f : -1e9f);
  return x;
}

template <class T> __global__ void fetch(Fetch kind, cudaTextureObject_t texture, float4 *data) {
  float4 at = data[threadIdx.x];
  T &result = ((T *)data)[threadIdx.x];
  if (kind == LINE) result = tex1D<T>(texture, at.x);
  if (kind == PLANE) result = tex2D<T>(texture, at.x, at.y);
  if (kind == VOLUME) result = tex3D<T>(texture, at.x, at.y, at.z);
  if (kind == LINES) result = tex1DLayered<T>(texture, at.x, at.w);
  if (kind == PLANES) result = tex2DLayered<T>(texture, at.x, at.y, at.w);
  if (kind == CUBE) result = texCubemap<T>(texture, at.x, at.y, at.z);
  if (kind == CUBES) result = texCubemapLayered<T>(texture, at.x, at.y, at.z, at.w);
  if (kind == GATHER) result = tex2Dgather<T>(texture, at.x, at.y, 0);
}

cudaArray_t random_array(cudaChannelFormatDesc format, cudaExtent extent, unsigned flags) {
  cudaExtent whole = {extent.width, extent.height ? extent.height : 1, extent.depth ? extent.depth : 1};
  size_t row = whole.width * (format.x + format.y + format.z + format.w) / 8;
  std::vector<unsigned char> bytes(row * whole.height * whole.depth);
  for (size_t at = 0, spread = 1 + below(24); at < bytes.size(); at += format.x / 8) {
    float real = fraction();
    real = below(64) ? ldexpf(real, -(int)below(spread)) : special();
    __half half = real;
    unsigned integer = below(~0u);
    bool is_real = format.f == cudaChannelFormatKindFloat;
    memcpy(&bytes[at], !is_real ? (void *)&integer : format.x == 16 ? (void *)&half : &real, format.x / 8);
  }
  cudaMemcpy3DParms copy = {};
  QUIET(cudaMalloc3DArray(&copy.dstArray, &format, extent, flags));
  copy.srcPtr = make_cudaPitchedPtr(bytes.data(), row, whole.width, whole.height);
  copy.extent = whole;
  copy.kind = cudaMemcpyHostToDevice;
  QUIET(cudaMemcpy3D(&copy));
  return copy.dstArray;
}

void show_case(Fetch kind, int bits, int type, cudaExtent extent, unsigned flags, bool must_be_normalised = false) {
  int channels = 1 << below(3);
  cudaChannelFormatDesc format = {bits, bits * (channels > 1), bits * (channels > 2), bits * (channels > 2),
                                  (cudaChannelFormatKind)type};
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = random_array(format, extent, flags);
  cudaTextureDesc how = {};
  for (cudaTextureAddressMode &mode : how.addressMode) mode = (cudaTextureAddressMode)below(4);
  for (float &colour : how.borderColor) colour = fraction() * 1.125f;
  bool is_real = type == cudaChannelFormatKindFloat, gives_floats = is_real || (bits < 32 && below(6));
  how.readMode = (cudaTextureReadMode)(gives_floats && !is_real);
  how.filterMode = (cudaTextureFilterMode)(gives_floats && below(4));
  how.normalizedCoords = must_be_normalised || below(2);

  float4 data[FETCHES], *device;
  for (float4 &at : data) {
    bool is_direction = kind == CUBE || kind == CUBES;
    at.x = is_direction ? fraction() : coordinate(extent.width, how.normalizedCoords);
    at.y = is_direction ? fraction() : coordinate(extent.height + !extent.height, how.normalizedCoords);
    at.z = is_direction ? fraction() : coordinate(extent.depth + !extent.depth, how.normalizedCoords);
    at.w = (int)below(6) - 1;
  }
  cudaTextureObject_t texture;
  QUIET(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
  QUIET(cudaMalloc(&device, sizeof data));
  QUIET(cudaMemcpy(device, data, sizeof data, cudaMemcpyHostToDevice));
  (gives_floats ? fetch<float4> : fetch<int4>)<<<1, FETCHES>>>(kind, texture, device);
  QUIET(cudaMemcpy(data, device, sizeof data, cudaMemcpyDeviceToHost));
  unsigned hash = 0;
  for (size_t at = 0; at < sizeof data; at++) hash = (hash ^ ((unsigned char *)data)[at]) * 16777619;
  printf("%s %zux%zux%zu, %d of %c%d, filter %d, normalised %d: %08x\n", NAMES[kind], extent.width, extent.height,
         extent.depth, channels, "suf"[type], bits, how.filterMode, how.normalizedCoords, hash);
  QUIET(cudaDestroyTextureObject(texture));
  QUIET(cudaFreeArray(resource.res.array.array));
  QUIET(cudaFree(device));
}

int main() {
  for (int type : {2, 2, 2, 0, 1}) {
    for (int bits = type == 2 ? 16 : 8; bits <= 32; bits *= 2) {
      size_t width = 1 + below(40), height = 1 + below(20), depth = 1 + below(5);
      show_case(LINE, bits, type, {width * height, 0, 0}, 0);
      show_case(PLANE, bits, type, {width, height, 0}, 0);
      show_case(VOLUME, bits, type, {width, height, depth}, 0);
      show_case(LINES, bits, type, {width, 0, depth}, cudaArrayLayered);
      show_case(PLANES, bits, type, {width, height, depth}, cudaArrayLayered);
      show_case(CUBE, bits, type, {width, width, 6}, cudaArrayCubemap);
      show_case(CUBES, bits, type, {height, height, 6 * depth}, cudaArrayCubemap | cudaArrayLayered);
      show_case(GATHER, bits, type, {width, height, 0}, cudaArrayTextureGather);
    }
  }
  // A normalised coordinate keeps more bits in a larger texture.
  for (size_t extent : {4095, 8191, 8193, 16383, 16385, 32767, 32769, 65535}) {
    show_case(LINE, 32, 2, {2 * extent + 1, 0, 0}, 0, true);
    show_case(PLANE, 32, 2, {extent, 3, 0}, 0, true);
    show_case(PLANE, 32, 2, {3, extent, 0}, 0, true);
    if (extent < 32768) show_case(VOLUME, 32, 2, {3, 3, extent}, 0, true);
  }
}
