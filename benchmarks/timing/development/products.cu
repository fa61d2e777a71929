// Linear layers: an M x K input, by N x K weights.
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda;

KERNEL linear_naive(const float* in, const float* weights, float* out, int n, int depth) {
  float sum = 0;
  for (int k = 0; k < depth; k++) sum += in[TID_Y * depth + k] * weights[TID * depth + k];
  out[TID_Y * n + TID] = sum;
}
// 16 x 16 threads, each with SIDE x SIDE results that are 16 apart.
template <int SIDE> __device__ void linear_tiles(const float* in, const float* weights, float* out, int n, int depth) {
  __shared__ float left[16 * SIDE][17], right[16 * SIDE][17];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 * SIDE, column = blockIdx.x * 16 * SIDE;
  float sums[SIDE][SIDE] = {};
  for (int k0 = 0; k0 < depth; k0 += 16) {
    for (int i = 0; i < SIDE; i++) {
      left[16 * i + ty][tx] = in[(row + 16 * i + ty) * depth + k0 + tx];
      right[16 * i + ty][tx] = weights[(column + 16 * i + ty) * depth + k0 + tx];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) sums[i][j] += left[16 * i + ty][k] * right[16 * j + tx][k];
    __syncthreads();
  }
  for (int i = 0; i < SIDE; i++)
    for (int j = 0; j < SIDE; j++) out[(row + 16 * i + ty) * n + column + 16 * j + tx] = sums[i][j];
}
KERNEL linear_2x2(const float* in, const float* weights, float* out, int n, int depth) { linear_tiles<2>(in, weights, out, n, depth); }
KERNEL linear_4x4(const float* in, const float* weights, float* out, int n, int depth) { linear_tiles<4>(in, weights, out, n, depth); }

using Input = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major>;
using Weights = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major>;
using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

// Each of four warps makes a strip of 16 x 64, straight from global memory.
KERNEL linear_wmma_strips(const half* in, const half* weights, float* out, int n, int depth) {
  int row = blockIdx.y * 64 + threadIdx.x / 32 * 16, column = blockIdx.x * 64;
  Sums sums[4];
  for (int j = 0; j < 4; j++) wmma::fill_fragment(sums[j], 0.0f);
  for (int k = 0; k < depth; k += 16) {
    Input a;
    wmma::load_matrix_sync(a, in + row * depth + k, depth);
    for (int j = 0; j < 4; j++) {
      Weights b;
      wmma::load_matrix_sync(b, weights + (column + 16 * j) * depth + k, depth);
      wmma::mma_sync(sums[j], a, b, sums[j]);
    }
  }
  for (int j = 0; j < 4; j++) wmma::store_matrix_sync(out + row * n + column + 16 * j, sums[j], n, wmma::mem_row_major);
}

using Slice = half[64][72];
__device__ void fetch_slice(Slice& to, const half* from, int depth) {
  for (int i = 0; i < 4; i++) {
    int row = 16 * i + threadIdx.x / 8, k = threadIdx.x % 8 * 8;
    copy_16_async(&to[row][k], from + row * depth + k);
  }
}
// Calls `multiply` on each pair of slices, while the next pair is on its way.
template <class Multiply> __device__ void double_buffered(const half* in, const half* weights, int depth, Multiply multiply) {
  __shared__ __align__(32) Slice left[2], right[2];
  in += blockIdx.y * 64 * depth;
  weights += blockIdx.x * 64 * depth;
  fetch_slice(left[0], in, depth);
  fetch_slice(right[0], weights, depth);
  commit_copies();
  for (int k0 = 0, side = 0; k0 < depth; k0 += 64, side ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (k0 + 64 < depth) {
      fetch_slice(left[side ^ 1], in + k0 + 64, depth);
      fetch_slice(right[side ^ 1], weights + k0 + 64, depth);
      commit_copies();
    }
    multiply(left[side], right[side]);
  }
}
KERNEL linear_wmma_buffered(const half* in, const half* weights, float* out, int n, int depth) {
  int row = threadIdx.x / 32 * 16;
  Sums sums[4];
  for (int j = 0; j < 4; j++) wmma::fill_fragment(sums[j], 0.0f);
  double_buffered(in, weights, depth, [&](Slice& left, Slice& right) {
#pragma unroll
    for (int k = 0; k < 64; k += 16) {
      Input a;
      wmma::load_matrix_sync(a, &left[row][k], 72);
      for (int j = 0; j < 4; j++) {
        Weights b;
        wmma::load_matrix_sync(b, &right[16 * j][k], 72);
        wmma::mma_sync(sums[j], a, b, sums[j]);
      }
    }
  });
  out += (blockIdx.y * 64 + row) * n + blockIdx.x * 64;
  for (int j = 0; j < 4; j++) wmma::store_matrix_sync(out + 16 * j, sums[j], n, wmma::mem_row_major);
}
KERNEL linear_mma_buffered(const half* in, const half* weights, float* out, int n, int depth) {
  int lane = threadIdx.x % 32, row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32;
  float sums[2][4][4] = {};
  double_buffered(in, weights, depth, [&](Slice& left, Slice& right) {
#pragma unroll
    for (int k = 0; k < 64; k += 16) {
      unsigned a[2][4], b[2][4];
      for (int i = 0; i < 2; i++) {
        load_matrices(a[i], &left[row + 16 * i + lane % 16][k + lane / 16 * 8]);
        load_matrices(b[i], &right[column + 16 * i + lane % 16][k + lane / 16 * 8]);
      }
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++) mma_16x8x16(sums[i][j], a[i], b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
    }
  });
  out += (blockIdx.y * 64 + row + lane / 4) * n + blockIdx.x * 64 + column + lane % 4 * 2;
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) *(float2*)&out[8 * i * n + 8 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
}
