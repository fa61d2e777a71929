// Loops that are mostly arithmetic.
#include "../common.cuh"

KERNEL tricorn_counts(int* y, int n) {
  float cx = 4.0f * TID / n - 2, cy = 4.0f * TID_Y / n - 2, a = 0, b = 0;
  int i = 0;
  for (; i < 256 && a * a + b * b < 4; i++) {
    float next = a * a - b * b + cx;
    b = cy - 2 * a * b, a = next;
  }
  y[TID_Y * n + TID] = i;
}
KERNEL gaussian_mixture(const float* x, const float2* parts, float* y, int count) {
  float v = x[TID], s = 0;
  for (int i = 0; i < count; i++) s += parts[i].y * expf(-8 * (v - parts[i].x) * (v - parts[i].x));
  y[TID] = s;
}
KERNEL damped_wave_area_f64(double* y, int steps) {
  double s = 0, h = 10.0 / THREADS / steps;
  for (int i = 0; i < steps; i++) {
    double t = (double(TID) * steps + i + 0.5) * h;
    s += exp(-t) * cos(3 * t);
  }
  y[TID] = s * h;
}
// Tries a run of nonces and keeps the least hash.
KERNEL least_hash(unsigned* y, int tries) {
  unsigned best = ~0u;
  for (int i = 0; i < tries; i++) {
    unsigned h = (TID * tries + i) * 0xcc9e2d51u;
    h = (h << 15 | h >> 17) * 0x1b873593u;
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    best = min(best, h ^ h >> 16);
  }
  y[TID] = best;
}
KERNEL digit_sums(const int* x, int* y, int base) {
  int s = 0;
  for (int v = x[TID]; v; v /= base) s += v % base;
  y[TID] = s;
}
KERNEL vortex_velocities(const float2* p, float2* y, int n) {
  __shared__ float2 s[128];
  float2 me = p[TID], v = {0, 0};
  for (int at = 0; at < n; at += 128) {
    s[threadIdx.x] = p[at + threadIdx.x];
    __syncthreads();
    for (int i = 0; i < 128; i++) {
      float dx = s[i].x - me.x, dy = s[i].y - me.y, w = 1 / (dx * dx + dy * dy + 1e-3f);
      v.x -= dy * w, v.y += dx * w;
    }
    __syncthreads();
  }
  y[TID] = v;
}
