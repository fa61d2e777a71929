// Scans, reductions and sorting steps. The scans are of 256 elements a block.
#include "../common.cuh"

KERNEL scan_doubling(const float* x, float* y) {
  __shared__ float s[256];
  int t = threadIdx.x;
  s[t] = x[TID];
  for (int d = 1; d < blockDim.x; d *= 2) {
    __syncthreads();
    float left = t >= d ? s[t - d] : 0.0f;
    __syncthreads();
    s[t] += left;
  }
  y[TID] = s[t];
}
KERNEL scan_tree(const float* x, float* y) {
  __shared__ float s[256];
  int t = threadIdx.x, base = blockIdx.x * 256;
  s[t] = x[base + t];
  s[t + 128] = x[base + t + 128];
  for (int d = 1; d <= 128; d *= 2) {
    __syncthreads();
    int i = (t + 1) * 2 * d - 1;
    if (i < 256) s[i] += s[i - d];
  }
  for (int d = 64; d; d /= 2) {
    __syncthreads();
    int i = (t + 1) * 2 * d - 1;
    if (i + d < 256) s[i + d] += s[i];
  }
  __syncthreads();
  y[base + t] = s[t];
  y[base + t + 128] = s[t + 128];
}
KERNEL scan_shuffle(const float* x, float* y) {
  __shared__ float totals[8];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float v = x[TID];
  for (int d = 1; d < 32; d *= 2) {
    float left = __shfl_up_sync(~0u, v, d);
    if (lane >= d) v += left;
  }
  if (lane == 31) totals[warp] = v;
  __syncthreads();
  for (int w = 0; w < warp; w++) v += totals[w];
  y[TID] = v;
}
KERNEL scan_one_thread(const float* x, float* y) {
  __shared__ float s[256];
  s[threadIdx.x] = x[TID];
  __syncthreads();
  if (threadIdx.x == 0)
    for (int i = 1; i < blockDim.x; i++) s[i] += s[i - 1];
  __syncthreads();
  y[TID] = s[threadIdx.x];
}

// Each block sums `count` products.
KERNEL dot_one_warp(const float* a, const float* b, float* out, int count) {
  if (threadIdx.x >= 32) return;
  float v = 0;
  for (int i = threadIdx.x; i < count; i += 32) v += a[blockIdx.x * count + i] * b[blockIdx.x * count + i];
  v = warp_sum(v);
  if (threadIdx.x == 0) out[blockIdx.x] = v;
}
KERNEL dot_serial_finish(const float* a, const float* b, float* out, int count) {
  extern __shared__ float partial_sums[];
  float v = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) v += a[blockIdx.x * count + i] * b[blockIdx.x * count + i];
  partial_sums[threadIdx.x] = v;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 1; i < blockDim.x; i++) v += partial_sums[i];
    out[blockIdx.x] = v;
  }
}
KERNEL dot_float4(const float4* a, const float4* b, float* out, int count) {
  float v = 0;
  for (int i = threadIdx.x; i < count / 4; i += blockDim.x) {
    float4 p = a[blockIdx.x * (count / 4) + i], q = b[blockIdx.x * (count / 4) + i];
    v += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
  }
  v = block_sum(v);
  if (threadIdx.x == 0) out[blockIdx.x] = v;
}

KERNEL bitonic_step(float* x, int distance, int run) {
  unsigned i = TID, partner = i ^ distance;
  if (partner <= i) return;
  float a = x[i], b = x[partner];
  bool rising = (i & run) == 0;
  x[i] = rising ? fminf(a, b) : fmaxf(a, b);
  x[partner] = rising ? fmaxf(a, b) : fminf(a, b);
}
KERNEL sort_bitonic(const float* x, float* y) {
  __shared__ float s[512];
  unsigned t = threadIdx.x;
  s[t] = x[TID];
  __syncthreads();
  for (unsigned run = 2; run <= blockDim.x; run *= 2)
    for (unsigned d = run / 2; d; d /= 2) {
      unsigned partner = t ^ d;
      if (partner > t && (s[t] > s[partner]) == ((t & run) == 0)) {
        float kept = s[t];
        s[t] = s[partner];
        s[partner] = kept;
      }
      __syncthreads();
    }
  y[TID] = s[t];
}
KERNEL sort_by_rank(const float* x, float* y) {
  __shared__ float s[512];
  float mine = s[threadIdx.x] = x[TID];
  __syncthreads();
  int rank = 0;
  for (int j = 0; j < blockDim.x; j++) rank += s[j] < mine || (s[j] == mine && j < threadIdx.x);
  y[blockIdx.x * blockDim.x + rank] = mine;
}
