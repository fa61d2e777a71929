// Elementwise work, norms and softmax.
#include <cuda_bf16.h>
#include "../common.cuh"

KERNEL momentum_update(const float* w, const float* g, float* velocity, float* updated, float rate, int n) {
  int i = TID;
  if (i >= n) return;
  float v = 0.9f * velocity[i] + g[i];
  velocity[i] = v;
  updated[i] = w[i] - rate * v;
}
__device__ inline float elu(float x) { return x > 0.5f ? x - 0.5f : expf(x - 0.5f) - 1; }
KERNEL elu_scalar(const float* x, float* y, int n) {
  if (TID < n) y[TID] = elu(x[TID]);
}
KERNEL elu_float4_loop(const float4* x, float4* y, int n) {
  for (int i = TID; i < n / 4; i += THREADS) {
    float4 v = x[i];
    y[i] = make_float4(elu(v.x), elu(v.y), elu(v.z), elu(v.w));
  }
}
KERNEL gated_add_bf16(const __nv_bfloat16* x, const __nv_bfloat16* skip, const __nv_bfloat16* gate, __nv_bfloat16* y, int width) {
  y[TID] = float(skip[TID]) + float(gate[TID % width]) * float(x[TID]);
}
KERNEL mish_half2(const half2* x, half2* y) {
  float2 v = __half22float2(x[TID]);
  y[TID] = __floats2half2_rn(v.x * tanhf(log1pf(expf(v.x))), v.y * tanhf(log1pf(expf(v.y))));
}

// Rows scaled to zero mean and unit variance.
KERNEL standardise_thread(const float* x, float* y, int width) {
  x += TID * width, y += TID * width;
  float mean = 0, variance = 0;
  for (int i = 0; i < width; i++) mean += x[i];
  mean /= width;
  for (int i = 0; i < width; i++) variance += (x[i] - mean) * (x[i] - mean);
  float scale = 1 / sqrtf(variance / width + 1e-5f);
  for (int i = 0; i < width; i++) y[i] = (x[i] - mean) * scale;
}
KERNEL standardise_warp(const float* x, float* y, int width) {
  x += TID / 32 * width, y += TID / 32 * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x % 32; i < width; i += 32) sum += x[i], squares += x[i] * x[i];
  float mean = warp_sum(sum) / width, scale = rsqrtf(warp_sum(squares) / width - mean * mean + 1e-5f);
  for (int i = threadIdx.x % 32; i < width; i += 32) y[i] = (x[i] - mean) * scale;
}
KERNEL standardise_block4(const float4* x, float4* y, int width) {
  float4 v = x[TID];
  float mean = block_sum(v.x + v.y + v.z + v.w) / width;
  v = make_float4(v.x - mean, v.y - mean, v.z - mean, v.w - mean);
  float scale = rsqrtf(block_sum(v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w) / width + 1e-5f);
  y[TID] = make_float4(v.x * scale, v.y * scale, v.z * scale, v.w * scale);
}

// Softmax with a temperature, a block a row.
KERNEL tempered_three_reads(const half* x, half* y, float beta, int width) {
  x += blockIdx.x * width, y += blockIdx.x * width;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) top = fmaxf(top, float(x[i]));
  top = block_max(top);
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += expf(beta * (float(x[i]) - top));
  sum = block_sum(sum);
  for (int i = threadIdx.x; i < width; i += blockDim.x) y[i] = expf(beta * (float(x[i]) - top)) / sum;
}
KERNEL tempered_cached(const half2* x, half2* y, float beta, int width) {
  extern __shared__ float2 row[];
  int pairs = width / 2;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
    row[i] = __half22float2(x[blockIdx.x * pairs + i]);
    top = fmaxf(top, fmaxf(row[i].x, row[i].y));
  }
  top = block_max(top);
  for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
    row[i] = make_float2(__expf(beta * (row[i].x - top)), __expf(beta * (row[i].y - top)));
    sum += row[i].x + row[i].y;
  }
  float scale = 1 / block_sum(sum);
  for (int i = threadIdx.x; i < pairs; i += blockDim.x)
    y[blockIdx.x * pairs + i] = __floats2half2_rn(row[i].x * scale, row[i].y * scale);
}
