// Products of matrices and vectors, solvers, and changes of layout.
#include <mma.h>
#include "../tensor_cores.cuh"
using namespace nvcuda;

// A warp for each row. A word holds four weights.
KERNEL gemv_int8(const int* weights, const int* x, const float* scales, float* y, int words) {
  int row = TID / 32, sum = 0;
  for (int i = threadIdx.x % 32; i < words; i += 32) sum = __dp4a(weights[row * words + i], x[i], sum);
  float total = warp_sum(sum);
  if (threadIdx.x % 32 == 0) y[row] = total * scales[row];
}
// A word holds eight weights, and 16 words share a scale.
KERNEL gemv_int4(const unsigned* weights, const half* x, const half* scales, float* y, int words) {
  int row = TID / 32;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < words; i += 32) {
    unsigned packed = weights[row * words + i];
    float part = 0;
    for (int j = 0; j < 8; j++) part += (int(packed >> 4 * j & 15) - 8) * float(x[8 * i + j]);
    sum += part * float(scales[(row * words + i) / 16]);
  }
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) y[row] = sum;
}
// y = 1.5 A x + 1.2 B x, with a thread and then a block for each row.
KERNEL two_products_thread(const double* a, const double* b, const double* x, double* y, int n) {
  double p = 0, q = 0;
  for (int j = 0; j < n; j++) p += a[TID * n + j] * x[j], q += b[TID * n + j] * x[j];
  y[TID] = 1.5 * p + 1.2 * q;
}
KERNEL two_products_block(const double* a, const double* b, const double* x, double* y, int n) {
  extern __shared__ double parts[];
  int t = threadIdx.x, start = blockIdx.x * n;
  double sum = 0;
  for (int j = t; j < n; j += blockDim.x) sum += (1.5 * a[start + j] + 1.2 * b[start + j]) * x[j];
  parts[t] = sum;
  for (int d = blockDim.x / 2; d; d /= 2) {
    __syncthreads();
    if (t < d) parts[t] += parts[t + d];
  }
  if (t == 0) y[blockIdx.x] = parts[0];
}
// The lower triangle of A times its transpose.
KERNEL rank_k_update(const float* a, float* c, int n, int depth) {
  int i = TID_Y, j = TID;
  if (j > i) return;
  float sum = 0;
  for (int k = 0; k < depth; k++) sum += a[i * depth + k] * a[j * depth + k];
  c[i * n + j] = sum;
}
// Many products of 8 by 8 matrices, with a thread for each element.
KERNEL batched_8x8(const float* a, const float* b, float* c) {
  int start = TID / 64 * 64, row = TID / 8 % 8, column = TID % 8;
  float sum = 0;
  for (int k = 0; k < 8; k++) sum += a[start + row * 8 + k] * b[start + k * 8 + column];
  c[TID] = sum;
}
// Each warp makes 32 by 32 of the product from global memory. Each blockIdx.z has its own share of the depth, and its own result.
KERNEL wmma_split_depth(const half* a, const half* b, float* c, int n, int depth) {
  int row = TID_Y * 32, column = TID / 32 * 32, share = depth / gridDim.z;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left[2];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right[2];
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[4];
  for (int i = 0; i < 4; i++) wmma::fill_fragment(sums[i], 0.0f);
  for (int k = blockIdx.z * share; k < (blockIdx.z + 1) * share; k += 16) {
    for (int i = 0; i < 2; i++) {
      wmma::load_matrix_sync(left[i], a + (row + 16 * i) * depth + k, depth);
      wmma::load_matrix_sync(right[i], b + (column + 16 * i) * depth + k, depth);
    }
    for (int i = 0; i < 4; i++) wmma::mma_sync(sums[i], left[i / 2], right[i % 2], sums[i]);
  }
  for (int i = 0; i < 4; i++)
    wmma::store_matrix_sync(c + (blockIdx.z * n + row + i / 2 * 16) * n + column + i % 2 * 16, sums[i], n, wmma::mem_row_major);
}
// Four warps make 64 by 64 of A times B's transpose, through padded shared memory.
KERNEL mma_64x64(const half* a, const half* b, float* c, int n, int depth) {
  __shared__ __align__(16) half as[64][72], bs[64][72];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sums[8][4] = {};
  for (int k = 0; k < depth; k += 64) {
    for (int i = 0; i < 4; i++) {
      int r = i * 16 + threadIdx.x / 8, d = threadIdx.x % 8 * 8;
      *(uint4*)&as[r][d] = *(const uint4*)&a[(blockIdx.y * 64 + r) * depth + k + d];
      *(uint4*)&bs[r][d] = *(const uint4*)&b[(blockIdx.x * 64 + r) * depth + k + d];
    }
    __syncthreads();
#pragma unroll
    for (int d = 0; d < 64; d += 16) {
      unsigned left[4], right[4];
      load_matrices(left, &as[warp * 16 + lane % 16][d + lane / 16 * 8]);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        load_matrices(right, &bs[j * 16 + lane % 16][d + lane / 16 * 8]);
        mma_16x8x16(sums[2 * j], left, right[0], right[2]);
        mma_16x8x16(sums[2 * j + 1], left, right[1], right[3]);
      }
    }
    __syncthreads();
  }
  float* corner = c + (blockIdx.y * 64 + warp * 16 + lane / 4) * n + blockIdx.x * 64 + lane % 4 * 2;
  for (int j = 0; j < 8; j++) {
    *(float2*)(corner + j * 8) = {sums[j][0], sums[j][1]};
    *(float2*)(corner + 8 * n + j * 8) = {sums[j][2], sums[j][3]};
  }
}

