// Sparse work, sorting, searching, and loops heavy in arithmetic.
#include "../common.cuh"

KERNEL neighbour_sum_thread(const int* starts, const int* ids, const float* x, float* y) {
  float sum = 0;
  for (int e = starts[TID]; e < starts[TID + 1]; e++) sum += x[ids[e]];
  y[TID] = sum;
}
KERNEL neighbour_sum_warp(const int* starts, const int* ids, const float* x, float* y) {
  float sum = 0;
  for (int e = starts[TID / 32] + TID % 32; e < starts[TID / 32 + 1]; e += 32) sum += x[ids[e]];
  sum = warp_sum(sum);
  if (TID % 32 == 0) y[TID / 32] = sum;
}
KERNEL index_add_rows(const float* x, const int* ids, float* y) { atomicAdd(y + ids[TID / 64] * 64 + TID % 64, x[TID]); }
KERNEL rank_in_table(const int* table, const int* keys, int* y, int n) {
  int low = 0, key = keys[TID];
  while (low < n) {
    int middle = (low + n) / 2;
    if (table[middle] < key) low = middle + 1;
    else n = middle;
  }
  y[TID] = low;
}
KERNEL bitonic_256_keys(const int* x, int* y) {
  __shared__ int s[256];
  int t = threadIdx.x;
  s[t] = x[TID];
  __syncthreads();
  for (int k = 2; k <= 256; k *= 2)
    for (int j = k / 2; j; j /= 2) {
      int a = s[t], p = t ^ j;
      if (p > t && (a > s[p]) == !(t & k)) s[t] = s[p], s[p] = a;
      __syncthreads();
    }
  y[TID] = s[t];
}
// The commonest of 48 values, counted in a local array.
KERNEL majority_local(const int* x, int* y, int samples) {
  int counts[48] = {}, best = 0;
  for (int i = 0; i < samples; i++) counts[x[i * THREADS + TID]]++;
  for (int i = 1; i < 48; i++)
    if (counts[i] > counts[best]) best = i;
  y[TID] = best;
}
KERNEL burning_ship(int* y, int n) {
  float a = 3.5f * TID / n - 2.2f, b = 3.0f * TID_Y / n - 2, u = 0, v = 0;
  int i = 0;
  for (; i < 300 && u * u + v * v < 4; i++) {
    float next = u * u - v * v + a;
    v = 2 * fabsf(u * v) + b, u = next;
  }
  y[TID_Y * n + TID] = i;
}
KERNEL fourier_series(const float* x, float* y, int terms) {
  float sum = 0, v = x[TID];
  for (int k = 1; k <= terms; k++) sum += sinf(k * v) / k;
  y[TID] = sum;
}
KERNEL planck_integral_f64(const double* x, double* y, int steps) {
  double sum = 0, h = (1 + x[TID]) / steps;
  for (int k = 1; k <= steps; k++) sum += k * h * k * h * k * h / (exp(k * h) - 1);
  y[TID] = sum * h;
}
KERNEL dice_xorshift(int* y, int rolls) {
  unsigned s = TID * 2654435761u + 1, sum = 0;
  for (int i = 0; i < rolls; i++) s ^= s << 13, s ^= s >> 17, s ^= s << 5, sum += s % 6;
  y[TID] = sum;
}
KERNEL potential_direct(const float4* p, float* y, int n) {
  float4 me = p[TID];
  float sum = 0;
  for (int j = 0; j < n; j++) {
    float4 q = p[j];
    float a = q.x - me.x, b = q.y - me.y, c = q.z - me.z;
    sum += q.w / sqrtf(a * a + b * b + c * c + 1e-4f);
  }
  y[TID] = sum;
}
KERNEL potential_staged(const float4* p, float* y, int n) {
  __shared__ float4 s[128];
  float4 me = p[TID];
  float sum = 0;
  for (int at = 0; at < n; at += 128) {
    s[threadIdx.x] = p[at + threadIdx.x];
    __syncthreads();
    for (float4 q : s) {
      float a = q.x - me.x, b = q.y - me.y, c = q.z - me.z;
      sum += q.w * rsqrtf(a * a + b * b + c * c + 1e-4f);
    }
    __syncthreads();
  }
  y[TID] = sum;
}
