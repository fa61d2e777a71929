// Activations, norms and softmax, as in training a transformer.
#include <cuda_bf16.h>

#include "../common.cuh"
using bf16 = __nv_bfloat16;

__device__ inline bool survives(unsigned i, float chance) {
  i = (i ^ i >> 16) * 0x45d9f3bu;
  i = (i ^ i >> 16) * 0x45d9f3bu;
  return (i >> 8) * 0x1p-24f < chance;
}
KERNEL dropout_add(const float* x, const float* residual, float* y, unsigned char* mask, int n, float chance) {
  int i = TID;
  if (i >= n) return;
  bool kept = survives(i, chance);
  mask[i] = kept;
  y[i] = residual[i] + (kept ? x[i] / chance : 0.0f);
}
KERNEL dropout_add_float4(const float4* x, const float4* residual, float4* y, uchar4* mask, int n, float chance) {
  float scale = 1 / chance;
  for (int i = TID; i < n / 4; i += THREADS) {
    float4 v = x[i], r = residual[i];
    uchar4 m = make_uchar4(survives(4 * i, chance), survives(4 * i + 1, chance), survives(4 * i + 2, chance),
                           survives(4 * i + 3, chance));
    mask[i] = m;
    y[i] = {r.x + m.x * scale * v.x, r.y + m.y * scale * v.y, r.z + m.z * scale * v.z, r.w + m.w * scale * v.w};
  }
}

KERNEL hardswish_half(const half* x, half* y, int n) {
  if (TID >= n) return;
  float v = x[TID];
  y[TID] = v * __saturatef(v * (1.0f / 6) + 0.5f);
}
KERNEL hardswish_eight(const uint4* x, uint4* y, int n) {
  if (TID >= n / 8) return;
  uint4 packed = x[TID];
  half2* v = (half2*)&packed;
  for (int i = 0; i < 4; i++) v[i] = __hmul2(v[i], __hfma2_sat(v[i], __float2half2_rn(1.0f / 6), __float2half2_rn(0.5f)));
  y[TID] = packed;
}

KERNEL gelu_backward_bf16(const bf16* x, const bf16* dy, bf16* dx) {
  float v = x[TID], inner = 0.7978846f * (v + 0.044715f * v * v * v), c = coshf(inner);
  float slope = 0.5f * (1 + tanhf(inner)) + 0.3989423f * v * (1 + 0.134145f * v * v) / (c * c);
  dx[TID] = slope * float(dy[TID]);
}


// A warp takes one row of normalised inputs. The gain's gradient is summed over the rows.
__device__ inline void norm_backward_row(const float* x, const float* dy, const float* gain, float* dx, float* dgain, int columns) {
  int lane = threadIdx.x % 32;
  float mean = 0, along = 0;
  for (int i = lane; i < columns; i += 32) {
    mean += dy[i] * gain[i];
    along += dy[i] * gain[i] * x[i];
  }
  mean = warp_sum(mean) / columns;
  along = warp_sum(along) / columns;
  for (int i = lane; i < columns; i += 32) {
    atomicAdd(dgain + i, dy[i] * x[i]);
    dx[i] = dy[i] * gain[i] - mean - x[i] * along;
  }
}
KERNEL norm_backward_atomic(const float* x, const float* dy, const float* gain, float* dx, float* dgain, int columns) {
  int start = TID / 32 * columns;
  norm_backward_row(x + start, dy + start, gain, dx + start, dgain, columns);
}
KERNEL norm_backward_shared(const float* x, const float* dy, const float* gain, float* dx, float* dgain, int columns) {
  extern __shared__ float sums[];
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sums[i] = 0;
  __syncthreads();
  int start = TID / 32 * columns;
  norm_backward_row(x + start, dy + start, gain, dx + start, sums, columns);
  __syncthreads();
  for (int i = threadIdx.x; i < columns; i += blockDim.x) atomicAdd(dgain + i, sums[i]);
}

// Rows of 512 scores, of which row r sees the first r % 512 + 1. Here a thread has one score.
KERNEL masked_softmax_tree(const float* x, float* y) {
  __shared__ float s[512];
  int t = threadIdx.x;
  float v = t <= blockIdx.x % 512 ? x[TID] : -1e30f;
  s[t] = v;
  __syncthreads();
  for (int d = 256; d; d /= 2) {
    if (t < d) s[t] = fmaxf(s[t], s[t + d]);
    __syncthreads();
  }
  v = expf(v - s[0]);
  __syncthreads();
  s[t] = v;
  __syncthreads();
  for (int d = 256; d; d /= 2) {
    if (t < d) s[t] += s[t + d];
    __syncthreads();
  }
  y[TID] = v / s[0];
}
// A warp holds a row in registers.
KERNEL masked_softmax_registers(const float* x, float* y) {
  int row = TID / 32, lane = threadIdx.x % 32;
  float v[16], peak = -1e30f, total = 0;
  for (int i = 0; i < 16; i++) {
    v[i] = i * 32 + lane <= row % 512 ? x[row * 512 + i * 32 + lane] : -1e30f;
    peak = fmaxf(peak, v[i]);
  }
  peak = warp_max(peak);
  for (int i = 0; i < 16; i++) total += v[i] = __expf(v[i] - peak);
  float scale = 1 / warp_sum(total);
  for (int i = 0; i < 16; i++) y[row * 512 + i * 32 + lane] = v[i] * scale;
}

// A block normalises one of an image's 32 groups of channels, then applies SiLU.
KERNEL group_norm_silu(const half* x, const float* gain, half* y, int channels, int pixels) {
  int count = channels * pixels, start = blockIdx.x * count;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    float v = x[start + i];
    sum += v;
    squares += v * v;
  }
  float mean = block_sum(sum) / count, scale = rsqrtf(block_sum(squares) / count - mean * mean + 1e-5f);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    float v = (float(x[start + i]) - mean) * scale * gain[blockIdx.x % 32 * channels + i / pixels];
    y[start + i] = v / (1 + __expf(-v));
  }
}
