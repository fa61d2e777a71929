// Stencils, filters, and loops of arithmetic.
#include "../common.cuh"

// Seven points in a cube of n by n by n.
KERNEL poisson_direct(const float* u, const float* source, float* next, int n) {
  int x = TID, y = TID_Y, z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
  if (min(x, min(y, z)) < 1 || max(x, max(y, z)) >= n - 1) return;
  next[i] = (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n] - source[i]) / 6;
}
// A block stages 8 by 8 by 8 points and updates the inner 6 by 6 by 6.
KERNEL poisson_cubes(const float* u, const float* source, float* next, int n) {
  __shared__ float s[8][8][8];
  int a = threadIdx.x, b = threadIdx.y, c = threadIdx.z;
  int x = blockIdx.x * 6 + a, y = blockIdx.y * 6 + b, z = blockIdx.z * 6 + c, i = (z * n + y) * n + x;
  int furthest = max(x, max(y, z));
  if (furthest < n) s[c][b][a] = u[i];
  __syncthreads();
  if (min(a, min(b, c)) < 1 || max(a, max(b, c)) > 6 || furthest >= n - 1) return;
  next[i] = (s[c][b][a - 1] + s[c][b][a + 1] + s[c][b - 1][a] + s[c][b + 1][a] + s[c - 1][b][a] + s[c + 1][b][a] - source[i]) / 6;
}

// The squared difference from a pattern of 16 by 16, at n by n places in an image that is 16 larger.
__constant__ float pattern[16][16];
KERNEL match_direct(const float* image, float* scores, int n) {
  float sum = 0;
  for (int i = 0; i < 16; i++)
    for (int j = 0; j < 16; j++) {
      float d = image[(TID_Y + i) * (n + 16) + TID + j] - pattern[i][j];
      sum += d * d;
    }
  scores[TID_Y * n + TID] = sum;
}
// 8 by 32 threads make a tile of 32 by 32, each four neighbours of it.
KERNEL match_four_wide(const float* image, float4* scores, int n) {
  __shared__ float tile[48][49];
  for (int i = threadIdx.y * 8 + threadIdx.x; i < 48 * 48; i += 256)
    tile[i / 48][i % 48] = image[(blockIdx.y * 32 + i / 48) * (n + 16) + blockIdx.x * 32 + i % 48];
  __syncthreads();
  float sums[4] = {};
  for (int i = 0; i < 16; i++)
#pragma unroll
    for (int j = 0; j < 16; j++)
      for (int w = 0; w < 4; w++) {
        float d = tile[threadIdx.y + i][4 * threadIdx.x + w + j] - pattern[i][j];
        sums[w] += d * d;
      }
  scores[TID_Y * (n / 4) + TID] = {sums[0], sums[1], sums[2], sums[3]};
}

// Four taps back in time for each channel, then SiLU.
KERNEL causal_conv_half2(const half2* x, const half2* weights, half2* y) {
  int pairs = THREADS, time = blockIdx.y;
  half2 sum = __float2half2_rn(0);
  for (int back = 0; back < 4 && back <= time; back++) sum = __hfma2(weights[back * pairs + TID], x[(time - back) * pairs + TID], sum);
  y[time * pairs + TID] = __h2div(sum, __hadd2(__float2half2_rn(1), h2exp(__hneg2(sum))));
}

// A Lax-Friedrichs step of gas in a tube, given as density, speed and pressure.
KERNEL shock_tube_f64(const double* densities, const double* speeds, const double* pressures, double* next, int n) {
  int i = TID;
  if (i < 1 || i >= n - 1) return;
  double mass = 0, momentum = 0, energy = 0;
  for (int side = -1; side <= 1; side += 2) {
    double r = 1 + densities[i + side], u = speeds[i + side], p = 1 + pressures[i + side], e = p / 0.4 + 0.5 * r * u * u;
    mass += 0.5 * r - side * 0.1 * r * u;
    momentum += 0.5 * r * u - side * 0.1 * (r * u * u + p);
    energy += 0.5 * e - side * 0.1 * (e + p) * u;
  }
  next[i] = mass;
  next[n + i] = momentum / mass;
  next[2 * n + i] = 0.4 * (energy - 0.5 * momentum * momentum / mass);
}

