// Kernels whose memory requests are not their PTX's accesses. Each runs as one block of 64 threads on two arrays of 64 KiB.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;

#define KERNEL(name, T) extern "C" __global__ void name(const T* in, T* out)
#define STAGE(T, count) __shared__ __align__(32) T s[count]; int t = threadIdx.x; \
  _Pragma("unroll 1") for (int i = t; i < count; i += 64) s[i] = in[i]; __syncthreads();

template <class T, int STRIDE, int FIRST, int COUNT> __device__ void read_run(const T* in, T* out) {
  STAGE(T, 2048)
  T sum = s[t * STRIDE + FIRST];
  for (int i = 1; i < COUNT; i++) sum += s[t * STRIDE + FIRST + i];
  out[t] = sum;
}
KERNEL(read_4_of_4, float) { read_run<float, 4, 0, 4>(in, out); }
KERNEL(read_3_of_4, float) { read_run<float, 4, 1, 3>(in, out); }
KERNEL(read_8_of_8, float) { read_run<float, 8, 0, 8>(in, out); }
KERNEL(read_6_of_6, float) { read_run<float, 6, 0, 6>(in, out); }
KERNEL(read_5_of_5, float) { read_run<float, 5, 0, 5>(in, out); }
KERNEL(read_window, float) { read_run<float, 4, 3, 7>(in, out); }
KERNEL(read_broadcast, float) { read_run<float, 0, 0, 16>(in, out); }
KERNEL(read_halves, half) { read_run<half, 8, 0, 8>(in, out); }
KERNEL(read_doubles, double) { read_run<double, 4, 0, 4>(in, out); }
KERNEL(read_bytes, char) { read_run<char, 4, 0, 4>(in, out); }

template <int STRIDE, int COUNT, int APART> __device__ void write_run(const float* in, float* out) {
  __shared__ float s[2048];
  int t = threadIdx.x;
  for (int i = 0; i < COUNT; i++) {
    s[t * STRIDE + i] = in[t] + i;
    if (APART) s[t * STRIDE + i + APART] = in[t] - i;
  }
  __syncthreads();
  out[t] = s[(t ^ 1) * STRIDE];
}
KERNEL(write_4_of_4, float) { write_run<4, 4, 0>(in, out); }
KERNEL(write_3_of_4, float) { write_run<4, 3, 0>(in, out); }
KERNEL(write_8_of_8, float) { write_run<8, 8, 0>(in, out); }
KERNEL(write_in_turn, float) { write_run<4, 4, 1024>(in, out); }

KERNEL(struct_of_three, float) {
  STAGE(float, 768)
  float sum = 0;
  for (int j = 0; j < 64; j++) { float3 p = ((float3*)s)[j]; sum += (p.x - t) * (p.y - t) * (p.z - t); }
  out[t] = sum;
}
KERNEL(update_in_place, float) {
  STAGE(float, 256)
  for (int i = 0; i < 4; i++) s[4 * t + i] *= 2;
  __syncthreads();
  out[t] = s[t];
}
KERNEL(rows_in_a_loop, float) {
  STAGE(float, 2048)
  float sum = 0;
  for (int k = 0; k < blockDim.x; k++) sum += s[t / 8 * 64 + k];
  out[t] = sum;
}

template <class T, class Sum, int M, int N, int K, class A, class B, int PITCH, bool SHARED, layout_t OUT, class Element = T>
__device__ void product(const T* in, T* out) {
  STAGE(T, 64 * PITCH)
  __shared__ __align__(32) Sum sums[2][32 * 40];
  fragment<matrix_a, M, N, K, Element, A> a;
  fragment<matrix_b, M, N, K, Element, B> b;
  fragment<accumulator, M, N, K, Sum> c;
  load_matrix_sync(a, SHARED ? s : in, PITCH);
  load_matrix_sync(b, SHARED ? s + 32 * PITCH : in + 4096, PITCH);
  load_matrix_sync(c, (const Sum*)in, 40, OUT);
  mma_sync(c, a, b, c);
  store_matrix_sync(SHARED ? sums[t / 32] : (Sum*)out + t / 32 * 2048, c, 40, OUT);
  __syncthreads();
  if (SHARED) ((Sum*)out)[t] = sums[t / 32][0];
}
KERNEL(wmma_shared, half) { product<half, float, 16, 16, 16, row_major, row_major, 64, true, mem_row_major>(in, out); }
KERNEL(wmma_padded, half) { product<half, float, 16, 16, 16, row_major, col_major, 72, true, mem_col_major>(in, out); }
KERNEL(wmma_global, half) { product<half, float, 16, 16, 16, row_major, row_major, 64, false, mem_row_major>(in, out); }
KERNEL(wmma_columns, half) { product<half, half, 16, 16, 16, col_major, col_major, 16, false, mem_col_major>(in, out); }
KERNEL(wmma_tall, half) { product<half, half, 32, 8, 16, col_major, row_major, 32, true, mem_row_major>(in, out); }
KERNEL(wmma_wide, nv_bfloat16) { product<nv_bfloat16, float, 8, 32, 16, row_major, row_major, 48, true, mem_col_major>(in, out); }
KERNEL(wmma_bytes, signed char) { product<signed char, int, 16, 16, 16, row_major, row_major, 64, true, mem_row_major>(in, out); }
KERNEL(wmma_tf32, float) { product<float, float, 16, 16, 8, row_major, col_major, 32, true, mem_row_major, precision::tf32>(in, out); }
KERNEL(wmma_doubles, double) { product<double, double, 8, 8, 4, row_major, col_major, 16, true, mem_row_major>(in, out); }

template <int PITCH> __device__ void store_tiles(const int* in, int* out) {
  __shared__ __align__(16) int s[64 * PITCH];
  int t = threadIdx.x, row = __cvta_generic_to_shared(s + t * PITCH), v = in[t];
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %1, %1, %1};" ::"r"(row), "r"(v) : "memory");
  __syncwarp();
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %1};" ::"r"(row), "r"(v) : "memory");
  __syncthreads();
  out[t] = s[(t ^ 1) * PITCH];
}
KERNEL(stmatrix_packed, int) { store_tiles<4>(in, out); }
KERNEL(stmatrix_apart, int) { store_tiles<16>(in, out); }
