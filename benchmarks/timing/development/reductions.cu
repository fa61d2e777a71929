// Reductions, running sums, sorting, and the row kernels of a language model.
#include "../common.cuh"

KERNEL max_in_global(const float* x, float* scratch, float* peaks) {
  float* mine = scratch + blockIdx.x * blockDim.x;
  mine[threadIdx.x] = x[TID];
  for (int d = blockDim.x / 2; d; d /= 2) {
    __syncthreads();
    if (threadIdx.x < d) mine[threadIdx.x] = fmaxf(mine[threadIdx.x], mine[threadIdx.x + d]);
  }
  if (threadIdx.x == 0) peaks[blockIdx.x] = mine[0];
}
KERNEL max_last_warp(const float* x, float* peaks) {
  __shared__ float s[256];
  int t = threadIdx.x;
  s[t] = fmaxf(x[blockIdx.x * 512 + t], x[blockIdx.x * 512 + 256 + t]);
  for (int d = 128; d >= 32; d /= 2) {
    __syncthreads();
    if (t < d) s[t] = fmaxf(s[t], s[t + d]);
  }
  if (t < 32) {
    float peak = warp_max(s[t]);
    if (t == 0) peaks[blockIdx.x] = peak;
  }
}
KERNEL max_coarsened(const float* x, int* peak) {
  float v = 0;
  for (int i = 0; i < 16; i++) v = fmaxf(v, x[(blockIdx.x * 16 + i) * blockDim.x + threadIdx.x]);
  v = block_max(v);
  if (threadIdx.x == 0) atomicMax(peak, __float_as_int(v));
}

KERNEL column_sums_thread(const float* x, float* sums, int rows, int columns) {
  float sum = 0;
  for (int r = 0; r < rows; r++) sum += x[r * columns + TID];
  sums[TID] = sum;
}
KERNEL column_sums_block(const float* x, float* sums, int rows, int columns) {
  float sum = 0;
  for (int r = threadIdx.x; r < rows; r += blockDim.x) sum += x[r * columns + blockIdx.x];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
KERNEL column_sums_atomic(const float* x, float* sums, int rows, int columns) {
  float sum = 0;
  for (int r = blockIdx.y; r < rows; r += gridDim.y) sum += x[r * columns + TID];
  atomicAdd(sums + TID, sum);
}

KERNEL running_sums_thread(const int* x, int* y, int columns) {
  int sum = 0;
  for (int i = 0; i < columns; i++) y[TID * columns + i] = sum += x[TID * columns + i];
}
KERNEL running_sums_warp(const int* x, int* y, int columns) {
  int lane = threadIdx.x % 32, start = TID / 32 * columns, carry = 0;
  for (int i = lane; i < columns; i += 32) {
    int v = x[start + i];
    for (int d = 1; d < 32; d *= 2) {
      int left = __shfl_up_sync(~0u, v, d);
      v += lane >= d ? left : 0;
    }
    y[start + i] = carry + v;
    carry += __shfl_sync(~0u, v, 31);
  }
}

KERNEL sort_odd_even(const int* x, int* y) {
  __shared__ int s[128];
  int t = threadIdx.x;
  for (int i = t; i < 128; i += 64) s[i] = x[blockIdx.x * 128 + i];
  for (int phase = 0; phase < 128; phase++) {
    __syncthreads();
    int i = 2 * t + phase % 2;
    if (i < 127) {
      int a = s[i], b = s[i + 1];
      s[i] = min(a, b);
      s[i + 1] = max(a, b);
    }
  }
  __syncthreads();
  for (int i = t; i < 128; i += 64) y[blockIdx.x * 128 + i] = s[i];
}
// Insertion sort in a local array.
KERNEL median_of_15(const float* x, float* medians) {
  float sorted[15];
  for (int i = 0; i < 15; i++) {
    float v = x[i * THREADS + TID];
    int j = i;
    for (; j > 0 && sorted[j - 1] > v; j--) sorted[j] = sorted[j - 1];
    sorted[j] = v;
  }
  medians[TID] = sorted[7];
}

KERNEL rms_norm_half(const half* x, const half* gain, half* y, int columns) {
  int start = blockIdx.x * columns;
  float squares = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) squares += float(x[start + i]) * float(x[start + i]);
  float scale = rsqrtf(block_sum(squares) / columns + 1e-6f);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) y[start + i] = float(x[start + i]) * scale * float(gain[i]);
}
// Each thread keeps its 8 elements in registers.
KERNEL rms_norm_packed(const uint4* x, const uint4* gain, uint4* y, int columns) {
  uint4 packed = x[TID], gains = gain[threadIdx.x];
  half2 *v = (half2*)&packed, *g = (half2*)&gains;
  float squares = 0;
  for (int i = 0; i < 4; i++) {
    float2 f = __half22float2(v[i]);
    squares += f.x * f.x + f.y * f.y;
  }
  half2 scale = __float2half2_rn(rsqrtf(block_sum(squares) / columns + 1e-6f));
  for (int i = 0; i < 4; i++) v[i] = __hmul2(__hmul2(v[i], scale), g[i]);
  y[TID] = packed;
}

KERNEL cross_entropy_two_passes(const float* logits, const int* targets, float* losses, int words) {
  const float* row = logits + blockIdx.x * words;
  float peak = -1e30f, total = 0;
  for (int i = threadIdx.x; i < words; i += blockDim.x) peak = fmaxf(peak, row[i]);
  peak = block_max(peak);
  for (int i = threadIdx.x; i < words; i += blockDim.x) total += expf(row[i] - peak);
  total = block_sum(total);
  if (threadIdx.x == 0) losses[blockIdx.x] = logf(total) + peak - row[targets[blockIdx.x]];
}
KERNEL cross_entropy_online(const float* logits, const int* targets, float* losses, int words) {
  const float* row = logits + blockIdx.x * words;
  float mine = -1e30f, total = 0;
  for (int i = threadIdx.x; i < words; i += blockDim.x) {
    float higher = fmaxf(mine, row[i]);
    total = total * expf(mine - higher) + expf(row[i] - higher);
    mine = higher;
  }
  float peak = block_max(mine);
  total = block_sum(total * expf(mine - peak));
  if (threadIdx.x == 0) losses[blockIdx.x] = logf(total) + peak - row[targets[blockIdx.x]];
}
