// Reductions, scans, histograms, gathers, sparse products, sorting and searching.
#include "../common.cuh"

// The sum of absolute differences.
KERNEL manhattan_interleaved(const float* a, const float* b, float* sums, int n) {
  extern __shared__ float s[];
  int t = threadIdx.x;
  s[t] = TID < n ? fabsf(a[TID] - b[TID]) : 0;
  for (int d = 1; d < blockDim.x; d *= 2) {
    __syncthreads();
    if (t % (2 * d) == 0) s[t] += s[t + d];
  }
  if (t == 0) sums[blockIdx.x] = s[0];
}
KERNEL manhattan_warp_atomics(const float* a, const float* b, float* total, int n) {
  float sum = warp_sum(TID < n ? fabsf(a[TID] - b[TID]) : 0);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
KERNEL manhattan_grid_loop(const float* a, const float* b, float* total, int n) {
  float sum = 0;
  for (int i = TID; i < n; i += THREADS) sum += fabsf(a[i] - b[i]);
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

// The running maximum of each block's 1024 values.
KERNEL records_two_buffers(const float* x, float* y) {
  __shared__ float s[2][1024];
  int t = threadIdx.x, side = 0;
  s[0][t] = x[TID];
  for (int d = 1; d < 1024; d *= 2, side ^= 1) {
    __syncthreads();
    s[side ^ 1][t] = t >= d ? fmaxf(s[side][t], s[side][t - d]) : s[side][t];
  }
  y[TID] = s[side][t];
}
KERNEL records_shuffled(const float4* x, float4* y) {
  __shared__ float tops[8];
  float4 v = x[TID];
  v.y = fmaxf(v.x, v.y), v.z = fmaxf(v.y, v.z), v.w = fmaxf(v.z, v.w);
  float top = v.w;
  for (int d = 1; d < 32; d *= 2) top = fmaxf(top, __shfl_up_sync(~0u, top, d));
  if (threadIdx.x % 32 == 31) tops[threadIdx.x / 32] = top;
  __syncthreads();
  float before = __shfl_up_sync(~0u, top, 1);
  if (threadIdx.x % 32 == 0) before = -INFINITY;
  for (int w = 0; w < threadIdx.x / 32; w++) before = fmaxf(before, tops[w]);
  y[TID] = make_float4(fmaxf(before, v.x), fmaxf(before, v.y), fmaxf(before, v.z), fmaxf(before, v.w));
}

KERNEL bin_floats_direct(const float* x, int* counts, int bins, int n) {
  if (TID < n) atomicAdd(counts + min(int(x[TID] * bins), bins - 1), 1);
}
KERNEL bin_floats_private(const float* x, int* counts, int bins, int n) {
  extern __shared__ int mine[];
  for (int i = threadIdx.x; i < bins; i += blockDim.x) mine[i] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) atomicAdd(mine + min(int(x[i] * bins), bins - 1), 1);
  __syncthreads();
  for (int i = threadIdx.x; i < bins; i += blockDim.x)
    if (mine[i]) atomicAdd(counts + i, mine[i]);
}
// Each edge adds its source's 32 features to its target's.
KERNEL pass_messages(const int* source, const int* target, const float* x, float* y) {
  int edge = TID / 32, feature = TID % 32;
  atomicAdd(y + target[edge] * 32 + feature, x[source[edge] * 32 + feature]);
}
KERNEL token_plus_position(const int* tokens, const float* table, const float* positions, float* y, int width, int context) {
  int token = TID / width, i = TID % width;
  y[TID] = table[tokens[token] * width + i] + positions[token % context * width + i];
}

// A CSR matrix times a vector, subtracted from b.
KERNEL csr_residual_scalar(const int* starts, const int* columns, const float* values, const float* x, const float* b, float* r) {
  float sum = 0;
  for (int i = starts[TID]; i < starts[TID + 1]; i++) sum += values[i] * x[columns[i]];
  r[TID] = b[TID] - sum;
}
KERNEL csr_residual_sixteen(const int* starts, const int* columns, const float* values, const float* x, const float* b, float* r) {
  int row = TID / 16;
  float sum = 0;
  for (int i = starts[row] + TID % 16; i < starts[row + 1]; i += 16) sum += values[i] * x[columns[i]];
  for (int d = 8; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d, 16);
  if (TID % 16 == 0) r[row] = b[row] - sum;
}

KERNEL upper_bounds(const int* keys, const int* queries, int* places, int n) {
  int query = queries[TID], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (keys[middle] <= query) low = middle + 1;
    else high = middle;
  }
  places[TID] = low;
}
// Rows of 64 values, sorted by a thread in local memory or by a warp in shared memory.
KERNEL order_rows_insertion(const float* x, float* y) {
  float row[64];
  for (int i = 0; i < 64; i++) {
    float v = x[TID * 64 + i];
    int j = i;
    for (; j > 0 && row[j - 1] > v; j--) row[j] = row[j - 1];
    row[j] = v;
  }
  for (int i = 0; i < 64; i++) y[TID * 64 + i] = row[i];
}
KERNEL order_rows_bitonic(const float* x, float* y) {
  __shared__ float s[64];
  int t = threadIdx.x;
  for (int i = t; i < 64; i += 32) s[i] = x[blockIdx.x * 64 + i];
  for (int size = 2; size <= 64; size *= 2)
    for (int d = size / 2; d; d /= 2) {
      __syncthreads();
      int i = 2 * t - (t & (d - 1));
      float a = s[i], b = s[i + d];
      if ((a > b) == !(i & size)) s[i] = b, s[i + d] = a;
    }
  __syncthreads();
  for (int i = t; i < 64; i += 32) y[blockIdx.x * 64 + i] = s[i];
}

// Each block moves its values above the threshold to the front of its own part of y.
KERNEL keep_above(const float* x, float* y, int* counts, float threshold) {
  __shared__ int kept;
  if (threadIdx.x == 0) kept = 0;
  __syncthreads();
  float v = x[TID];
  if (v > threshold) y[blockIdx.x * blockDim.x + atomicAdd(&kept, 1)] = v;
  __syncthreads();
  if (threadIdx.x == 0) counts[blockIdx.x] = kept;
}
