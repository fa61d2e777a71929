// Kernels that the arithmetic units, or local memory, limit.
#include "../common.cuh"

__device__ void attract(float4 me, float4 other, float3& force) {
  float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
  float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-3f), pull = other.w * inverse * inverse * inverse;
  force.x += dx * pull;
  force.y += dy * pull;
  force.z += dz * pull;
}
KERNEL nbody_global(const float4* bodies, float4* forces, int n) {
  float4 me = bodies[TID];
  float3 force = {0, 0, 0};
  for (int j = 0; j < n; j++) attract(me, bodies[j], force);
  forces[TID] = {force.x, force.y, force.z, 0};
}
KERNEL nbody_tiled(const float4* bodies, float4* forces, int n) {
  __shared__ float4 tile[128];
  float4 me = bodies[TID];
  float3 force = {0, 0, 0};
  for (int start = 0; start < n; start += 128) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 128; j++) attract(me, tile[j], force);
    __syncthreads();
  }
  forces[TID] = {force.x, force.y, force.z, 0};
}

KERNEL axpy_half(const half* x, half* y) { y[TID] = __hfma(x[TID], __float2half(0.01f), y[TID]); }
KERNEL axpy_half2(const half2* x, half2* y) { y[TID] = __hfma2(x[TID], __float2half2_rn(0.01f), y[TID]); }
KERNEL logistic_half(const half* x, half* y, int trips) {
  half v = x[TID], rate = __float2half(3.5f);
  for (int i = 0; i < trips; i++) v = __hmul(rate, __hfma(__hneg(v), v, v));
  y[TID] = v;
}
KERNEL logistic_half2(const half2* x, half2* y, int trips) {
  half2 v = x[TID], rate = __float2half2_rn(3.5f);
  for (int i = 0; i < trips; i++) v = __hmul2(rate, __hfma2(__hneg2(v), v, v));
  y[TID] = v;
}

KERNEL pi_f64(double* sums, int steps) {
  double sum = 0, width = 1.0 / steps;
  for (int i = TID; i < steps; i += THREADS) {
    double x = (i + 0.5) * width;
    sum += 4.0 / (1.0 + x * x);
  }
  sums[TID] = sum * width;
}
KERNEL entropy_f64(const double* x, double* y) { y[TID] = exp(-x[TID]) * log(x[TID] + 1.0) + sqrt(x[TID]); }
KERNEL softplus_exact(const float* x, float* y, int trips) {
  float v = x[TID];
  for (int i = 0; i < trips; i++) v = logf(1 + expf(v)) / sqrtf(v * v + 1);
  y[TID] = v;
}
KERNEL softplus_fast(const float* x, float* y, int trips) {
  float v = x[TID];
  for (int i = 0; i < trips; i++) v = __logf(1 + __expf(v)) * rsqrtf(v * v + 1);
  y[TID] = v;
}
KERNEL gelu(const float* x, float* y) {
  float v = x[TID];
  y[TID] = 0.5f * v * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v)));
}
KERNEL hash32(unsigned* out, int rounds) {
  unsigned h = TID;
  for (int i = 0; i < rounds; i++) {
    h = (h ^ (h >> 15)) * 0x2c1b3c6du;
    h = (h << 13 | h >> 19) + i;
  }
  out[TID] = h;
}
KERNEL hash64(unsigned* out, int rounds) {
  unsigned long long h = TID;
  for (int i = 0; i < rounds; i++) h = (h ^ (h >> 29)) * 0x9e3779b97f4a7c15ull + i;
  out[TID] = h >> 32;
}

// An index that is known only at run time puts the array in local memory.
template <int BINS> __device__ void private_counts(const int* x, int* modes, int each) {
  int counts[BINS] = {};
  for (int i = 0; i < each; i++) counts[x[i * THREADS + TID] % BINS]++;
  int best = 0;
  for (int i = 0; i < BINS; i++) best = max(best, counts[i]);
  modes[TID] = best;
}
KERNEL mode_of_16(const int* x, int* modes, int each) { private_counts<16>(x, modes, each); }
KERNEL mode_of_128(const int* x, int* modes, int each) { private_counts<128>(x, modes, each); }

__device__ __forceinline__ void diffuse(const float* x, float* y, int trips) {
  float cells[48];
#pragma unroll
  for (int i = 0; i < 48; i++) cells[i] = x[i * THREADS + TID];
  for (int trip = 0; trip < trips; trip++)
#pragma unroll
    for (int i = 0; i < 48; i++) cells[i] = 0.5f * cells[i] + 0.25f * cells[(i + 7) % 48];
#pragma unroll
  for (int i = 0; i < 48; i++) y[i * THREADS + TID] = cells[i];
}
KERNEL diffuse_in_registers(const float* x, float* y, int trips) { diffuse(x, y, trips); }
// Eight blocks an SM leave 32 registers a thread, so this one spills.
KERNEL __launch_bounds__(256, 8) diffuse_spilled(const float* x, float* y, int trips) { diffuse(x, y, trips); }

KERNEL sum_footprint(const float4* x, float* sums, int n) {
  float sum = 0;
  for (int i = TID; i < n; i += THREADS) {
    float4 v = x[i];
    sum += v.x + v.y + v.z + v.w;
  }
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) sums[TID / 32] = sum;
}
KERNEL triad(const float4* a, const float4* b, float4* c) {
  float4 p = a[TID], q = b[TID];
  c[TID] = {p.x + 3 * q.x, p.y + 3 * q.y, p.z + 3 * q.z, p.w + 3 * q.w};
}
KERNEL fill(float4* y, float v) { y[TID] = {v, v, v, v}; }
