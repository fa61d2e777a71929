// Elementwise work, norms and softmax.
#include <cuda_bf16.h>

#include "../common.cuh"
using bf16 = __nv_bfloat16;

// The sum of two n by n matrices, with a thread for each row, column or element.
KERNEL add_by_rows(const float* a, const float* b, float* c, int n) {
  if (TID >= n) return;
  for (int j = 0; j < n; j++) c[TID * n + j] = a[TID * n + j] + b[TID * n + j];
}
KERNEL add_by_columns(const float* a, const float* b, float* c, int n) {
  if (TID >= n) return;
  for (int i = 0; i < n; i++) c[i * n + TID] = a[i * n + TID] + b[i * n + TID];
}
KERNEL add_by_elements(const float* a, const float* b, float* c, int n) {
  if (TID < n && TID_Y < n) c[TID_Y * n + TID] = a[TID_Y * n + TID] + b[TID_Y * n + TID];
}

KERNEL narrow_to_bf16(const float* x, bf16* y, float scale) { y[TID] = scale * x[TID]; }
KERNEL narrow_to_bf16_streamed(const float4* x, uint4* y, float scale) {
  float4 p = __ldcs(x + 2 * TID), q = __ldcs(x + 2 * TID + 1);
  float v[] = {p.x, p.y, p.z, p.w, q.x, q.y, q.z, q.w};
  uint4 packed;
  for (int i = 0; i < 4; i++) ((__nv_bfloat162*)&packed)[i] = __floats2bfloat162_rn(scale * v[2 * i], scale * v[2 * i + 1]);
  y[TID] = packed;
}

__device__ inline float sigmoid(float v) { return 1 / (1 + expf(-v)); }
// The gates are [batch][4][width].
KERNEL lstm_cell_half(const half* gates, const float* cells, float* next_cells, half* hidden, int width) {
  const half* g = gates + blockIdx.y * 4 * width + TID;
  int i = blockIdx.y * width + TID;
  float cell = sigmoid(g[0]) * cells[i] + sigmoid(g[width]) * tanhf(g[2 * width]);
  next_cells[i] = cell;
  hidden[i] = sigmoid(g[3 * width]) * tanhf(cell);
}

// From interleaved sRGB bytes to three planes of linear light.
KERNEL decode_srgb(const unsigned char* rgb, float* planes, int pixels) {
  if (TID >= pixels) return;
  for (int c = 0; c < 3; c++) {
    float v = rgb[3 * TID + c] / 255.0f;
    planes[c * pixels + TID] = v <= 0.04045f ? v / 12.92f : powf((v + 0.055f) / 1.055f, 2.4f);
  }
}

// Add a residual, keep the sum, and normalise it. Here a warp reads its row back from memory.
KERNEL residual_norm_warp(const bf16* x, const bf16* residual, const bf16* gain, bf16* sums, bf16* y, int columns) {
  int start = TID / 32 * columns, lane = threadIdx.x % 32;
  float sum = 0, squares = 0;
  for (int i = lane; i < columns; i += 32) {
    float v = float(x[start + i]) + float(residual[start + i]);
    sums[start + i] = v;
    sum += v;
    squares += v * v;
  }
  float mean = warp_sum(sum) / columns, scale = rsqrtf(warp_sum(squares) / columns - mean * mean + 1e-5f);
  for (int i = lane; i < columns; i += 32) y[start + i] = (float(sums[start + i]) - mean) * scale * float(gain[i]);
}
// A block has one row, and a thread keeps 8 elements of it.
KERNEL residual_norm_packed(const uint4* x, const uint4* residual, const uint4* gain, uint4* sums, uint4* y, int columns) {
  uint4 p = x[TID], q = residual[TID], g = gain[threadIdx.x];
  float v[8], sum = 0, squares = 0;
  for (int i = 0; i < 8; i++) {
    sum += v[i] = float(((bf16*)&p)[i]) + float(((bf16*)&q)[i]);
    ((bf16*)&p)[i] = v[i];
  }
  sums[TID] = p;
  float mean = block_sum(sum) / columns;
  for (int i = 0; i < 8; i++) squares += (v[i] - mean) * (v[i] - mean);
  float scale = rsqrtf(block_sum(squares) / columns + 1e-5f);
  for (int i = 0; i < 8; i++) ((bf16*)&q)[i] = (v[i] - mean) * scale * float(((bf16*)&g)[i]);
  y[TID] = q;
}

// Every thread works out its row's dot product for itself.
KERNEL softmax_backward_each(const float* y, const float* dy, float* dx, int columns) {
  int start = TID / columns * columns;
  float dot = 0;
  for (int i = 0; i < columns; i++) dot += y[start + i] * dy[start + i];
  dx[TID] = y[TID] * (dy[TID] - dot);
}
KERNEL softmax_backward_block(const float* y, const float* dy, float* dx, int columns) {
  int start = blockIdx.x * columns;
  float dot = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) dot += y[start + i] * dy[start + i];
  dot = block_sum(dot);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) dx[start + i] = y[start + i] * (dy[start + i] - dot);
}

// Over the classes of each pixel, which lie a plane apart.
KERNEL log_softmax_planes(const half* x, half* y, int classes) {
  int pixels = THREADS, start = blockIdx.y * classes * pixels + TID;
  float peak = -1e30f, total = 0;
  for (int c = 0; c < classes; c++) peak = fmaxf(peak, x[start + c * pixels]);
  for (int c = 0; c < classes; c++) total += __expf(float(x[start + c * pixels]) - peak);
  float shift = peak + __logf(total);
  for (int c = 0; c < classes; c++) y[start + c * pixels] = float(x[start + c * pixels]) - shift;
}
