// Matrix products, attention and transposes. In the products both operands have `depth` along their rows.
#include <mma.h>

#include "../tensor_cores.cuh"
using namespace nvcuda::wmma;

// A row vector times a matrix. The second form splits the rows among blocks.
KERNEL vector_matrix_f64(const double* x, const double* a, double* y, int rows, int columns) {
  if (TID >= columns) return;
  double sum = 0;
  for (int r = 0; r < rows; r++) sum += x[r] * a[r * columns + TID];
  y[TID] = sum;
}
KERNEL vector_matrix_f64_split(const double* x, const double* a, double* y, int columns) {
  __shared__ double staged[64];
  if (threadIdx.x < 64) staged[threadIdx.x] = x[blockIdx.y * 64 + threadIdx.x];
  __syncthreads();
  if (TID >= columns) return;
  double sum = 0;
#pragma unroll 8
  for (int r = 0; r < 64; r++) sum += staged[r] * a[(blockIdx.y * 64 + r) * columns + TID];
  atomicAdd(y + TID, sum);
}

// A batch of products, one for each blockIdx.z.
KERNEL bmm_float4(const float4* a, const float4* b, float* c, int n, int depth) {
  const float4 *p = a + (blockIdx.z * n + TID_Y) * (depth / 4), *q = b + (blockIdx.z * n + TID) * (depth / 4);
  float sum = 0;
  for (int k = 0; k < depth / 4; k++) {
    float4 u = p[k], v = q[k];
    sum += u.x * v.x + u.y * v.y + u.z * v.z + u.w * v.w;
  }
  c[(blockIdx.z * n + TID_Y) * n + TID] = sum;
}
// 64 threads make a tile of 64 by 64, each 8 by 8 of it at a stride of 8.
KERNEL bmm_outer_products(const float4* a, const float4* b, float* c, int n, int depth) {
  __shared__ float as[16][64], bs[16][64];
  int t = threadIdx.x, top = blockIdx.z * n + blockIdx.y * 64, left = blockIdx.x * 64;
  float sums[8][8] = {};
  for (int k0 = 0; k0 < depth / 4; k0 += 4) {
    for (int k = 0; k < 4; k++) {
      float4 u = a[(top + t) * (depth / 4) + k0 + k], v = b[(blockIdx.z * n + left + t) * (depth / 4) + k0 + k];
      as[4 * k][t] = u.x, as[4 * k + 1][t] = u.y, as[4 * k + 2][t] = u.z, as[4 * k + 3][t] = u.w;
      bs[4 * k][t] = v.x, bs[4 * k + 1][t] = v.y, bs[4 * k + 2][t] = v.z, bs[4 * k + 3][t] = v.w;
    }
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) sums[i][j] += as[k][8 * i + t / 8] * bs[k][8 * j + t % 8];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++) c[(top + 8 * i + t / 8) * n + left + 8 * j + t % 8] = sums[i][j];
}
// Four warps make a tile of 64 by 64 on the tensor cores, straight from global memory.
KERNEL bmm_tf32(const float* a, const float* b, float* c, int n, int depth) {
  int top = blockIdx.z * n + blockIdx.y * 64 + threadIdx.x / 64 * 32, left = blockIdx.x * 64 + threadIdx.x / 32 % 2 * 32;
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> p[2];
  fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> q[2];
  fragment<accumulator, 16, 16, 8, float> sums[4];
  for (int i = 0; i < 4; i++) fill_fragment(sums[i], 0);
  for (int k = 0; k < depth; k += 8) {
    for (int i = 0; i < 2; i++) {
      load_matrix_sync(p[i], a + (top + 16 * i) * depth + k, depth);
      load_matrix_sync(q[i], b + (blockIdx.z * n + left + 16 * i) * depth + k, depth);
      for (int e = 0; e < p[i].num_elements; e++) p[i].x[e] = __float_to_tf32(p[i].x[e]);
      for (int e = 0; e < q[i].num_elements; e++) q[i].x[e] = __float_to_tf32(q[i].x[e]);
    }
    for (int i = 0; i < 4; i++) mma_sync(sums[i], p[i / 2], q[i % 2], sums[i]);
  }
  for (int i = 0; i < 4; i++) store_matrix_sync(c + (top + i / 2 * 16) * n + left + i % 2 * 16, sums[i], n, mem_row_major);
}

// Four warps make a tile of 64 by 64. Shared memory holds slices that are 16 deep.
KERNEL igemm_wmma(const int4* a, const int4* b, int* c, int n, int depth) {
  __shared__ __align__(32) int4 as[4][64], bs[4][64];
  int t = threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64, pitch = depth / 16;
  fragment<matrix_a, 16, 16, 16, signed char, row_major> p;
  fragment<matrix_b, 16, 16, 16, signed char, col_major> q;
  fragment<accumulator, 16, 16, 16, int> sums[4];
  for (int j = 0; j < 4; j++) fill_fragment(sums[j], 0);
  for (int k0 = 0; k0 < pitch; k0 += 4) {
    for (int r = t / 4; r < 64; r += 32) {
      as[t % 4][r] = a[(top + r) * pitch + k0 + t % 4];
      bs[t % 4][r] = b[(left + r) * pitch + k0 + t % 4];
    }
    __syncthreads();
    for (int k = 0; k < 4; k++) {
      load_matrix_sync(p, (signed char*)&as[k][t / 32 * 16], 16);
      for (int j = 0; j < 4; j++) {
        load_matrix_sync(q, (signed char*)&bs[k][16 * j], 16);
        mma_sync(sums[j], p, q, sums[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; j++) store_matrix_sync(c + (top + t / 32 * 16) * n + left + 16 * j, sums[j], n, mem_row_major);
}


// A quarter turn of an image of bytes.
KERNEL turn_bytes(const unsigned char* image, unsigned char* out, int width, int height) {
  out[TID * height + height - 1 - TID_Y] = image[TID_Y * width + TID];
}
KERNEL turn_bytes_tiled(const uchar4* image, uchar4* out, int width, int height) {
  __shared__ __align__(4) unsigned char tile[64][68];
  int x = threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64;
  for (int y = threadIdx.y; y < 64; y += 16) *(uchar4*)&tile[y][4 * x] = image[((top + y) * width + left) / 4 + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 64; y += 16)
    out[((left + y) * height + height - 64 - top) / 4 + x] = {tile[63 - 4 * x][y], tile[62 - 4 * x][y], tile[61 - 4 * x][y], tile[60 - 4 * x][y]};
}
