// Products of m by k and k by n, step by step. The half and int8 kernels take B transposed.
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda::wmma;
#define OPERANDS(In, Out) const In *a, const In *b, Out *c, int m, int n, int k

// 512 threads make 64 by 64 outputs, a strip of 8 each.
KERNEL sgemm_strips(OPERANDS(float, float)) {
  __shared__ float as[64 * 8], bs[8 * 64];
  unsigned t = threadIdx.x, x = t % 64, y = t / 64;
  a += blockIdx.y * 64 * k, b += blockIdx.x * 64, c += blockIdx.y * 64 * n + blockIdx.x * 64;
  float sums[8] = {};
  for (int first = 0; first < k; first += 8, a += 8, b += 8 * n) {
    as[t] = a[t / 8 * k + t % 8], bs[t] = b[y * n + x];
    __syncthreads();
    for (int i = 0; i < 8; i++)
      for (int r = 0; r < 8; r++) sums[r] += as[(y * 8 + r) * 8 + i] * bs[i * 64 + x];
    __syncthreads();
  }
  for (int r = 0; r < 8; r++) c[(y * 8 + r) * n + x] = sums[r] + 0.5f * c[(y * 8 + r) * n + x];
}
// 256 threads make 128 by 128 outputs of any size, with a check on every access.
KERNEL __launch_bounds__(256) sgemm_guarded(OPERANDS(float, float)) {
  __shared__ float as[128][8], bs[8][128];
  int top = blockIdx.y * 128, left = blockIdx.x * 128, x = threadIdx.x % 16 * 8, y = threadIdx.x / 16 * 8;
  float sums[8][8] = {};
  for (int first = 0; first < k; first += 8) {
    for (int i = threadIdx.x; i < 1024; i += 256) {
      as[i / 8][i % 8] = top + i / 8 < m && first + i % 8 < k ? a[(size_t)(top + i / 8) * k + first + i % 8] : 0;
      bs[i / 128][i % 128] = first + i / 128 < k && left + i % 128 < n ? b[(size_t)(first + i / 128) * n + left + i % 128] : 0;
    }
    __syncthreads();
    for (int i = 0; i < 8; i++)
      for (int r = 0; r < 8; r++)
        for (int j = 0; j < 8; j++) sums[r][j] += as[y + r][i] * bs[i][x + j];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 64; i++)
    if (top + y + i / 8 < m && left + x + i % 8 < n) c[(size_t)(top + y + i / 8) * n + left + x + i % 8] = sums[i / 8][i % 8];
}
// 128 by 128 outputs with float4 accesses. A thread has ROWS by 8, in runs of 4 that lie GAP_Y and GAP_X apart.
template <int DEPTH, int ROWS, int GAP_Y, int GAP_X> __device__ void vector_tiles(OPERANDS(float, float), int y, int x) {
  __shared__ __align__(16) float as[DEPTH][128], bs[DEPTH][128];
  a += blockIdx.y * 128 * k, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
  float sums[ROWS][8] = {};
  for (int first = 0; first < k; first += DEPTH) {
#pragma unroll
    for (int part = 0; part < DEPTH * 128; part += 8192 / ROWS) {
      unsigned i = part + threadIdx.x * 4, row = i / DEPTH, d = i % DEPTH;
      float4 v = *(const float4*)&a[row * k + first + d];
      as[d][row] = v.x, as[d + 1][row] = v.y, as[d + 2][row] = v.z, as[d + 3][row] = v.w;
      *(float4*)&bs[i / 128][i % 128] = *(const float4*)&b[(first + i / 128) * n + i % 128];
    }
    __syncthreads();
    for (int i = 0; i < DEPTH; i++)
#pragma unroll
      for (int r = 0; r < ROWS; r++)
        for (int j = 0; j < 8; j++) sums[r][j] += as[i][y + r / 4 * GAP_Y + r % 4] * bs[i][x + j / 4 * GAP_X + j % 4];
    __syncthreads();
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    for (int j = 0; j < 8; j += 4)
      *(float4*)&c[(y + r / 4 * GAP_Y + r % 4) * n + x + j / 4 * GAP_X] = {sums[r][j], sums[r][j + 1], sums[r][j + 2], sums[r][j + 3]};
}
KERNEL __launch_bounds__(256) sgemm_vectorised(OPERANDS(float, float)) {
  vector_tiles<8, 8, 4, 4>(a, b, c, m, n, k, threadIdx.x / 16 * 8, threadIdx.x % 16 * 8);
}
KERNEL __launch_bounds__(128) sgemm_warp_tiles(OPERANDS(float, float)) {
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  vector_tiles<16, 16, 16, 32>(a, b, c, m, n, k, warp / 2 * 64 + lane / 8 * 4, warp % 2 * 64 + lane % 8 * 4);
}
// Each warp makes 16 by 32 outputs in TF32, straight from global memory.
KERNEL sgemm_tf32(OPERANDS(float, float)) {
  int row = TID_Y * 16, column = TID / 32 * 32;
  if (row >= m || column >= n) return;
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> left;
  fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> right;
  fragment<accumulator, 16, 16, 8, float> sums[2];
  for (auto& sum : sums) fill_fragment(sum, 0);
  for (int first = 0; first < k; first += 8) {
    load_matrix_sync(left, a + row * k + first, k);
    for (auto& v : left.x) v = __float_to_tf32(v);
    for (int j = 0; j < 2; j++) {
      load_matrix_sync(right, b + first * n + column + j * 16, n);
      for (auto& v : right.x) v = __float_to_tf32(v);
      mma_sync(sums[j], left, right, sums[j]);
    }
  }
  for (int j = 0; j < 2; j++) store_matrix_sync(c + row * n + column + j * 16, sums[j], n, mem_row_major);
}

KERNEL hgemm_scalar(OPERANDS(half, half)) {
  int column = TID, row = TID_Y;
  if (row >= m || column >= n) return;
  half sum = 0;
#pragma unroll 8
  for (int i = 0; i < k; i++) sum += a[row * k + i] * b[column * k + i];
  c[row * n + column] = sum;
}
// 256 threads make 64 by 64 outputs from words that pack several values; k counts words.
template <class Word, class Out, class Step, class Finish> __device__ void packed_tiles(OPERANDS(Word, Out), Step step, Finish finish) {
  __shared__ Word as[64][17], bs[64][17];
  int x = threadIdx.x % 16, y = threadIdx.x / 16, top = blockIdx.y * 64, left = blockIdx.x * 64;
  Word sums[4][4] = {};
  for (int first = 0; first < k; first += 16) {
    for (int r = y; r < 64; r += 16) as[r][x] = a[(top + r) * k + first + x], bs[r][x] = b[(left + r) * k + first + x];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 16; i++)
      for (int r = 0; r < 4; r++)
        for (int j = 0; j < 4; j++) sums[r][j] = step(as[y + r * 16][i], bs[x + j * 16][i], sums[r][j]);
    __syncthreads();
  }
  for (int i = 0; i < 16; i++) c[(top + y + i / 4 * 16) * n + left + x + i % 4 * 16] = finish(sums[i / 4][i % 4]);
}
KERNEL hgemm_half2(OPERANDS(half2, half)) {
  packed_tiles(a, b, c, m, n, k / 2, [](half2 u, half2 v, half2 s) { return __hfma2(u, v, s); }, [](half2 s) { return s.x + s.y; });
}
KERNEL igemm_dp4a(OPERANDS(signed char, int)) {
  packed_tiles((const int*)a, (const int*)b, c, m, n, k / 4, [](int u, int v, int s) { return __dp4a(u, v, s); }, [](int s) { return s; });
}
// Eight warps make 128 by 64 outputs, copying the next 32 of depth while they multiply.
template <class In, class Out> __device__ void async_fragments(OPERANDS(In, Out)) {
  constexpr int EACH = 16 / sizeof(In), PITCH = 32 + EACH;
  __shared__ __align__(32) In s[2][192][PITCH];
  int y = threadIdx.x / 64 * 32, x = threadIdx.x / 32 % 2 * 32, top = blockIdx.y * 128, left = blockIdx.x * 64;
  auto fetch = [&](int first) {
    for (int i = threadIdx.x * EACH; i < 192 * 32 && first < k; i += 256 * EACH) {
      int r = i / 32;
      copy_16_async(&s[first / 32 % 2][r][i % 32], (r < 128 ? a + (top + r) * k : b + (left + r - 128) * k) + first + i % 32);
    }
    commit_copies();
  };
  fragment<accumulator, 16, 16, 16, Out> sums[4];
  fragment<matrix_a, 16, 16, 16, In, row_major> as[2];
  fragment<matrix_b, 16, 16, 16, In, col_major> bs[2];
  for (auto& sum : sums) fill_fragment(sum, 0);
  fetch(0);
  for (int first = 0; first < k; first += 32) {
    fetch(first + 32);
    wait_for_copies<1>();
    __syncthreads();
    for (int d = 0; d < 32; d += 16) {
      for (int i = 0; i < 2; i++) {
        load_matrix_sync(as[i], &s[first / 32 % 2][y + i * 16][d], PITCH);
        load_matrix_sync(bs[i], &s[first / 32 % 2][128 + x + i * 16][d], PITCH);
      }
      for (int i = 0; i < 4; i++) mma_sync(sums[i], as[i / 2], bs[i % 2], sums[i]);
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++) store_matrix_sync(c + (top + y + i / 2 * 16) * n + left + x + i % 2 * 16, sums[i], n, mem_row_major);
}
KERNEL hgemm_wmma_async(OPERANDS(half, half)) { async_fragments(a, b, c, m, n, k); }
KERNEL igemm_wmma_async(OPERANDS(signed char, int)) { async_fragments(a, b, c, m, n, k); }

// 128 by 128 outputs, 64 by WIDE a warp, through STAGES buffers of 32 KiB. SWIZZLE is 7, or 0 for none.
template <int WIDE, int STAGES, int SWIZZLE> __device__ void staged_mma(OPERANDS(half, half)) {
  extern __shared__ uint4 stages[];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, y = warp % 2 * 64, x = warp / 2 * WIDE;
  a += (size_t)blockIdx.y * 128 * k, b += (size_t)blockIdx.x * 128 * k, c += (size_t)blockIdx.y * 128 * n + blockIdx.x * 128;
  auto at = [&](int step, int row, int chunk) { return stages + step % STAGES * 2048 + row * 8 + (chunk ^ (row & SWIZZLE)); };
  auto fetch = [&](int step) {
    if (step < k / 64)
#pragma unroll
      for (int r = 0; r < 128; r += 1024 / WIDE) {
        int row = r + threadIdx.x / 8, from = row * k + step * 64 + lane % 8 * 8;
        copy_16_async(at(step, row, lane % 8), a + from);
        copy_16_async(at(step, 128 + row, lane % 8), b + from);
      }
    commit_copies();
  };
  float sums[4][WIDE / 8][4] = {};
  for (int step = 0; step < STAGES - 1; step++) fetch(step);
  for (int step = 0; step < k / 64; step++) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();
    fetch(step + STAGES - 1);
#pragma unroll
    for (int d = 0; d < 8; d += 2) {
      unsigned as[4][4], bs[4];
      for (int i = 0; i < 4; i++) load_matrices(as[i], at(step, y + i * 16 + lane % 16, d + lane / 16));
#pragma unroll
      for (int j = 0; j < WIDE / 8; j += 2) {
        load_matrices(bs, at(step, 128 + x + j * 8 + lane % 8 + lane / 16 * 8, d + lane / 8 % 2));
        for (int i = 0; i < 4; i++) mma_16x8x16(sums[i][j], as[i], bs[0], bs[1]), mma_16x8x16(sums[i][j + 1], as[i], bs[2], bs[3]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < WIDE / 8; j++)
      *(half2*)&c[(y + i * 8 + lane / 4) * n + x + j * 8 + lane % 4 * 2] = __floats2half2_rn(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
}
KERNEL __launch_bounds__(256) hgemm_unswizzled(OPERANDS(half, half)) { staged_mma<32, 2, 0>(a, b, c, m, n, k); }
KERNEL __launch_bounds__(256) hgemm_swizzled(OPERANDS(half, half)) { staged_mma<32, 2, 7>(a, b, c, m, n, k); }
KERNEL __launch_bounds__(128) hgemm_wide_warps(OPERANDS(half, half)) { staged_mma<64, 3, 7>(a, b, c, m, n, k); }
