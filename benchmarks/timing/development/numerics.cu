// Kernels that do much arithmetic on little data.
#include "../common.cuh"

__constant__ float atoms[4 * 512];

__device__ float normal_below(float d) { return 0.5f * erfcf(-0.70710678f * d); }
KERNEL black_scholes(const float* prices, const float* strikes, const float* years, float* calls, float* puts) {
  float s = 5 + 25 * prices[TID], k = 1 + 99 * strikes[TID], t = 0.25f + 10 * years[TID];
  float spread = 0.3f * sqrtf(t), d1 = (logf(s / k) + 0.065f * t) / spread, discounted = k * expf(-0.02f * t);
  float call = s * normal_below(d1) - discounted * normal_below(d1 - spread);
  calls[TID] = call;
  puts[TID] = call - s + discounted;
}

template <int POINTS> __device__ void potential(float* grid, int n, int count) {
  float sums[POINTS] = {}, y = float(TID_Y) / n, step = 1.0f / n;
  for (int i = 0; i < 4 * count; i += 4) {
    float dy = y - atoms[i + 1], rest = dy * dy + atoms[i + 2] * atoms[i + 2];
    for (int p = 0; p < POINTS; p++) {
      float dx = (TID + p * THREADS) * step - atoms[i];
      sums[p] += atoms[i + 3] * rsqrtf(dx * dx + rest);
    }
  }
  for (int p = 0; p < POINTS; p++) grid[TID_Y * n + TID + p * THREADS] = sums[p];
}
KERNEL coulomb(float* grid, int n, int count) { potential<1>(grid, n, count); }
KERNEL coulomb_coarsened(float* grid, int n, int count) { potential<4>(grid, n, count); }

__device__ float uniform(unsigned& state) {
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return state * 2.3283064e-10f;
}
KERNEL darts(unsigned* total, int throws) {
  unsigned state = 2654435761u * (TID + 1), hits = 0;
  for (int i = 0; i < throws; i++) {
    float x = uniform(state), y = uniform(state);
    hits += x * x + y * y < 1;
  }
  atomicAdd(total, hits);
}

KERNEL trial_division(unsigned char* is_prime, int first) {
  unsigned n = first + 2 * TID, d = 3;
  while (d * d <= n && n % d) d += 2;
  is_prime[TID] = d * d > n;
}
// Newton's method on Kepler's equation, until it has converged.
KERNEL kepler(const double* anomalies, const double* eccentricities, double* angles) {
  double m = 3 * anomalies[TID], e = 0.9 * eccentricities[TID], angle = m, change = 1;
  for (int i = 0; i < 30 && fabs(change) > 1e-12; i++) {
    change = (angle - e * sin(angle) - m) / (1 - e * cos(angle));
    angle -= change;
  }
  angles[TID] = angle;
}

KERNEL swiglu_half(const half* gate, const half* up, half* y) {
  float g = gate[TID];
  y[TID] = g / (1 + expf(-g)) * float(up[TID]);
}
KERNEL swiglu_half2(const half2* gate, const half2* up, half2* y) {
  half2 g = gate[TID], one = __float2half2_rn(1);
  y[TID] = __hmul2(__hmul2(g, h2rcp(__hadd2(one, h2exp(__hneg2(g))))), up[TID]);
}
