// Kernels that give the right answer slowly, in the usual ways.
#include "../common.cuh"

KERNEL add_one_thread(const float* a, const float* b, float* c, int n) {
  for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
}
KERNEL add_one_block(const float* a, const float* b, float* c, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) c[i] = a[i] + b[i];
}
KERNEL add_swapped_axes(const float* a, const float* b, float* c, int rows, int columns) {
  int row = TID, column = TID_Y;
  if (row < rows && column < columns) c[row * columns + column] = a[row * columns + column] + b[row * columns + column];
}
KERNEL add_row_a_thread(const float* a, const float* b, float* c, int rows, int columns) {
  long row = TID;
  if (row < rows)
    for (long i = row * columns; i < (row + 1) * columns; i++) c[i] = a[i] + b[i];
}
KERNEL matmul_in_memory(const float* a, const float* b, float* c, int m, int n, int k) {
  int column = TID, row = TID_Y;
  if (row >= m || column >= n) return;
  c[row * n + column] = 0;
  for (int i = 0; i < k; i++) c[row * n + column] += a[row * k + i] * b[i * n + column];
}
// One thread and one atomic for every multiplication.
KERNEL matmul_atomic(const float* a, const float* b, float* c, int m, int n, int k) {
  int column = TID, row = TID_Y, i = blockIdx.z;
  if (row < m && column < n) atomicAdd(&c[row * n + column], a[row * k + i] * b[i * n + column]);
}
// The tiles are indexed [x][y], so that a warp's accesses fall in one bank.
KERNEL matmul_conflicts(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float as[32][32], bs[32][32];
  int x = threadIdx.x, y = threadIdx.y, column = TID, row = TID_Y;
  float sum = 0;
  for (int first = 0; first < k; first += 32) {
    as[x][y] = row < m && first + x < k ? a[row * k + first + x] : 0;
    bs[x][y] = column < n && first + y < k ? b[(first + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < 32; i++) sum += as[i][y] * bs[x][i];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
// 64 sums a thread, under a bound that leaves 64 registers. The sizes are multiples of 8.
KERNEL __launch_bounds__(1024) matmul_spilled(const float* a, const float* b, float* c, int m, int n, int k) {
  int column = TID * 8, row = TID_Y * 8;
  if (row >= m || column >= n) return;
  float sums[64] = {};
  for (int i = 0; i < k; i++)
#pragma unroll
    for (int j = 0; j < 64; j++) sums[j] += a[(row + j / 8) * k + i] * b[i * n + column + j % 8];
#pragma unroll
  for (int j = 0; j < 64; j++) c[(row + j / 8) * n + column + j % 8] = sums[j];
}
KERNEL gelu_double_literals(const float* x, float* y, int n) {
  int i = TID;
  if (i < n) y[i] = 0.5 * x[i] * (1.0 + tanh(sqrt(2.0 / 3.14159265) * (x[i] + 0.044715 * pow((double)x[i], 3.0))));
}
KERNEL gelu_powf(const float* x, float* y, int n) {
  int i = TID;
  if (i < n) y[i] = 0.5f * x[i] * (1.0f + tanhf(0.79788456f * (x[i] + 0.044715f * powf(x[i], 3.0f))));
}
// Every thread works out the whole denominator.
KERNEL softmax_redundant(const float* x, float* y, int n) {
  int i = TID;
  if (i >= n) return;
  float peak = x[0], total = 0;
  for (int j = 1; j < n; j++)
    if (x[j] > peak) peak = x[j];
  for (int j = 0; j < n; j++) total += exp(x[j] - peak);
  y[i] = exp(x[i] - peak) / total;
}
KERNEL squared_error_shared_atomic(const float* a, const float* b, float* loss, int n) {
  __shared__ float sum;
  int i = TID;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  if (i < n) atomicAdd(&sum, (a[i] - b[i]) * (a[i] - b[i]));
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(loss, sum / n);
}
KERNEL row_sums_atomic(const float* x, float* sums, int rows, int columns) {
  int column = TID, row = TID_Y;
  if (row < rows && column < columns) atomicAdd(&sums[row], x[row * columns + column]);
}
// A fence after every store to a volatile array, where none is needed.
KERNEL scale_fenced(volatile float* x, volatile float* y, int n) {
  for (int i = TID; i < n; i += THREADS) {
    y[i] = 2 * x[i];
    __threadfence();
  }
}
// Neighbouring lanes call different functions.
__device__ __noinline__ float by_roots(float x, int trips) {
  while (trips--) x = sqrtf(x + 1);
  return x;
}
__device__ __noinline__ float by_fractions(float x, int trips) {
  while (trips--) x = 1 + 1 / (x + 0.01f);
  return x;
}
KERNEL golden_ratio_divergent(const float* x, float* y, int n, int trips) {
  int i = TID;
  if (i < n) y[i] = i % 2 ? by_roots(x[i], trips) : by_fractions(x[i], trips);
}
// Copies its row, of at most 256 values, to a local array first.
KERNEL normalise_local_copy(const float* x, float* y, int rows, int columns) {
  int row = TID;
  if (row >= rows) return;
  float copy[256], squares = 0;
  for (int i = 0; i < columns; i++) copy[i] = x[row * columns + i];
  for (int i = 0; i < columns; i++) squares += copy[i] * copy[i];
  for (int i = 0; i < columns; i++) y[row * columns + i] = copy[i] / sqrtf(squares);
}
// One thread a bin, and each reads all the values.
KERNEL bin_a_thread(const int* x, int* bins, int n, int count) {
  int bin = TID;
  if (bin >= count) return;
  bins[bin] = 0;
  for (int i = 0; i < n; i++)
    if (x[i] == bin) bins[bin]++;
}
// Thread 0 fills the block's tile of 256 values and their halo while the others wait.
KERNEL smooth_one_loader(const float* x, float* y, int n) {
  __shared__ float s[258];
  int first = blockIdx.x * 256, t = threadIdx.x;
  if (t == 0)
    for (int i = 0; i < 258; i++) s[i] = x[min(max(first + i - 1, 0), n - 1)];
  __syncthreads();
  if (first + t < n) y[first + t] = (s[t] + s[t + 1] + s[t + 2]) / 3.0;
}
