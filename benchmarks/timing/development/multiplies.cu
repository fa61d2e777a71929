// Products of matrices and vectors. Matrices are square, of side n.
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda::wmma;

KERNEL mv_row_thread(const float* a, const float* x, float* y, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[TID * n + k] * x[k];
  y[TID] = sum;
}
KERNEL mv_row_warp4(const float4* a, const float4* x, float* y, int n) {
  float sum = 0;
  for (int k = TID % 32; k < n / 4; k += 32) {
    float4 p = a[TID / 32 * (n / 4) + k], q = x[k];
    sum += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
  }
  sum = warp_sum(sum);
  if (TID % 32 == 0) y[TID / 32] = sum;
}
template <class T> __device__ void direct(const T* a, const T* b, T* c, int n) {
  T sum = 0;
  for (int k = 0; k < n; k++) sum += a[TID_Y * n + k] * b[k * n + TID];
  c[TID_Y * n + TID] = sum;
}
// Each of 16 x 16 threads computes R x R results.
template <class T, int R> __device__ void tiled(const T* a, const T* b, T* c, int n) {
  __shared__ T sa[16 * R][17], sb[16][16 * R];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 * R + y, col = blockIdx.x * 16 * R + x;
  T sum[R][R] = {};
  for (int at = 0; at < n; at += 16) {
    for (int i = 0; i < R; i++) {
      sa[y + 16 * i][x] = a[(row + 16 * i) * n + at + x];
      sb[y][x + 16 * i] = b[(at + y) * n + col + 16 * i];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < R; i++)
        for (int j = 0; j < R; j++) sum[i][j] += sa[y + 16 * i][k] * sb[k][x + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < R; i++)
    for (int j = 0; j < R; j++) c[(row + 16 * i) * n + col + 16 * j] = sum[i][j];
}
KERNEL mm_direct(const float* a, const float* b, float* c, int n) { direct(a, b, c, n); }
KERNEL mm_tile(const float* a, const float* b, float* c, int n) { tiled<float, 1>(a, b, c, n); }
KERNEL mm_tile_6x6(const float* a, const float* b, float* c, int n) { tiled<float, 6>(a, b, c, n); }
KERNEL mm_direct_f64(const double* a, const double* b, double* c, int n) { direct(a, b, c, n); }
KERNEL mm_tile_3x3_f64(const double* a, const double* b, double* c, int n) { tiled<double, 3>(a, b, c, n); }

// The rest compute A times B transposed.
KERNEL nt_wmma_warp(const half* a, const half* b, float* c, int n) {
  int row = TID_Y * 16, col = blockIdx.x * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> p;
  fragment<matrix_b, 16, 16, 16, half, col_major> q;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(p, a + row * n + k, n);
    load_matrix_sync(q, b + col * n + k, n);
    mma_sync(sum, p, q, sum);
  }
  store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
}
KERNEL nt_wmma_block(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half sa[64][72], sb[64][72];
  int t = threadIdx.x, w = t / 32;
  fragment<matrix_a, 16, 16, 16, half, row_major> p;
  fragment<matrix_b, 16, 16, 16, half, col_major> q;
  fragment<accumulator, 16, 16, 16, float> sum[4];
  for (auto& s : sum) fill_fragment(s, 0);
  for (int at = 0; at < n; at += 64) {
    for (int i = 0; i < 4; i++) {
      int r = t / 8 + 16 * i, k = t % 8 * 8;
      *(uint4*)&sa[r][k] = *(const uint4*)(a + (blockIdx.y * 64 + r) * n + at + k);
      *(uint4*)&sb[r][k] = *(const uint4*)(b + (blockIdx.x * 64 + r) * n + at + k);
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      load_matrix_sync(p, &sa[w * 16][k], 72);
      for (int j = 0; j < 4; j++) {
        load_matrix_sync(q, &sb[j * 16][k], 72);
        mma_sync(sum[j], p, q, sum[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; j++) store_matrix_sync(c + (blockIdx.y * 64 + w * 16) * n + blockIdx.x * 64 + j * 16, sum[j], n, mem_row_major);
}
// Eight warps share a 128 x 128 tile, with two buffers.
KERNEL nt_mma_async(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(16) half sa[2][128][40], sb[2][128][40];
  int t = threadIdx.x, l = t % 32, row = t / 64 * 32, col = t / 32 % 2 * 64;
  float sum[2][8][4] = {};
  auto fetch = [&](int at) {
    for (int i = 0; i < 2; i++) {
      int r = t / 4 + 64 * i, k = t % 4 * 8;
      copy_16_async(&sa[at / 32 % 2][r][k], a + (blockIdx.y * 128 + r) * n + at + k);
      copy_16_async(&sb[at / 32 % 2][r][k], b + (blockIdx.x * 128 + r) * n + at + k);
    }
    commit_copies();
  };
  fetch(0);
  for (int at = 0; at < n; at += 32) {
    wait_for_copies<0>();
    __syncthreads();
    if (at + 32 < n) fetch(at + 32);
#pragma unroll
    for (int k = 0; k < 32; k += 16) {
      unsigned p[2][4], q[4];
      for (int i = 0; i < 2; i++) load_matrices(p[i], &sa[at / 32 % 2][row + 16 * i + l % 16][k + l / 16 * 8]);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        load_matrices(q, &sb[at / 32 % 2][col + 16 * j + l % 16][k + l / 16 * 8]);
        for (int i = 0; i < 2; i++) mma_16x8x16(sum[i][2 * j], p[i], q[0], q[2]), mma_16x8x16(sum[i][2 * j + 1], p[i], q[1], q[3]);
      }
    }
  }
  c += (blockIdx.y * 128 + row + l / 4) * n + blockIdx.x * 128 + col + l % 4 * 2;
#pragma unroll
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 8; j++) *(float2*)(c + 8 * i * n + 8 * j) = make_float2(sum[i / 2][j][i % 2 * 2], sum[i / 2][j][i % 2 * 2 + 1]);
}
