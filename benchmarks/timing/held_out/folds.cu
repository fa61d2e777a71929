// Reductions, scans, norms and softmax.
#include "../common.cuh"

KERNEL abs_total_divergent(const float* x, float* y) {
  __shared__ float s[512];
  int t = threadIdx.x;
  s[t] = fabsf(x[TID]);
  for (int d = 1; d < blockDim.x; d *= 2) {
    __syncthreads();
    if (t % (2 * d) == 0) s[t] += s[t + d];
  }
  if (t == 0) y[blockIdx.x] = s[0];
}
KERNEL abs_total_warps(const float* x, float* y) {
  float v = warp_sum(fabsf(x[TID]));
  if (threadIdx.x % 32 == 0) atomicAdd(y, v);
}
KERNEL abs_total_sweep(const float4* x, float* y, int n) {
  float v = 0;
  for (int i = TID; i < n / 4; i += THREADS) {
    float4 q = x[i];
    v += fabsf(q.x) + fabsf(q.y) + fabsf(q.z) + fabsf(q.w);
  }
  v = block_sum(v);
  if (threadIdx.x == 0) atomicAdd(y, v);
}
KERNEL prefix_ping_pong(const int* x, int* y) {
  __shared__ int s[2][1024];
  int t = threadIdx.x, side = 0;
  s[0][t] = x[TID];
  for (int d = 1; d < 1024; d *= 2, side ^= 1) {
    __syncthreads();
    s[side ^ 1][t] = s[side][t] + (t >= d ? s[side][t - d] : 0);
  }
  y[TID] = s[side][t];
}
__device__ int warp_prefix(int v) {
  for (int d = 1; d < 32; d *= 2) {
    int other = __shfl_up_sync(~0u, v, d);
    if (threadIdx.x % 32 >= d) v += other;
  }
  return v;
}
KERNEL prefix_two_levels(const int* x, int* y) {
  __shared__ int s[32];
  int t = threadIdx.x, v = warp_prefix(x[TID]);
  if (t % 32 == 31) s[t / 32] = v;
  __syncthreads();
  if (t < 32) s[t] = warp_prefix(s[t]);
  __syncthreads();
  y[TID] = v + (t >= 32 ? s[t / 32 - 1] : 0);
}
KERNEL unit_rows_thread(const float* x, float* y, int c) {
  float s = 0;
  for (int i = 0; i < c; i++) s += x[TID * c + i] * x[TID * c + i];
  s = rsqrtf(s + 1e-6f);
  for (int i = 0; i < c; i++) y[TID * c + i] = x[TID * c + i] * s;
}
KERNEL unit_rows_warp(const float* x, float* y, int c) {
  int at = TID / 32 * c;
  float s = 0;
  for (int i = TID % 32; i < c; i += 32) s += x[at + i] * x[at + i];
  s = rsqrtf(warp_sum(s) + 1e-6f);
  for (int i = TID % 32; i < c; i += 32) y[at + i] = x[at + i] * s;
}
KERNEL probabilities_stored(const float* x, float* y, int c) {
  x += blockIdx.x * c, y += blockIdx.x * c;
  float top = -1e30f, s = 0;
  for (int i = threadIdx.x; i < c; i += blockDim.x) top = fmaxf(top, x[i]);
  top = block_max(top);
  for (int i = threadIdx.x; i < c; i += blockDim.x) s += y[i] = expf(x[i] - top);
  s = block_sum(s);
  for (int i = threadIdx.x; i < c; i += blockDim.x) y[i] /= s;
}
KERNEL probabilities_held(const float4* x, float4* y) {
  float4 q = x[TID];
  float top = block_max(fmaxf(fmaxf(q.x, q.y), fmaxf(q.z, q.w)));
  q = {__expf(q.x - top), __expf(q.y - top), __expf(q.z - top), __expf(q.w - top)};
  float r = 1 / block_sum(q.x + q.y + q.z + q.w);
  y[TID] = {q.x * r, q.y * r, q.z * r, q.w * r};
}
KERNEL residual_layer_norm_f16(const half2* x, const half2* skip, const half2* gain, half2* y) {
  float2 v = __half22float2(__hadd2(x[TID], skip[TID]));
  float mean = block_sum(v.x + v.y) / (2 * blockDim.x);
  v.x -= mean, v.y -= mean;
  float r = rsqrtf(block_sum(v.x * v.x + v.y * v.y) / (2 * blockDim.x) + 1e-5f);
  y[TID] = __hmul2(__floats2half2_rn(v.x * r, v.y * r), gain[threadIdx.x]);
}
