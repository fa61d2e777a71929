// Matrix products and transposes. Matrices are row-major, and square unless two sizes are given.
#include <cuda_bf16.h>
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda;

KERNEL product_plain(const float* a, const float* b, float* c, int n) {
  int row = TID_Y, column = TID;
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}
KERNEL product_tiles_32(const float* a, const float* b, float* c, int n) {
  __shared__ float left[32][32], right[32][32];
  int x = threadIdx.x, y = threadIdx.y;
  float sum = 0;
  for (int base = 0; base < n; base += 32) {
    left[y][x] = a[TID_Y * n + base + x];
    right[y][x] = b[(base + y) * n + TID];
    __syncthreads();
    for (int k = 0; k < 32; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[TID_Y * n + TID] = sum;
}
// 128 threads make a 64 x 64 tile, each 8 rows of 4 columns.
KERNEL product_registers(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][68], right[16][64];
  int t = threadIdx.x, x = t % 16 * 4, y = t / 16 * 8;
  float sum[8][4] = {};
  for (int base = 0; base < n; base += 16) {
    for (int j = 0; j < 8; j++) {
      int i = j * 128 + t;
      left[i % 16][i / 16] = a[(blockIdx.y * 64 + i / 16) * n + base + i % 16];
      right[i / 64][i % 64] = b[(base + i / 64) * n + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 4; j++) sum[i][j] += left[k][y + i] * right[k][x + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 4; j++) c[(blockIdx.y * 64 + y + i) * n + blockIdx.x * 64 + x + j] = sum[i][j];
}

// These three multiply a by the transpose of b.
KERNEL scores_wmma_direct(const half* a, const half* b, float* c, int n) {
  int row = TID_Y * 16, column = TID / 32 * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    wmma::load_matrix_sync(left, a + row * n + k, n);
    wmma::load_matrix_sync(right, b + column * n + k, n);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(c + row * n + column, sum, n, wmma::mem_row_major);
}
KERNEL scores_wmma_staged(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half as[64][72], bs[64][72];
  int y = threadIdx.x / 64 * 32, x = threadIdx.x / 32 % 2 * 32;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left[2];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right[2];
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum[4];
  for (int i = 0; i < 4; i++) wmma::fill_fragment(sum[i], 0);
  for (int base = 0; base < n; base += 64) {
    for (int j = 0; j < 4; j++) {
      int r = j * 16 + threadIdx.x / 8, k = threadIdx.x % 8 * 8;
      *(int4*)&as[r][k] = *(const int4*)&a[(blockIdx.y * 64 + r) * n + base + k];
      *(int4*)&bs[r][k] = *(const int4*)&b[(blockIdx.x * 64 + r) * n + base + k];
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      for (int i = 0; i < 2; i++) {
        wmma::load_matrix_sync(left[i], &as[y + 16 * i][k], 72);
        wmma::load_matrix_sync(right[i], &bs[x + 16 * i][k], 72);
      }
      for (int i = 0; i < 4; i++) wmma::mma_sync(sum[i], left[i / 2], right[i % 2], sum[i]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * 64 + y) * n + blockIdx.x * 64 + x;
  for (int i = 0; i < 4; i++) wmma::store_matrix_sync(c + i / 2 * 16 * n + i % 2 * 16, sum[i], n, wmma::mem_row_major);
}
// Eight warps make a 128 x 128 tile, each 32 x 64, from two buffers.
KERNEL scores_mma_pipelined(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(16) half as[2][128][40], bs[2][128][40];
  int lane = threadIdx.x % 32, y = threadIdx.x / 64 * 32, x = threadIdx.x / 32 % 2 * 64;
  float sum[2][8][4] = {};
  auto fetch = [&](int step) {
    for (int j = 0; j < 2; j++) {
      int r = j * 64 + threadIdx.x / 4, k = threadIdx.x % 4 * 8;
      copy_16_async(&as[step % 2][r][k], a + (blockIdx.y * 128 + r) * n + step * 32 + k);
      copy_16_async(&bs[step % 2][r][k], b + (blockIdx.x * 128 + r) * n + step * 32 + k);
    }
    commit_copies();
  };
  fetch(0);
  for (int step = 0; step < n / 32; step++) {
    wait_for_copies<0>();
    __syncthreads();
    if (step + 1 < n / 32) fetch(step + 1);
#pragma unroll
    for (int k = 0; k < 32; k += 16) {
      unsigned left[2][4], right[4];
      for (int i = 0; i < 2; i++) load_matrices(left[i], &as[step % 2][y + i * 16 + lane % 16][k + lane / 16 * 8]);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        load_matrices(right, &bs[step % 2][x + j * 16 + lane % 16][k + lane / 16 * 8]);
        for (int i = 0; i < 4; i++) mma_16x8x16(sum[i / 2][2 * j + i % 2], left[i / 2], right[i % 2], right[i % 2 + 2]);
      }
    }
  }
  c += (blockIdx.y * 128 + y + lane / 4) * n + blockIdx.x * 128 + x + lane % 4 * 2;
#pragma unroll
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 8; j++)
      *(float2*)&c[i * 8 * n + j * 8] = make_float2(sum[i / 2][j][i % 2 * 2], sum[i / 2][j][i % 2 * 2 + 1]);
}

// A bf16 matrix times an f32 vector.
KERNEL project_block(const __nv_bfloat16* w, const float* x, float* y, int width) {
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += float(w[blockIdx.x * width + i]) * x[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
KERNEL project_warp_pairs(const __nv_bfloat162* w, const float2* x, float* y, int width) {
  float sum = 0;
  for (int i = threadIdx.x % 32; i < width / 2; i += 32) {
    float2 v = __bfloat1622float2(w[TID / 32 * (width / 2) + i]), u = x[i];
    sum += v.x * u.x + v.y * u.y;
  }
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) y[TID / 32] = sum;
}

KERNEL swap_axes_half(const half* x, half* y, int rows, int columns) {
  y[TID * rows + TID_Y] = x[TID_Y * columns + TID];
}
KERNEL swap_axes_half_tile(const half* x, half* y, int rows, int columns) {
  __shared__ half tile[32][34];
  for (int j = threadIdx.y; j < 32; j += 8) tile[j][threadIdx.x] = x[(blockIdx.y * 32 + j) * columns + TID];
  __syncthreads();
  for (int j = threadIdx.y; j < 32; j += 8) y[(blockIdx.x * 32 + j) * rows + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][j];
}
