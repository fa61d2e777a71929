// Elementwise work and changes of layout.
#include "../common.cuh"
#include <cuda_bf16.h>

KERNEL lerp_each(const float* a, const float* b, float* y, int n) {
  if (TID < n) y[TID] = a[TID] + 0.3f * (b[TID] - a[TID]);
}
KERNEL lerp_quads(const float4* a, const float4* b, float4* y, int n) {
  for (int i = TID; i < n / 4; i += THREADS) {
    float4 p = a[i], q = b[i];
    y[i] = {p.x + 0.3f * (q.x - p.x), p.y + 0.3f * (q.y - p.y), p.z + 0.3f * (q.z - p.z), p.w + 0.3f * (q.w - p.w)};
  }
}
__device__ float logistic(float x) { return 1 / (1 + expf(-x)); }
KERNEL quick_gelu_f16(const half* x, half* y) {
  float v = x[TID];
  y[TID] = v * logistic(1.702f * v);
}
KERNEL quick_gelu_f16x8(const uint4* x, uint4* y) {
  uint4 pack = x[TID];
  half* h = (half*)&pack;
  for (int i = 0; i < 8; i++) h[i] = float(h[i]) * logistic(1.702f * float(h[i]));
  y[TID] = pack;
}
KERNEL softcap_bf16(const __nv_bfloat16* x, __nv_bfloat16* y) {
  y[TID] = __float2bfloat16(30 * tanhf(__bfloat162float(x[TID]) / 30));
}
KERNEL adagrad_apply(float* w, const float* g, const float* squares, float* new_squares) {
  float d = g[TID], s = squares[TID] + d * d;
  new_squares[TID] = s;
  w[TID] -= 1e-4f * d / (sqrtf(s) + 1e-8f);
}
KERNEL symmetrise_plain(const float* a, float* y, int n) {
  y[TID_Y * n + TID] = 0.5f * (a[TID_Y * n + TID] + a[TID * n + TID_Y]);
}
KERNEL symmetrise_tile(const float* a, float* y, int n) {
  __shared__ float s[32][33];
  int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int r = threadIdx.y; r < 32; r += 8) s[r][x] = a[(left + r) * n + top + x];
  __syncthreads();
  for (int r = threadIdx.y; r < 32; r += 8) y[(top + r) * n + left + x] = 0.5f * (a[(top + r) * n + left + x] + s[x][r]);
}
KERNEL upsample_twice(const float* x, float* y, int n) { y[TID_Y * n + TID] = x[TID_Y / 2 * (n / 2) + TID / 2]; }

// Filters: the input has a border, so it is wider and taller than the output.
__constant__ float taps[25];
KERNEL emboss_direct(const float* x, float* y, int n) {
  float sum = 0;
  for (int r = 0; r < 5; r++)
    for (int c = 0; c < 5; c++) sum += taps[r * 5 + c] * x[(TID_Y + r) * (n + 4) + TID + c];
  y[TID_Y * n + TID] = sum;
}
KERNEL emboss_staged(const float* x, float* y, int n) {
  __shared__ float s[20][36];
  for (int i = threadIdx.y * 32 + threadIdx.x; i < 720; i += 512)
    s[i / 36][i % 36] = x[(blockIdx.y * 16 + i / 36) * (n + 4) + blockIdx.x * 32 + i % 36];
  __syncthreads();
  float sum = 0;
  for (int r = 0; r < 5; r++)
    for (int c = 0; c < 5; c++) sum += taps[r * 5 + c] * s[threadIdx.y + r][threadIdx.x + c];
  y[TID_Y * n + TID] = sum;
}
KERNEL plate_step_f64(const double* u, double* v, int n) {
  int x = TID, y = TID_Y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) v[i] = u[i] + 0.2 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] - 4 * u[i]);
}
KERNEL divergence_3d(const float* u, const float* v, const float* w, float* d, int n) {
  int x = TID, y = TID_Y, z = blockIdx.z, i = (z * n + y) * n + x;
  if (x < n - 1 && y < n - 1 && z < n - 1) d[i] = u[i + 1] - u[i] + v[i + n] - v[i] + w[i + n * n] - w[i];
}
