// Reductions, scans, histograms, selection and sorting.
#include "../common.cuh"

// The squared length of a vector, by a single block or by many.
KERNEL length_one_block(const half* x, float* total, int n) {
  __shared__ float s[1024];
  int t = threadIdx.x;
  float sum = 0;
  for (int i = t; i < n; i += 1024) sum += float(x[i]) * float(x[i]);
  s[t] = sum;
  for (int d = 512; d; d /= 2) {
    __syncthreads();
    if (t < d) s[t] += s[t + d];
  }
  if (t == 0) *total = s[0];
}
KERNEL length_packed(const uint4* x, float* total, int n) {
  float sum = 0;
  for (int i = TID; i < n / 8; i += THREADS) {
    uint4 packed = x[i];
    for (int j = 0; j < 8; j++) sum += float(((half*)&packed)[j]) * float(((half*)&packed)[j]);
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

// The box around each block's 256 points.
KERNEL bounding_boxes_f64(const double* points, double* boxes) {
  __shared__ double low[3][256], high[3][256];
  int t = threadIdx.x;
  for (int c = 0; c < 3; c++) low[c][t] = high[c][t] = points[3 * TID + c];
  for (int d = 128; d; d /= 2) {
    __syncthreads();
    if (t >= d) continue;
    for (int c = 0; c < 3; c++) {
      low[c][t] = fmin(low[c][t], low[c][t + d]);
      high[c][t] = fmax(high[c][t], high[c][t + d]);
    }
  }
  __syncthreads();
  if (t < 6) boxes[blockIdx.x * 6 + t] = t < 3 ? low[t][0] : high[t - 3][0];
}

// Running sums within sections of 2048. Here each of 256 threads first sums its own 8 in shared memory.
KERNEL offsets_three_phases(const int* x, int* y) {
  __shared__ int s[2048], ends[256];
  int t = threadIdx.x, start = blockIdx.x * 2048;
  for (int i = t; i < 2048; i += 256) s[i] = x[start + i];
  __syncthreads();
  for (int i = 1; i < 8; i++) s[8 * t + i] += s[8 * t + i - 1];
  ends[t] = s[8 * t + 7];
  for (int d = 1; d < 256; d *= 2) {
    __syncthreads();
    int left = t >= d ? ends[t - d] : 0;
    __syncthreads();
    ends[t] += left;
  }
  __syncthreads();
  for (int i = t; i < 2048; i += 256) y[start + i] = s[i] + (i >= 8 ? ends[i / 8 - 1] : 0);
}
KERNEL offsets_int4(const int4* x, int4* y) {
  __shared__ int ends[16];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int4 v = x[TID];
  v.y += v.x, v.z += v.y, v.w += v.z;
  int sum = v.w;
  for (int d = 1; d < 32; d *= 2) {
    int left = __shfl_up_sync(~0u, sum, d);
    if (lane >= d) sum += left;
  }
  if (lane == 31) ends[warp] = sum;
  __syncthreads();
  int before = sum - v.w + __reduce_add_sync(~0u, lane < warp ? ends[lane] : 0);
  y[TID] = {v.x + before, v.y + before, v.z + before, v.w + before};
}

// Sums by sorted key. The second form adds up each run within a warp first.
KERNEL segment_sums_atomic(const int* keys, const float* x, float* sums) { atomicAdd(sums + keys[TID], x[TID]); }
KERNEL segment_sums_shuffled(const int* keys, const float* x, float* sums) {
  int key = keys[TID], lane = threadIdx.x % 32;
  float v = x[TID];
  for (int d = 1; d < 32; d *= 2) {
    float right = __shfl_down_sync(~0u, v, d);
    if (__shfl_down_sync(~0u, key, d) == key && lane + d < 32) v += right;
  }
  if (__shfl_up_sync(~0u, key, 1) != key || lane == 0) atomicAdd(sums + key, v);
}

// A histogram of the distances between all pairs of points in the unit cube. A block takes 128 by 128 pairs.
__device__ inline int distance_bin(float4 p, float4 q) {
  float x = p.x - q.x, y = p.y - q.y, z = p.z - q.z;
  return min(int(sqrtf(x * x + y * y + z * z) * 290), 511);
}
KERNEL pair_distances_global(const float4* points, unsigned* bins) {
  float4 mine = points[TID];
  for (int i = 0; i < 128; i++) atomicAdd(bins + distance_bin(mine, points[blockIdx.y * 128 + i]), 1);
}
KERNEL pair_distances_private(const float4* points, unsigned* bins) {
  __shared__ float4 others[128];
  __shared__ unsigned counts[512];
  float4 mine = points[TID];
  others[threadIdx.x] = points[blockIdx.y * 128 + threadIdx.x];
  for (int i = threadIdx.x; i < 512; i += 128) counts[i] = 0;
  __syncthreads();
  for (int i = 0; i < 128; i++) atomicAdd(counts + distance_bin(mine, others[i]), 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 512; i += 128)
    if (counts[i]) atomicAdd(bins + i, counts[i]);
}

// Each token's best few of 64 experts, by one thread with a local array or by a warp.
KERNEL route_by_thread(const float* scores, int* experts, int wanted) {
  float left[64];
  for (int e = 0; e < 64; e++) left[e] = scores[TID * 64 + e];
  for (int k = 0; k < wanted; k++) {
    int best = 0;
    for (int e = 1; e < 64; e++)
      if (left[e] > left[best]) best = e;
    experts[TID * wanted + k] = best;
    left[best] = -1;
  }
}
KERNEL route_by_warp(const float2* scores, int* experts, int wanted) {
  float2 left = scores[TID];
  int lane = threadIdx.x % 32;
  for (int k = 0; k < wanted; k++) {
    float mine = fmaxf(left.x, left.y);
    if (lane != __ffs(__ballot_sync(~0u, mine == warp_max(mine))) - 1) continue;
    experts[TID / 32 * wanted + k] = 2 * lane + (left.x != mine);
    if (left.x == mine) left.x = -1;
    else left.y = -1;
  }
}

// A merge sort of 1024 keys, in which each key searches the other run for its place.
KERNEL __launch_bounds__(1024) merge_sort_block(const int* x, int* y) {
  __shared__ int s[1024];
  int t = threadIdx.x;
  s[t] = x[TID];
  for (int run = 1; run < 1024; run *= 2) {
    __syncthreads();
    int key = s[t], other = (t ^ run) & -run, low = 0, high = run;
    while (low < high) {
      int middle = (low + high) / 2, v = s[other + middle];
      if (v < key || (v == key && t & run)) low = middle + 1;
      else high = middle;
    }
    __syncthreads();
    s[(t & -2 * run) + (t & (run - 1)) + low] = key;
  }
  __syncthreads();
  y[TID] = s[t];
}