// Each thread solves a system of up to 64 unknowns, whose diagonal is 4 and whose two other bands are equal.
KERNEL tridiagonal_solve(const float* band, const float* right, float* x, int n) {
  float c[64], d[64];
  c[0] = band[TID] / 4, d[0] = right[TID] / 4;
  for (int i = 1; i < n; i++) {
    float a = band[i * THREADS + TID], pivot = 4 - a * c[i - 1];
    c[i] = a / pivot;
    d[i] = (right[i * THREADS + TID] - a * d[i - 1]) / pivot;
  }
  float next = 0;
  for (int i = n - 1; i >= 0; i--) x[i * THREADS + TID] = next = d[i] - c[i] * next;
}
// A block of 32 by 32 threads factorises one matrix.
KERNEL lu_in_shared(const float* a, float* lu) {
  __shared__ float s[32][33];
  int r = threadIdx.y, c = threadIdx.x, i = blockIdx.x * 1024 + r * 32 + c;
  s[r][c] = a[i] + 32 * (r == c);
  for (int k = 0; k < 31; k++) {
    __syncthreads();
    if (c == k && r > k) s[r][k] /= s[k][k];
    __syncthreads();
    if (c > k && r > k) s[r][c] -= s[r][k] * s[k][c];
  }
  lu[i] = s[r][c];
}

// Records of six floats become six arrays.
KERNEL split_fields(const float* records, float* fields) {
  for (int f = 0; f < 6; f++) fields[f * THREADS + TID] = records[TID * 6 + f];
}
KERNEL split_fields_staged(const float* records, float* fields) {
  extern __shared__ float staged[];
  for (int f = 0; f < 6; f++) staged[f * blockDim.x + threadIdx.x] = records[(blockIdx.x * 6 + f) * blockDim.x + threadIdx.x];
  __syncthreads();
  for (int f = 0; f < 6; f++) fields[f * THREADS + TID] = staged[threadIdx.x * 6 + f];
}
// NCHW to NHWC, with a thread for each element read.
KERNEL channels_last(const half* x, half* y, int channels, int pixels) {
  int p = TID % pixels, c = TID / pixels % channels, image = TID / (pixels * channels);
  y[(image * pixels + p) * channels + c] = x[TID];
}
