// Matrix products and changes of layout. A is m by depth, B is depth by n, and all are row-major.
#include <cuda_bf16.h>
#include <mma.h>

#include "../tensor_cores.cuh"
using bf16 = __nv_bfloat16;
using namespace nvcuda::wmma;

KERNEL hgemv_warp(const half* a, const half* x, half* y, int depth) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = threadIdx.x; k < depth; k += 32) sum += float(a[row * depth + k]) * float(x[k]);
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[row] = sum;
}
KERNEL hgemv_block_packed(const uint4* __restrict__ a, const uint4* __restrict__ x, half* y, int depth) {
  float sum = 0;
  for (int k = threadIdx.x; k < depth / 8; k += blockDim.x) {
    uint4 p = a[blockIdx.x * (depth / 8) + k], q = x[k];
    for (int i = 0; i < 4; i++) {
      float2 product = __half22float2(__hmul2(((half2*)&p)[i], ((half2*)&q)[i]));
      sum += product.x + product.y;
    }
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

// These four take sizes that are no multiple of their tiles.
KERNEL ragged_gemm_in_memory(const float* a, const float* b, float* c, int m, int n, int depth) {
  int row = TID_Y, column = TID;
  if (row >= m || column >= n) return;
  c[row * n + column] = 0;
  for (int k = 0; k < depth; k++) c[row * n + column] += a[row * depth + k] * b[k * n + column];
}
template <int WIDE> __device__ void guarded_tiles(const float* a, const float* b, float* c, int m, int n, int depth) {
  __shared__ float as[32][32], bs[32][32];
  int x = threadIdx.x, y = threadIdx.y, row = TID_Y, first = blockIdx.x * 32 * WIDE + x;
  float sums[WIDE] = {};
  for (int k0 = 0; k0 < depth; k0 += 32) {
    as[y][x] = row < m && k0 + x < depth ? a[row * depth + k0 + x] : 0.0f;
    for (int w = 0; w < WIDE; w++) {
      bs[y][x] = k0 + y < depth && first + 32 * w < n ? b[(k0 + y) * n + first + 32 * w] : 0.0f;
      __syncthreads();
      for (int k = 0; k < 32; k++) sums[w] += as[y][k] * bs[k][x];
      __syncthreads();
    }
  }
  for (int w = 0; w < WIDE; w++)
    if (row < m && first + 32 * w < n) c[row * n + first + 32 * w] = sums[w];
}
KERNEL __launch_bounds__(1024) ragged_gemm_tiled(const float* a, const float* b, float* c, int m, int n, int depth) {
  guarded_tiles<1>(a, b, c, m, n, depth);
}
KERNEL __launch_bounds__(1024) ragged_gemm_coarsened(const float* a, const float* b, float* c, int m, int n, int depth) {
  guarded_tiles<4>(a, b, c, m, n, depth);
}
// 256 threads make a tile of 128 by 64, each 8 by 4 of it.
KERNEL ragged_gemm_8x4(const float* a, const float* b, float* c, int m, int n, int depth) {
  __shared__ __align__(16) float as[16][132], bs[16][64];
  int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 64, y = t / 16 * 8, x = t % 16 * 4;
  float sums[8][4] = {};
  for (int k0 = 0; k0 < depth; k0 += 16) {
    for (int r = t / 16; r < 128; r += 16)
      as[t % 16][r] = top + r < m && k0 + t % 16 < depth ? a[(top + r) * depth + k0 + t % 16] : 0.0f;
    for (int k = t / 64; k < 16; k += 4)
      bs[k][t % 64] = k0 + k < depth && left + t % 64 < n ? b[(k0 + k) * n + left + t % 64] : 0.0f;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += as[k][y + i] * bs[k][x + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 4; j++)
      if (top + y + i < m && left + x + j < n) c[(top + y + i) * n + left + x + j] = sums[i][j];
}

using FragmentA = fragment<matrix_a, 16, 16, 16, bf16, row_major>;
using FragmentB = fragment<matrix_b, 16, 16, 16, bf16, row_major>;
using FragmentC = fragment<accumulator, 16, 16, 16, float>;
// A block is one warp, with one tile of 16 by 16. ReLU follows the product.
KERNEL bf16_gemm_one_warp(const bf16* a, const bf16* b, float* c, int n, int depth) {
  FragmentA p;
  FragmentB q;
  FragmentC sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < depth; k += 16) {
    load_matrix_sync(p, a + blockIdx.y * 16 * depth + k, depth);
    load_matrix_sync(q, b + k * n + blockIdx.x * 16, n);
    mma_sync(sum, p, q, sum);
  }
  for (int i = 0; i < sum.num_elements; i++) sum.x[i] = fmaxf(sum.x[i], 0);
  store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sum, n, mem_row_major);
}
// Eight warps make a tile of 128 by 128, and fetch the next slices while they multiply.
KERNEL __launch_bounds__(256) bf16_gemm_async(const bf16* a, const bf16* b, float* c, int n, int depth) {
  __shared__ __align__(32) bf16 as[2][128][40], bs[2][32][136];
  int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128, y = t / 64 * 32, x = t / 32 % 2 * 64;
  auto fetch = [&](int side, int k0) {
    for (int pass = 0; pass < 2; pass++) {
      int i = pass * 256 + t;
      copy_16_async(&as[side][i / 4][i % 4 * 8], a + (top + i / 4) * depth + k0 + i % 4 * 8);
      copy_16_async(&bs[side][i / 16][i % 16 * 8], b + (k0 + i / 16) * n + left + i % 16 * 8);
    }
    commit_copies();
  };
  FragmentC sums[2][4];
  for (int i = 0; i < 8; i++) fill_fragment(sums[i / 4][i % 4], 0);
  fetch(0, 0);
  for (int k0 = 0, side = 0; k0 < depth; k0 += 32, side ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (k0 + 32 < depth) fetch(side ^ 1, k0 + 32);
#pragma unroll
    for (int k = 0; k < 32; k += 16) {
      FragmentA p[2];
      FragmentB q;
      for (int i = 0; i < 2; i++) load_matrix_sync(p[i], &as[side][y + 16 * i][k], 40);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        load_matrix_sync(q, &bs[side][k][x + 16 * j], 136);
        for (int i = 0; i < 2; i++) mma_sync(sums[i][j], p[i], q, sums[i][j]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 8; i++) {
    FragmentC& sum = sums[i / 4][i % 4];
    for (int e = 0; e < sum.num_elements; e++) sum.x[e] = fmaxf(sum.x[e], 0);
    store_matrix_sync(c + (top + y + i / 4 * 16) * n + left + x + i % 4 * 16, sum, n, mem_row_major);
  }
}

// From [batch][token][3][head][width] to three arrays of [batch][head][token][width].
KERNEL split_heads(const float* qkv, float* q, float* k, float* v, int tokens, int heads, int width) {
  int i = TID, d = i % width, token = i / width % tokens, head = i / (width * tokens) % heads;
  int batch = i / (width * tokens * heads), from = ((batch * tokens + token) * 3 * heads + head) * width + d;
  q[i] = qkv[from];
  k[i] = qkv[from + heads * width];
  v[i] = qkv[from + 2 * heads * width];
}

KERNEL transpose_f64_strided_reads(const double* a, double* t, int rows, int columns) {
  if (TID < rows && TID_Y < columns) t[TID_Y * rows + TID] = a[TID * columns + TID_Y];
}
KERNEL transpose_f64_swizzled(const double* a, double* t, int rows, int columns) {
  __shared__ double tile[32][32];
  int x = threadIdx.x, top = blockIdx.y * 32, left = blockIdx.x * 32;
  for (int y = threadIdx.y; y < 32; y += 4) tile[y][x ^ y] = a[(top + y) * columns + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 4) t[(left + y) * rows + top + x] = tile[x][x ^ y];
}
