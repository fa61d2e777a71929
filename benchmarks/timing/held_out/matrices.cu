// Products of square matrices with vectors and with each other.
#include "../common.cuh"
#include <mma.h>
using namespace nvcuda::wmma;

KERNEL apply_by_thread(const float* a, const float* x, float* y, int n) {
  float s = 0;
  for (int k = 0; k < n; k++) s += a[TID * n + k] * x[k];
  y[TID] = s;
}
KERNEL apply_by_block(const float* a, const float* x, float* y, int n) {
  float s = 0;
  for (int k = threadIdx.x; k < n; k += blockDim.x) s += a[blockIdx.x * n + k] * x[k];
  s = block_sum(s);
  if (threadIdx.x == 0) y[blockIdx.x] = s;
}
template <class T> __device__ void one_output(const T* a, const T* b, T* c, int n) {
  T s = 0;
  for (int k = 0; k < n; k++) s += a[TID_Y * n + k] * b[k * n + TID];
  c[TID_Y * n + TID] = s;
}
KERNEL square_simple(const float* a, const float* b, float* c, int n) { one_output(a, b, c, n); }
KERNEL square_simple_f64(const double* a, const double* b, double* c, int n) { one_output(a, b, c, n); }
// 256 threads, each with R x R outputs.
template <int R, class T> __device__ void tiled(const T* a, const T* b, T* c, int n) {
  __shared__ T sa[16 * R][17], sb[16][16 * R];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 * R + y, column = blockIdx.x * 16 * R + x;
  T s[R][R] = {};
  for (int at = 0; at < n; at += 16) {
    for (int i = 0; i < R; i++) {
      sa[y + 16 * i][x] = a[(row + 16 * i) * n + at + x];
      sb[y][x + 16 * i] = b[(at + y) * n + column + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < R; i++)
        for (int j = 0; j < R; j++) s[i][j] += sa[y + 16 * i][k] * sb[k][x + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < R; i++)
    for (int j = 0; j < R; j++) c[(row + 16 * i) * n + column + 16 * j] = s[i][j];
}
KERNEL square_shared(const float* a, const float* b, float* c, int n) { tiled<1>(a, b, c, n); }
KERNEL square_blocked(const float* a, const float* b, float* c, int n) { tiled<4>(a, b, c, n); }
KERNEL square_blocked_f64(const double* a, const double* b, double* c, int n) { tiled<2>(a, b, c, n); }

using Left = fragment<matrix_a, 16, 16, 16, half, row_major>;
using Right = fragment<matrix_b, 16, 16, 16, half, row_major>;
using Sums = fragment<accumulator, 16, 16, 16, float>;
KERNEL square_fragment(const half* a, const half* b, float* c, int n) {
  Left p;
  Right q;
  Sums s;
  fill_fragment(s, 0.0f);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(p, a + blockIdx.y * 16 * n + k, n);
    load_matrix_sync(q, b + k * n + blockIdx.x * 16, n);
    mma_sync(s, p, q, s);
  }
  store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, s, n, mem_row_major);
}
// Four warps share a 64 x 64 tile.
KERNEL square_fragments_staged(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half sa[64][72], sb[64][72];
  int top = blockIdx.y * 64, left = blockIdx.x * 64, y = threadIdx.x / 64 * 32, x = threadIdx.x / 32 % 2 * 32;
  Left p[2];
  Right q[2];
  Sums s[4];
  for (int i = 0; i < 4; i++) fill_fragment(s[i], 0.0f);
  for (int at = 0; at < n; at += 64) {
    for (int i = 0; i < 4; i++) {
      int r = threadIdx.x / 8 + 16 * i, k = threadIdx.x % 8 * 8;
      *(uint4*)&sa[r][k] = *(const uint4*)&a[(top + r) * n + at + k];
      *(uint4*)&sb[r][k] = *(const uint4*)&b[(at + r) * n + left + k];
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      for (int i = 0; i < 2; i++) {
        load_matrix_sync(p[i], &sa[y + 16 * i][k], 72);
        load_matrix_sync(q[i], &sb[k][x + 16 * i], 72);
      }
      for (int i = 0; i < 4; i++) mma_sync(s[i], p[i / 2], q[i % 2], s[i]);
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++) store_matrix_sync(c + (top + y + i / 2 * 16) * n + left + x + i % 2 * 16, s[i], n, mem_row_major);
}
