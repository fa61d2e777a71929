// Uneven work, scattered addresses and atomics.
#include "../common.cuh"

KERNEL spmv_thread(const int* starts, const int* columns, const float* values, const float* x, float* y) {
  float sum = 0;
  for (int k = starts[TID]; k < starts[TID + 1]; k++) sum += values[k] * x[columns[k]];
  y[TID] = sum;
}
KERNEL spmv_warp(const int* starts, const int* columns, const float* values, const float* x, float* y) {
  int row = TID / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * x[columns[k]];
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

template <class T> __device__ void escape_time(int* counts, int n, int most) {
  T cx = T(3) * TID / n - 2, cy = T(3) * TID_Y / n - T(1.5), x = 0, y = 0;
  int i = 0;
  for (; i < most && x * x + y * y < 4; i++) {
    T next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
  }
  counts[TID_Y * n + TID] = i;
}
KERNEL mandelbrot(int* counts, int n, int most) { escape_time<float>(counts, n, most); }
KERNEL mandelbrot_f64(int* counts, int n, int most) { escape_time<double>(counts, n, most); }
KERNEL collatz(int* steps) {
  unsigned long long v = TID + 1;
  int count = 0;
  for (; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
  steps[TID] = count;
}
// The work grows with the row.
KERNEL triangular_product(const float* a, const float* x, float* y, int n) {
  float sum = 0;
  for (int k = threadIdx.x; k <= blockIdx.x; k += blockDim.x) sum += a[blockIdx.x * n + k] * x[k];
  sum = block_sum(sum);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
KERNEL binary_search(const int* sorted, const int* keys, int* places, int n) {
  int key = keys[TID], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  places[TID] = low;
}
KERNEL walk_lists(const int* next, int* ends, int hops) {
  int at = TID;
  for (int i = 0; i < hops; i++) at = next[at];
  ends[TID] = at;
}

KERNEL scatter(const float* x, const int* index, float* y) { y[index[TID]] = x[TID]; }
KERNEL gather_rows(const float* table, const int* index, float* y, int width) {
  y[TID] = table[index[TID / width] * width + TID % width];
}

struct Particle { float x, y, z, vx, vy, vz, mass, charge; };
KERNEL move_structs(float* data, float dt) {
  Particle& p = reinterpret_cast<Particle*>(data)[TID];
  p.x += p.vx * dt;
  p.y += p.vy * dt;
  p.z += p.vz * dt;
}
KERNEL move_arrays(float* __restrict__ position, const float* __restrict__ velocity, float dt) {
  for (int axis = 0; axis < 3; axis++) position[axis * THREADS + TID] += velocity[axis * THREADS + TID] * dt;
}

KERNEL count_global(const int* x, int* bins, int n, int bin_count) {
  for (int i = TID; i < n; i += THREADS) atomicAdd(bins + x[i], 1);
}
KERNEL count_shared(const int* x, int* bins, int n, int bin_count) {
  extern __shared__ int counts[];
  for (int i = threadIdx.x; i < bin_count; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) atomicAdd(counts + x[i], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < bin_count; i += blockDim.x) atomicAdd(bins + i, counts[i]);
}
KERNEL weigh_global(const int* x, const float* weights, float* bins, int n) {
  for (int i = TID; i < n; i += THREADS) atomicAdd(bins + x[i], weights[i]);
}
KERNEL weigh_shared(const int* x, const float* weights, float* bins, int n) {
  __shared__ float sums[64];
  if (threadIdx.x < 64) sums[threadIdx.x] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) atomicAdd(sums + x[i], weights[i]);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(bins + threadIdx.x, sums[threadIdx.x]);
}
// The output is a ring, since the counter runs on from launch to launch.
KERNEL filter_atomic(const float* x, float* kept, unsigned* count, float below) {
  if (x[TID] < below) kept[atomicAdd(count, 1) % THREADS] = x[TID];
}
