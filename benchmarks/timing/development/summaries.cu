// Reductions, scans, norms and histograms.
#include "../common.cuh"

KERNEL energy_tree(const float* x, float* total) {
  extern __shared__ float part[];
  int t = threadIdx.x;
  part[t] = x[TID] * x[TID];
  for (int d = blockDim.x / 2; d; d /= 2) {
    __syncthreads();
    if (t < d) part[t] += part[t + d];
  }
  if (t == 0) atomicAdd(total, part[0]);
}
KERNEL energy_strided(const float4* x, float* total, int n) {
  float sum = 0;
  for (int i = TID; i < n; i += THREADS) {
    float4 v = x[i];
    sum += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
KERNEL running_max_shared(const int* x, int* y) {
  __shared__ int s[512];
  int t = threadIdx.x, v = x[TID];
  for (int d = 1; d < 512; d *= 2) {
    s[t] = v;
    __syncthreads();
    if (t >= d) v = max(v, s[t - d]);
    __syncthreads();
  }
  y[TID] = v;
}
KERNEL running_max_warps(const int* x, int* y) {
  __shared__ int s[16];
  int w = threadIdx.x / 32, v = x[TID];
  for (int d = 1; d < 32; d *= 2) v = max(v, __shfl_up_sync(~0u, v, d));
  if (threadIdx.x % 32 == 31) s[w] = v;
  __syncthreads();
  for (int i = 0; i < w; i++) v = max(v, s[i]);
  y[TID] = v;
}
KERNEL softmin_block(const float* x, float* y, int n) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float peak = -1e30f, sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) peak = fmaxf(peak, -x[i]);
  peak = block_max(peak);
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += y[i] = expf(-x[i] - peak);
  sum = block_sum(sum);
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] /= sum;
}
// A warp holds a row of 1024 in registers.
KERNEL softmin_warp(const float* x, float* y) {
  int at = TID / 32 * 1024 + TID % 32;
  float v[32], peak = -1e30f, sum = 0;
  for (int i = 0; i < 32; i++) peak = fmaxf(peak, v[i] = -x[at + 32 * i]);
  peak = warp_max(peak);
  for (int i = 0; i < 32; i++) sum += v[i] = __expf(v[i] - peak);
  sum = 1 / warp_sum(sum);
  for (int i = 0; i < 32; i++) y[at + 32 * i] = v[i] * sum;
}
KERNEL whiten_half_thread(const half* x, half* y, int n) {
  x += TID * n, y += TID * n;
  float a = 0, b = 0;
  for (int i = 0; i < n; i++) a += float(x[i]) / n, b += float(x[i]) * float(x[i]);
  b = rsqrtf(b / n - a * a + 1e-5f);
  for (int i = 0; i < n; i++) y[i] = (float(x[i]) - a) * b;
}
KERNEL whiten_half_block(const half2* x, half2* y, int n) {
  float2 v = __half22float2(x[TID]);
  float mean = block_sum(v.x + v.y) / n;
  v.x -= mean, v.y -= mean;
  float s = rsqrtf(block_sum(v.x * v.x + v.y * v.y) / n + 1e-5f);
  y[TID] = __floats2half2_rn(v.x * s, v.y * s);
}
KERNEL votes_global(const int* x, int* bins) { atomicAdd(bins + x[TID], 1); }
KERNEL votes_private(const int* x, int* bins, int n) {
  __shared__ int s[2048];
  for (int i = threadIdx.x; i < 2048; i += blockDim.x) s[i] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) atomicAdd(s + x[i], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 2048; i += blockDim.x)
    if (s[i]) atomicAdd(bins + i, s[i]);
}
