// Reductions, scans, histograms and small sorts.
#include "../common.cuh"

// The place of each row's largest value.
KERNEL argmax_tree(const float* x, int* places, int columns) {
  __shared__ float values[256];
  __shared__ int at[256];
  const float* row = x + blockIdx.x * columns;
  int t = threadIdx.x;
  values[t] = -1e30f;
  at[t] = 0;
  for (int i = t; i < columns; i += 256)
    if (row[i] > values[t]) values[t] = row[i], at[t] = i;
  for (int d = 128; d; d /= 2) {
    __syncthreads();
    if (t < d && values[t + d] > values[t]) values[t] = values[t + d], at[t] = at[t + d];
  }
  if (t == 0) places[blockIdx.x] = at[0];
}
KERNEL argmax_float4(const float4* x, int* places, int columns) {
  float best = -1e30f;
  int at = 0;
  for (int i = threadIdx.x; i < columns / 4; i += blockDim.x) {
    float4 v = x[blockIdx.x * (columns / 4) + i];
    float four[] = {v.x, v.y, v.z, v.w};
    for (int j = 0; j < 4; j++)
      if (four[j] > best) best = four[j], at = 4 * i + j;
  }
  if (best == block_max(best)) atomicMax(places + blockIdx.x, at);
}

KERNEL squared_error_warps(const float* a, const float* b, float* total, int n) {
  float d = TID < n ? a[TID] - b[TID] : 0.0f, sum = warp_sum(d * d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
// The last block to finish adds up the partial sums. The ticket counter wraps back to zero.
KERNEL squared_error_last_block(const float* a, const float* b, volatile float* partial, unsigned* tickets, float* total, int n) {
  __shared__ bool last;
  float sum = 0;
  for (int i = TID; i < n; i += THREADS) sum += (a[i] - b[i]) * (a[i] - b[i]);
  sum = block_sum(sum);
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(tickets, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!last) return;
  sum = 0;
  for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) sum += partial[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *total = sum;
}

KERNEL kahan_sum_f64(const double* x, double* total, int n) {
  double sum = 0, lost = 0;
  for (int i = TID; i < n; i += THREADS) {
    double v = x[i] - lost, next = sum + v;
    lost = next - sum - v;
    sum = next;
  }
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// h[t] = a[t] * h[t - 1] + b[t] along each row, as in a state-space model.
KERNEL recurrence_serial(const float* a, const float* b, float* h, int length) {
  float state = 0;
  for (int i = TID * length; i < (TID + 1) * length; i++) h[i] = state = a[i] * state + b[i];
}
KERNEL recurrence_scan(const float* a, const float* b, float* h, int length) {
  __shared__ float2 maps[2][256];
  int t = threadIdx.x;
  float carry = 0;
  for (int i = blockIdx.x * length + t; i < (blockIdx.x + 1) * length; i += 256) {
    float2 mine = {a[i], b[i]};
    int side = 0;
    for (int d = 1; d < 256; d *= 2, side ^= 1) {
      maps[side][t] = mine;
      __syncthreads();
      if (t >= d) mine = {mine.x * maps[side][t - d].x, mine.x * maps[side][t - d].y + mine.y};
    }
    h[i] = maps[side][t].y = mine.x * carry + mine.y;
    __syncthreads();
    carry = maps[side][255].y;
    __syncthreads();
  }
}

// Each block packs its values below a limit at the start of its own stretch.
KERNEL pack_by_ballot(const float* x, float* kept, int* counts, float limit) {
  __shared__ int sizes[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float v = x[TID];
  unsigned votes = __ballot_sync(~0u, v < limit);
  if (lane == 0) sizes[warp] = __popc(votes);
  __syncthreads();
  int place = __popc(votes & ((1u << lane) - 1));
  for (int w = 0; w < warp; w++) place += sizes[w];
  if (v < limit) kept[blockIdx.x * blockDim.x + place++] = v;
  if (threadIdx.x == blockDim.x - 1) counts[blockIdx.x] = place;
}

// The 64 by 64 histogram of two images' pixel pairs.
KERNEL joint_counts_global(const unsigned char* a, const unsigned char* b, unsigned* bins, int n) {
  if (TID < n) atomicAdd(bins + a[TID] / 4 * 64 + b[TID] / 4, 1);
}
KERNEL joint_counts_private(const unsigned char* a, const unsigned char* b, unsigned* bins, int n) {
  __shared__ unsigned mine[4096];
  for (int i = threadIdx.x; i < 4096; i += blockDim.x) mine[i] = 0;
  __syncthreads();
  for (int i = TID; i < n / 4; i += THREADS) {
    unsigned p = ((const unsigned*)a)[i], q = ((const unsigned*)b)[i];
    for (int shift = 2; shift < 32; shift += 8) atomicAdd(mine + (p >> shift & 63) * 64 + (q >> shift & 63), 1);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 4096; i += blockDim.x)
    if (mine[i]) atomicAdd(bins + i, mine[i]);
}

// Sort each run of 32 keys: a heap sort in one thread's local array, or a network across a warp.
KERNEL sort_32_heap(const int* x, int* y) {
  int heap[32];
  for (int i = 0; i < 32; i++) {
    int v = x[TID * 32 + i], at = i;
    for (; at && heap[(at - 1) / 2] > v; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = v;
  }
  for (int size = 31; size >= 0; size--) {
    y[TID * 32 + 31 - size] = heap[0];
    int v = heap[size], at = 0;
    for (int child = 1; child < size; child = 2 * at + 1) {
      child += child + 1 < size && heap[child + 1] < heap[child];
      if (heap[child] >= v) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = v;
  }
}
KERNEL sort_32_network(const int* x, int* y) {
  int v = x[TID], lane = threadIdx.x % 32;
  for (int run = 2; run <= 32; run *= 2)
    for (int d = run / 2; d; d /= 2) {
      int other = __shfl_xor_sync(~0u, v, d);
      v = !(lane & run) == !(lane & d) ? min(v, other) : max(v, other);
    }
  y[TID] = v;
}
