// Filters, transforms and tables, for sounds and images.
#include "../common.cuh"

// All 64 KiB of constant memory.
__constant__ float table[16384];

KERNEL fir_constant(const float* x, float* y, int taps) {
  float sum = 0;
  for (int k = 0; k < taps; k++) sum += table[k] * x[TID + k];
  y[TID] = sum;
}
KERNEL fir_staged(const float* x, float* y, int taps) {
  extern __shared__ float window[];
  for (int i = threadIdx.x; i < blockDim.x + taps; i += blockDim.x) window[i] = x[blockIdx.x * blockDim.x + i];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < taps; k++) sum += table[k] * window[threadIdx.x + k];
  y[TID] = sum;
}
// Interpolates between two of a curve's points, which differ from lane to lane.
__device__ inline float on_curve(const float* curve, float x, int points) {
  float place = x * (points - 2);
  int i = place;
  return curve[i] + (place - i) * (curve[i + 1] - curve[i]);
}
KERNEL tone_curve_constant(const float* x, float* y, int points) { y[TID] = on_curve(table, x[TID], points); }
KERNEL tone_curve_global(const float* x, const float* __restrict__ curve, float* y, int points) {
  y[TID] = on_curve(curve, x[TID], points);
}
// MRI reconstruction: every voxel sums over the table's samples, of four floats each.
KERNEL mri_phases(const float4* voxels, float2* out, int samples) {
  float4 p = voxels[TID];
  float2 sum = {};
  for (int k = 0; k < 4 * samples; k += 4) {
    float phase = 6.2831853f * (table[k] * p.x + table[k + 1] * p.y + table[k + 2] * p.z);
    sum.x += table[k + 3] * __cosf(phase), sum.y += table[k + 3] * __sinf(phase);
  }
  out[TID] = sum;
}

__device__ inline float2 turned(float2 v, float half_turns) {
  float s, c;
  sincospif(half_turns, &s, &c);
  return {v.x * c - v.y * s, v.x * s + v.y * c};
}
KERNEL dft_direct(const float2* x, float2* y, int n) {
  float2 sum = {};
  for (int j = 0; j < n; j++) {
    float2 v = turned(x[j], -2.0f * (j * TID % n) / n);
    sum.x += v.x, sum.y += v.y;
  }
  y[TID] = sum;
}
// One of a Stockham FFT's butterflies. A pass has `count` of them.
__device__ inline void butterfly(const float2* x, float2* y, int i, int count, int span) {
  int k = i & (span - 1);
  float2 a = x[i], b = turned(x[i + count], -float(k) / span);
  y[2 * i - k] = {a.x + b.x, a.y + b.y};
  y[2 * i - k + span] = {a.x - b.x, a.y - b.y};
}
KERNEL fft_pass(const float2* x, float2* y, int span) { butterfly(x, y, TID, THREADS, span); }
// A block transforms twice as many points as it has threads.
KERNEL fft_in_shared(const float2* x, float2* y) {
  extern __shared__ float2 buffers[];
  int t = threadIdx.x, n = 2 * blockDim.x, from = 0;
  for (int i = t; i < n; i += blockDim.x) buffers[i] = x[blockIdx.x * n + i];
  __syncthreads();
  for (int span = 1; span < n; span *= 2, from = n - from) {
    butterfly(buffers + from, buffers + n - from, t, blockDim.x, span);
    __syncthreads();
  }
  for (int i = t; i < n; i += blockDim.x) y[blockIdx.x * n + i] = buffers[from + i];
}
// The table starts with the 8 by 8 basis.
KERNEL dct_8x8(const float* image, float* out, int n) {
  __shared__ float pixels[8][8], rows[8][8];
  int c = threadIdx.x, r = threadIdx.y;
  pixels[r][c] = image[TID_Y * n + TID];
  __syncthreads();
  float across = 0, down = 0;
  for (int k = 0; k < 8; k++) across += pixels[r][k] * table[c * 8 + k];
  rows[r][c] = across;
  __syncthreads();
  for (int k = 0; k < 8; k++) down += rows[k][c] * table[r * 8 + k];
  out[TID_Y * n + TID] = down;
}

// A recursive filter, with a thread for each channel. The strides say how channels and samples are laid out.
KERNEL biquad(const float* x, float* y, int samples, int channel_stride, int sample_stride) {
  float first = 0, second = 0;
  for (int t = 0; t < samples; t++) {
    int i = TID * channel_stride + t * sample_stride;
    float in = x[i], out = 0.2f * in + first;
    first = 0.4f * in + 0.37f * out + second;
    second = 0.2f * in - 0.2f * out;
    y[i] = out;
  }
}
KERNEL bilateral(const float* image, float* out, int n, int radius) {
  int x = TID, y = TID_Y;
  float centre = image[y * n + x], sum = 0, total = 0;
  for (int j = -radius; j <= radius; j++)
    for (int i = -radius; i <= radius; i++) {
      float v = image[min(max(y + j, 0), n - 1) * n + min(max(x + i, 0), n - 1)];
      float weight = expf(-0.1f * (i * i + j * j) - 8 * (v - centre) * (v - centre));
      sum += weight * v, total += weight;
    }
  out[y * n + x] = sum / total;
}
KERNEL rotate_bilinear(const float* image, float* out, int n, float angle) {
  float u = TID - 0.5f * n, v = TID_Y - 0.5f * n, s = sinf(angle), c = cosf(angle);
  float x = u * c - v * s + 0.5f * n, y = u * s + v * c + 0.5f * n, value = 0;
  if (x >= 0 && y >= 0 && x < n - 1 && y < n - 1) {
    const float* p = image + int(y) * n + int(x);
    x -= floorf(x), y -= floorf(y);
    value = (1 - y) * ((1 - x) * p[0] + x * p[1]) + y * ((1 - x) * p[n] + x * p[n + 1]);
  }
  out[TID_Y * n + TID] = value;
}
// The checksum of each thread's packet, from a table that the block builds.
KERNEL crc32_packets(const unsigned char* bytes, unsigned* sums, int length) {
  __shared__ unsigned remainders[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) {
    unsigned r = i;
    for (int bit = 0; bit < 8; bit++) r = r >> 1 ^ (r & 1 ? 0xEDB88320 : 0);
    remainders[i] = r;
  }
  __syncthreads();
  unsigned crc = ~0u;
  for (int i = 0; i < length; i++) crc = crc >> 8 ^ remainders[(crc ^ bytes[TID * length + i]) & 255];
  sums[TID] = ~crc;
}
