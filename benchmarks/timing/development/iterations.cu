// Loops that are heavy in floating-point or integer arithmetic.
#include "../common.cuh"

KERNEL julia_escape(int* counts, int n, int limit) {
  float x = 3.0f * TID / n - 1.5f, y = 3.0f * TID_Y / n - 1.5f;
  int i = 0;
  for (; i < limit && x * x + y * y < 4; i++) {
    float next = x * x - y * y - 0.123f;
    y = 2 * x * y + 0.745f, x = next;
  }
  counts[TID_Y * n + TID] = i;
}
// A Gaussian kernel density estimate at each of n points in the plane.
KERNEL density_direct(const float2* points, float* density, float width, int n) {
  float2 p = points[TID];
  float sum = 0;
  for (int j = 0; j < n; j++) {
    float dx = p.x - points[j].x, dy = p.y - points[j].y;
    sum += expf(-(dx * dx + dy * dy) / width);
  }
  density[TID] = sum / n;
}
KERNEL density_staged(const float2* points, float* density, float width, int n) {
  __shared__ float2 tile[128];
  float2 p = points[TID];
  float sum = 0, scale = -1 / width;
  for (int base = 0; base < n; base += 128) {
    tile[threadIdx.x] = points[base + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < 128; j++) {
      float dx = p.x - tile[j].x, dy = p.y - tile[j].y;
      sum += __expf((dx * dx + dy * dy) * scale);
    }
    __syncthreads();
  }
  density[TID] = sum / n;
}
KERNEL lorenz_midpoint_f64(const double* start, double* end, int steps) {
  double x = start[TID], y = 1, z = 20, h = 0.002;
  for (int i = 0; i < steps; i++) {
    double u = x + h / 2 * 10 * (y - x), v = y + h / 2 * (x * (28 - z) - y), w = z + h / 2 * (x * y - 8.0 / 3 * z);
    x += h * 10 * (v - u), y += h * (u * (28 - w) - v), z += h * (u * v - 8.0 / 3 * w);
  }
  end[TID] = x + y + z;
}
KERNEL box_muller_f64(const double* a, const double* b, double2* normal) {
  double radius = sqrt(-2 * log(1 - a[TID])), s, c;
  sincospi(2 * b[TID], &s, &c);
  normal[TID] = make_double2(radius * c, radius * s);
}
// How often a random walk, driven by xorshift, comes back to its origin.
KERNEL walk_returns(int* returns, int steps) {
  unsigned state = TID * 2654435761u + 1;
  int x = 0, y = 0, count = 0;
  for (int i = 0; i < steps; i++) {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    switch (state >> 30) {
      case 0: x++; break;
      case 1: x--; break;
      case 2: y++; break;
      default: y--;
    }
    count += x == 0 && y == 0;
  }
  returns[TID] = count;
}
KERNEL modular_powers(const unsigned* bases, const unsigned* exponents, unsigned* powers, int modulus) {
  unsigned long long base = bases[TID], power = 1;
  for (unsigned e = exponents[TID]; e; e /= 2) {
    if (e & 1) power = power * base % modulus;
    base = base * base % modulus;
  }
  powers[TID] = power;
}
