// Kernels that work along a matrix's rows: softmax, layer norm and GEMV.
#include "../common.cuh"

KERNEL softmax_thread(const float* x, float* y, int columns) {
  const float* row = x + TID * columns;
  float peak = -1e30f, total = 0;
  for (int i = 0; i < columns; i++) peak = fmaxf(peak, row[i]);
  for (int i = 0; i < columns; i++) total += expf(row[i] - peak);
  for (int i = 0; i < columns; i++) y[TID * columns + i] = expf(row[i] - peak) / total;
}
KERNEL softmax_warp(const float* x, float* y, int columns) {
  int start = TID / 32 * columns, lane = threadIdx.x % 32;
  float peak = -1e30f, total = 0;
  for (int i = lane; i < columns; i += 32) peak = fmaxf(peak, x[start + i]);
  peak = warp_max(peak);
  for (int i = lane; i < columns; i += 32) total += expf(x[start + i] - peak);
  total = warp_sum(total);
  for (int i = lane; i < columns; i += 32) y[start + i] = expf(x[start + i] - peak) / total;
}
KERNEL softmax_block(const float* x, float* y, int columns) {
  int start = blockIdx.x * columns;
  float peak = -1e30f, total = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) peak = fmaxf(peak, x[start + i]);
  peak = block_max(peak);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) total += __expf(x[start + i] - peak);
  float scale = 1 / block_sum(total);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) y[start + i] = __expf(x[start + i] - peak) * scale;
}

__device__ void normalise(const float* row, const float* gain, float* out, int columns) {
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += row[i];
  float mean = block_sum(sum) / columns;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) squares += (row[i] - mean) * (row[i] - mean);
  float scale = rsqrtf(block_sum(squares) / columns + 1e-5f);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] = (row[i] - mean) * scale * gain[i];
}
KERNEL layer_norm_reread(const float* x, const float* gain, float* y, int columns) {
  normalise(x + blockIdx.x * columns, gain, y + blockIdx.x * columns, columns);
}
KERNEL layer_norm_staged(const float* x, const float* gain, float* y, int columns) {
  extern __shared__ float row[];
  for (int i = threadIdx.x; i < columns; i += blockDim.x) row[i] = x[blockIdx.x * columns + i];
  normalise(row, gain, y + blockIdx.x * columns, columns);
}

KERNEL gemv_thread(const float* a, const float* x, float* y, int columns) {
  float sum = 0;
  for (int k = 0; k < columns; k++) sum += a[TID * columns + k] * x[k];
  y[TID] = sum;
}
KERNEL gemv_column_major(const float* a, const float* x, float* y, int columns) {
  float sum = 0;
  for (int k = 0; k < columns; k++) sum += a[k * THREADS + TID] * x[k];
  y[TID] = sum;
}
KERNEL gemv_warp(const float* __restrict__ a, const float* __restrict__ x, float* y, int columns) {
  int row = TID / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int k = lane; k < columns; k += 32) sum += a[row * columns + k] * x[k];
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}
// `y` may alias `a`, so each trip stores its sum and waits for its own loads.
KERNEL gemv_in_memory(const float* a, const float* x, float* y, int columns) {
  y[TID] = 0;
  for (int k = 0; k < columns; k++) y[TID] += a[k * THREADS + TID] * x[k];
}
