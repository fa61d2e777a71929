// Elementwise work, copies and changes of layout.
#include <cuda_bf16.h>
#include "../common.cuh"

KERNEL leaky_one(const float* x, float* y) { y[TID] = x[TID] > 0.5f ? x[TID] : 0.01f * x[TID]; }
KERNEL leaky_four(const float4* x, float4* y, int n) {
  auto f = [](float v) { return v > 0.5f ? v : 0.01f * v; };
  for (int i = TID; i < n; i += THREADS) {
    float4 v = x[i];
    y[i] = make_float4(f(v.x), f(v.y), f(v.z), f(v.w));
  }
}
KERNEL silu_grad_bf16(const __nv_bfloat16* x, const __nv_bfloat16* dy, __nv_bfloat16* dx) {
  float v = x[TID], s = 1 / (1 + expf(-v));
  dx[TID] = float(dy[TID]) * s * (1 + v * (1 - s));
}
KERNEL silu_grad_bf16x8(const uint4* x, const uint4* dy, uint4* dx) {
  uint4 a = x[TID], b = dy[TID];
  __nv_bfloat16 *p = (__nv_bfloat16*)&a, *q = (__nv_bfloat16*)&b;
  for (int i = 0; i < 8; i++) {
    float v = p[i], s = 1 / (1 + __expf(-v));
    q[i] = float(q[i]) * s * (1 + v * (1 - s));
  }
  dx[TID] = b;
}
KERNEL scale_shift_half2(const half2* x, const half2* gain, const half2* bias, half2* y, int pairs) {
  y[TID] = __hfma2(x[TID], gain[TID % pairs], bias[TID % pairs]);
}
KERNEL rmsprop_update(float* w, float* mean, const float* g, float rate) {
  float d = g[TID], m = 0.9f * mean[TID] + 0.1f * d * d;
  mean[TID] = m;
  w[TID] -= rate * d / (sqrtf(m) + 1e-8f);
}
KERNEL rotate_90_direct(const float* x, float* y, int n) { y[TID * n + n - 1 - TID_Y] = x[TID_Y * n + TID]; }
KERNEL rotate_90_tile(const float* x, float* y, int n) {
  __shared__ float s[32][33];
  int c = blockIdx.x * 32, r = blockIdx.y * 32, t = threadIdx.x;
  for (int i = threadIdx.y; i < 32; i += 8) s[i][t] = x[(r + i) * n + c + t];
  __syncthreads();
  for (int i = threadIdx.y; i < 32; i += 8) y[(c + i) * n + n - 32 - r + t] = s[31 - t][i];
}
// Rows of 128 floats are fetched by index.
KERNEL take_rows_thread(const float* table, const int* ids, float* y) {
  for (int i = 0; i < 128; i++) y[TID * 128 + i] = table[ids[TID] * 128 + i];
}
KERNEL take_rows_warp(const float4* table, const int* ids, float4* y) { y[TID] = table[ids[TID / 32] * 32 + TID % 32]; }