// Each ray steps by its distance to a rippled floor and a lattice of balls.
KERNEL march_rays(float* depths, int width, int height) {
  float u = (TID - 0.5f * width) / height, v = (TID_Y - 0.5f * height) / height, scale = rsqrtf(u * u + v * v + 1), t = 0;
  for (int step = 0; step < 96 && t < 40; step++) {
    float x = t * u * scale, y = t * v * scale, z = t * scale;
    float a = x - 4 * floorf(x / 4) - 2, b = z - 4 * floorf(z / 4) - 2;
    float gap = fminf(sqrtf(a * a + y * y + b * b) - 0.8f, y + 1.5f + 0.2f * __sinf(x) * __cosf(z));
    if (gap < 1e-3f) break;
    t += gap;
  }
  depths[TID_Y * width + TID] = t;
}

// The distance in kilometres from each place to the nearest station.
KERNEL haversine_nearest(const float2* places, const float2* stations, float* distances, int count) {
  float2 p = places[TID];
  float best = 1e30f;
  for (int i = 0; i < count; i++) {
    float2 q = stations[i];
    float north = sinf((q.x - p.x) / 2), east = sinf((q.y - p.y) / 2);
    best = fminf(best, 12742 * asinf(sqrtf(north * north + cosf(p.x) * cosf(q.x) * east * east)));
  }
  distances[TID] = best;
}

// Clenshaw's recurrence for a Chebyshev series.
__constant__ double series[256];
KERNEL chebyshev_f64(const double* x, double* y, int terms) {
  double twice = 2 * x[TID], b1 = 0, b2 = 0;
  for (int k = terms - 1; k > 0; k--) {
    double b0 = twice * b1 - b2 + series[k];
    b2 = b1;
    b1 = b0;
  }
  y[TID] = 0.5 * twice * b1 - b2 + series[0];
}

__device__ inline void quarter_round(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
  a += b, d = __funnelshift_l(d ^ a, d ^ a, 16), c += d, b = __funnelshift_l(b ^ c, b ^ c, 12);
  a += b, d = __funnelshift_l(d ^ a, d ^ a, 8), c += d, b = __funnelshift_l(b ^ c, b ^ c, 7);
}
// Each thread makes 64 bytes of key stream.
KERNEL chacha_stream(const unsigned* key, uint4* stream) {
  unsigned start[16], s[16];
  for (int i = 0; i < 16; i++) s[i] = start[i] = i == 12 ? TID : key[i];
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 4; i++) quarter_round(s[i], s[4 + i], s[8 + i], s[12 + i]);
    for (int i = 0; i < 4; i++) quarter_round(s[i], s[4 + (i + 1) % 4], s[8 + (i + 2) % 4], s[12 + (i + 3) % 4]);
  }
  for (int i = 0; i < 16; i++) s[i] += start[i];
  for (int i = 0; i < 4; i++) stream[4 * TID + i] = {s[4 * i], s[4 * i + 1], s[4 * i + 2], s[4 * i + 3]};
}

// A thread's number places the first `given` queens, and it backtracks through the rest.
KERNEL count_queens(unsigned* total, int n, int given) {
  unsigned columns[16], lefts[16], rights[16], open[16], all = (1u << n) - 1, c = 0, l = 0, r = 0, found = 0, code = TID;
  for (int row = 0; row < given; row++, code /= n) {
    unsigned bit = 1u << code % n;
    if (bit & (c | l | r)) return;
    c |= bit, l = (l | bit) << 1, r = (r | bit) >> 1;
  }
  if (code) return;
  columns[0] = c, lefts[0] = l, rights[0] = r, open[0] = all & ~(c | l | r);
  for (int depth = 0; depth >= 0;) {
    unsigned bit = open[depth] & -open[depth];
    if (!bit) {
      depth--;
      continue;
    }
    open[depth] ^= bit;
    c = columns[depth] | bit, l = (lefts[depth] | bit) << 1, r = (rights[depth] | bit) >> 1;
    found += c == all;
    depth++;
    columns[depth] = c, lefts[depth] = l, rights[depth] = r, open[depth] = all & ~(c | l | r);
  }
  if (found) atomicAdd(total, found);
}
