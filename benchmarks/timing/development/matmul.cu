// Square matrix products. The f16 ones take B by columns.
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda;

template <class T> __device__ void tiles_of_16(const T* a, const T* b, T* c, int n) {
  __shared__ T as[16][16], bs[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  T sum = 0;
  for (int k0 = 0; k0 < n; k0 += 16) {
    as[ty][tx] = a[TID_Y * n + k0 + tx];
    bs[ty][tx] = b[(k0 + ty) * n + TID];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  c[TID_Y * n + TID] = sum;
}
KERNEL sgemm_16(const float* a, const float* b, float* c, int n) { tiles_of_16(a, b, c, n); }
KERNEL dgemm_16(const double* a, const double* b, double* c, int n) { tiles_of_16(a, b, c, n); }

// A 64 x 64 tile for 512 threads, each with a column of 8 results.
KERNEL sgemm_columns(const float* a, const float* b, float* c, int n) {
  __shared__ float as[64][8], bs[8][64];
  int t = threadIdx.x, column = t % 64, row = t / 64;
  float sums[8] = {};
  for (int k0 = 0; k0 < n; k0 += 8) {
    as[t / 8][t % 8] = a[(blockIdx.y * 64 + t / 8) * n + k0 + t % 8];
    bs[row][column] = b[(k0 + row) * n + blockIdx.x * 64 + column];
    __syncthreads();
    for (int k = 0; k < 8; k++)
      for (int i = 0; i < 8; i++) sums[i] += as[row * 8 + i][k] * bs[k][column];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++) c[(blockIdx.y * 64 + row * 8 + i) * n + blockIdx.x * 64 + column] = sums[i];
}
// A 128 x 128 tile for 256 threads, which fetch the next slices while they multiply these.
KERNEL __launch_bounds__(256) sgemm_prefetched(const float* a, const float* b, float* c, int n) {
  __shared__ __align__(16) float as[2][8][132], bs[2][8][128];
  int t = threadIdx.x, tx = t % 16 * 4, ty = t / 16 * 4;
  a += (blockIdx.y * 128 + t / 2) * n + t % 2 * 4;
  b += t / 32 * n + blockIdx.x * 128 + t % 32 * 4;
  float sums[8][8] = {};
  float4 p = *(const float4*)a, q = *(const float4*)b;
  for (int k0 = 0, side = 0; k0 < n; k0 += 8, side ^= 1) {
    as[side][t % 2 * 4][t / 2] = p.x;
    as[side][t % 2 * 4 + 1][t / 2] = p.y;
    as[side][t % 2 * 4 + 2][t / 2] = p.z;
    as[side][t % 2 * 4 + 3][t / 2] = p.w;
    *(float4*)&bs[side][t / 32][t % 32 * 4] = q;
    __syncthreads();
    if (k0 + 8 < n) {
      p = *(const float4*)(a + k0 + 8);
      q = *(const float4*)(b + (k0 + 8) * n);
    }
#pragma unroll
    for (int k = 0; k < 8; k++)
#pragma unroll
      for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 8; j++) sums[i][j] += as[side][k][ty + i / 4 * 64 + i % 4] * bs[side][k][tx + j / 4 * 64 + j % 4];
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
#pragma unroll
    for (int j = 0; j < 8; j += 4)
      *(float4*)&c[(blockIdx.y * 128 + ty + i / 4 * 64 + i % 4) * n + blockIdx.x * 128 + tx + j * 16] =
          {sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]};
}

using FragmentA = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major>;
using FragmentB = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major>;
using FragmentC = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

KERNEL wmma_global(const half* a, const half* b, float* c, int n) {
  int row = TID_Y * 16, column = TID / 32 * 16;
  FragmentA fa;
  FragmentB fb;
  FragmentC sum;
  wmma::fill_fragment(sum, 0.0f);
  for (int k = 0; k < n; k += 16) {
    wmma::load_matrix_sync(fa, a + row * n + k, n);
    wmma::load_matrix_sync(fb, b + column * n + k, n);
    wmma::mma_sync(sum, fa, fb, sum);
  }
  wmma::store_matrix_sync(c + row * n + column, sum, n, wmma::mem_row_major);
}
// A 64 x 64 tile for four warps.
template <int PITCH> __device__ void wmma_tiles(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half as[64][PITCH], bs[64][PITCH];
  int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 32;
  FragmentC sums[2][2];
  for (int i = 0; i < 4; i++) wmma::fill_fragment(sums[i / 2][i % 2], 0.0f);
  for (int k0 = 0; k0 < n; k0 += 32) {
    for (int i = threadIdx.x; i < 256; i += 128) {
      *(int4*)&as[i / 4][i % 4 * 8] = *(const int4*)&a[(blockIdx.y * 64 + i / 4) * n + k0 + i % 4 * 8];
      *(int4*)&bs[i / 4][i % 4 * 8] = *(const int4*)&b[(blockIdx.x * 64 + i / 4) * n + k0 + i % 4 * 8];
    }
    __syncthreads();
    for (int k = 0; k < 32; k += 16) {
      FragmentA fa[2];
      FragmentB fb[2];
      for (int i = 0; i < 2; i++) {
        wmma::load_matrix_sync(fa[i], &as[row + 16 * i][k], PITCH);
        wmma::load_matrix_sync(fb[i], &bs[column + 16 * i][k], PITCH);
      }
      for (int i = 0; i < 4; i++) wmma::mma_sync(sums[i / 2][i % 2], fa[i / 2], fb[i % 2], sums[i / 2][i % 2]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * 64 + row) * n + blockIdx.x * 64 + column;
  for (int i = 0; i < 4; i++) wmma::store_matrix_sync(c + i / 2 * 16 * n + i % 2 * 16, sums[i / 2][i % 2], n, wmma::mem_row_major);
}
KERNEL wmma_shared(const half* a, const half* b, float* c, int n) { wmma_tiles<32>(a, b, c, n); }
KERNEL wmma_padded(const half* a, const half* b, float* c, int n) { wmma_tiles<40>(a, b, c, n); }

// A 16 x 8 tile for each warp, whose lanes load their own elements.
KERNEL mma_global(const half* a, const half* b, float* c, int n) {
  int lane = threadIdx.x % 32, row = TID_Y * 16 + lane / 4, column = TID / 32 * 8, pair = lane % 4 * 2;
  float sum[4] = {};
  for (int k = pair; k < n; k += 16) {
    const unsigned *top = (const unsigned*)&a[row * n + k], *bottom = (const unsigned*)&a[(row + 8) * n + k];
    const unsigned* right = (const unsigned*)&b[(column + lane / 4) * n + k];
    unsigned fa[4] = {top[0], bottom[0], top[4], bottom[4]};
    mma_16x8x16(sum, fa, right[0], right[4]);
  }
  *(float2*)&c[row * n + column + pair] = {sum[0], sum[1]};
  *(float2*)&c[(row + 8) * n + column + pair] = {sum[2], sum[3]};
}
// A 128 x 128 tile for eight warps, with STAGES slices of 32 in shared memory.
template <int STAGES> __device__ void mma_tiles(const half* a, const half* b, float* c, int n) {
  extern __shared__ __align__(16) half slices[][2][128][40];
  int lane = threadIdx.x % 32, row = threadIdx.x / 128 * 64, column = threadIdx.x / 32 % 4 * 32;
  auto fetch = [&](int slice) {
    if (slice < n / 32)
      for (int j = 0; j < 2; j++) {
        int r = threadIdx.x / 4 + j * 64, k = threadIdx.x % 4 * 8;
        copy_16_async(&slices[slice % STAGES][0][r][k], &a[(blockIdx.y * 128 + r) * n + slice * 32 + k]);
        copy_16_async(&slices[slice % STAGES][1][r][k], &b[(blockIdx.x * 128 + r) * n + slice * 32 + k]);
      }
    commit_copies();
  };
  float sums[4][4][4] = {};
  for (int slice = 0; slice < STAGES - 1; slice++) fetch(slice);
  for (int slice = 0; slice < n / 32; slice++) {
    fetch(slice + STAGES - 1);
    wait_for_copies<STAGES - 1>();
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k += 16) {
      unsigned fa[4][4], fb[2][4];
      for (int i = 0; i < 4; i++) load_matrices(fa[i], &slices[slice % STAGES][0][row + i * 16 + lane % 16][k + lane / 16 * 8]);
      for (int j = 0; j < 2; j++) load_matrices(fb[j], &slices[slice % STAGES][1][column + j * 16 + lane % 16][k + lane / 16 * 8]);
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) mma_16x8x16(sums[i][j], fa[i], fb[j / 2][j % 2], fb[j / 2][j % 2 + 2]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * 128 + row + lane / 4) * n + blockIdx.x * 128 + column + lane % 4 * 2;
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) {
      *(float2*)&c[i * 16 * n + j * 8] = {sums[i][j][0], sums[i][j][1]};
      *(float2*)&c[(i * 16 + 8) * n + j * 8] = {sums[i][j][2], sums[i][j][3]};
    }
}
KERNEL mma_one_stage(const half* a, const half* b, float* c, int n) { mma_tiles<1>(a, b, c, n); }
KERNEL mma_three_stages(const half* a, const half* b, float* c, int n) { mma_tiles<3>(a, b, c, n); }
