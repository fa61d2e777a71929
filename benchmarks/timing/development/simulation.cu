// Fluids, particles, differential equations and Monte Carlo.
#include "../common.cuh"

__constant__ int along_x[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, along_y[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
// A D2Q9 lattice Boltzmann step on a torus. The strides say how cells and directions are laid out.
__device__ inline void stream_and_collide(const float* from, float* to, int n, int cell_stride, int direction_stride) {
  int x = TID, y = TID_Y;
  float f[9], density = 0, u = 0, v = 0;
  for (int q = 0; q < 9; q++) {
    int source = ((y - along_y[q]) & (n - 1)) * n + ((x - along_x[q]) & (n - 1));
    density += f[q] = from[source * cell_stride + q * direction_stride];
    u += along_x[q] * f[q], v += along_y[q] * f[q];
  }
  u /= density, v /= density;
  for (int q = 0; q < 9; q++) {
    float weight = q == 0 ? 4 / 9.0f : q < 5 ? 1 / 9.0f : 1 / 36.0f, e = 3 * (along_x[q] * u + along_y[q] * v);
    float balanced = weight * density * (1 + e + 0.5f * e * e - 1.5f * (u * u + v * v));
    to[(y * n + x) * cell_stride + q * direction_stride] = f[q] + 1.2f * (balanced - f[q]);
  }
}
KERNEL boltzmann_structs(const float* from, float* to, int n) { stream_and_collide(from, to, n, 9, 1); }
KERNEL boltzmann_arrays(const float* from, float* to, int n) { stream_and_collide(from, to, n, 1, n * n); }

KERNEL life_bytes(const unsigned char* cells, unsigned char* next, int n) {
  int x = TID, y = TID_Y, around = 0;
  for (int j = -1; j <= 1; j++)
    for (int i = -1; i <= 1; i++)
      if (i || j) around += cells[(y + j + n) % n * n + (x + i + n) % n];
  next[y * n + x] = around == 3 || (around == 2 && cells[y * n + x]);
}
// Four time steps in shared memory: a tile of 32 by 32 yields its middle 24 by 24.
KERNEL hotspot_four_steps(const float* heat, const float* power, float* next, int n) {
  __shared__ float s[2][32][32];
  int c = threadIdx.x, r = threadIdx.y, x = blockIdx.x * 24 + c - 4, y = blockIdx.y * 24 + r - 4;
  int i = min(max(y, 0), n - 1) * n + min(max(x, 0), n - 1), margin = min(min(r, 31 - r), min(c, 31 - c));
  float source = power[i];
  s[0][r][c] = heat[i];
  for (int step = 0; step < 4; step++) {
    __syncthreads();
    auto& t = s[step % 2];
    if (margin > step) s[1 - step % 2][r][c] = 0.6f * t[r][c] + 0.1f * (t[r - 1][c] + t[r + 1][c] + t[r][c - 1] + t[r][c + 1] + source);
  }
  if (margin >= 4) next[i] = s[0][r][c];
}
KERNEL box_27_points(const double* __restrict__ u, double* __restrict__ next, int n) {
  int x = TID, y = TID_Y, z = blockIdx.z * blockDim.z + threadIdx.z;
  if (min(x, min(y, z)) == 0 || max(x, max(y, z)) >= n - 1) return;
  double sum = 0;
  for (int k = -1; k <= 1; k++)
    for (int j = -1; j <= 1; j++)
      for (int i = -1; i <= 1; i++) sum += u[((z + k) * n + y + j) * n + x + i];
  next[(z * n + y) * n + x] = sum / 27;
}

__device__ inline float uniform(unsigned& state) {
  state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  return ((state >> 8) + 1) * 0x1p-24f;
}
// A price path for each thread, with normal steps by Box and Muller's method.
KERNEL asian_option(float* payoffs, int steps) {
  unsigned state = (TID + 1) * 2654435761u;
  float price = 100, sum = 0;
  for (int i = 0; i < steps; i++) {
    float radius = sqrtf(-2 * logf(uniform(state)));
    sum += price *= expf(1e-4f + 0.01f * radius * cosf(6.2831853f * uniform(state)));
  }
  payoffs[TID] = fmaxf(sum / steps - 100, 0);
}
// Each photon scatters until it is absorbed, so lanes finish at different times.
KERNEL photon_depths(unsigned* layers, float absorption) {
  unsigned state = (TID + 1) * 2654435761u;
  float depth = 0;
  do depth -= __logf(uniform(state)) * (2 * uniform(state) - 1);
  while (uniform(state) > absorption);
  atomicAdd(layers + min(int(fabsf(depth) * 16), 1023), 1);
}
// Ten rounds of Philox make four numbers.
KERNEL philox_fill(uint4* out, int n, int seed) {
  for (int i = TID; i < n; i += THREADS) {
    uint4 c = {unsigned(i), 0, 0, 0};
    unsigned k0 = seed, k1 = 0;
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9, k1 += 0xBB67AE85)
      c = {__umulhi(0xCD9E8D57, c.z) ^ c.y ^ k0, 0xCD9E8D57 * c.z, __umulhi(0xD2511F53, c.x) ^ c.w ^ k1, 0xD2511F53 * c.x};
    out[i] = c;
  }
}

// The midpoint method, on a pendulum.
KERNEL pendulum_f64(const double* starts, double* ends, int steps) {
  double angle = 3 * starts[TID], speed = 0;
  for (int i = 0; i < steps; i++) {
    double half_angle = angle + 0.005 * speed, half_speed = speed - 0.005 * sin(angle);
    angle += 0.01 * half_speed;
    speed -= 0.01 * sin(half_angle);
  }
  ends[TID] = angle;
}
KERNEL reaction_rates(const double* warmth, const double* pressures, double* rates) {
  double t = 300 + 1000 * warmth[TID], p = pressures[TID];
  rates[TID] = pow(t / 300, 1.7) * exp(-4000 / t) * p / (1 + p);
}
// Each atom has a list of neighbours, and feels those within a cutoff.
KERNEL lennard_jones(const float4* atoms, const int* neighbours, float4* forces, int each) {
  float4 me = atoms[TID], force = {};
  for (int j = 0; j < each; j++) {
    float4 other = atoms[neighbours[j * THREADS + TID]];
    float x = me.x - other.x, y = me.y - other.y, z = me.z - other.z, square = x * x + y * y + z * z + 0.01f;
    if (square < 0.4f) {
      float inverse = 1 / square, sixth = inverse * inverse * inverse, push = inverse * sixth * (48 * sixth - 24);
      force.x += push * x, force.y += push * y, force.z += push * z;
    }
  }
  forces[TID] = force;
}
// Each particle shares its charge among the four corners of its cell.
KERNEL deposit_charge(const float2* particles, float* mesh, int n) {
  float2 p = particles[TID];
  float x = p.x * (n - 2), y = p.y * (n - 2), u = x - floorf(x), v = y - floorf(y);
  float* corner = mesh + int(y) * n + int(x);
  atomicAdd(corner, (1 - u) * (1 - v));
  atomicAdd(corner + 1, u * (1 - v));
  atomicAdd(corner + n, (1 - u) * v);
  atomicAdd(corner + n + 1, u * v);
}
__constant__ float4 spheres[512];
KERNEL trace_spheres(uchar4* image, int n, int count) {
  float x = float(TID) / n, y = float(TID_Y) / n, nearest = -1, shade = 0;
  for (int i = 0; i < count; i++) {
    float4 s = spheres[i];
    float radius = 0.01f + 0.1f * s.w, inside = radius * radius - (x - s.x) * (x - s.x) - (y - s.y) * (y - s.y);
    if (inside > 0) {
      float height = sqrtf(inside);
      if (s.z + height > nearest) nearest = s.z + height, shade = height / radius;
    }
  }
  image[TID_Y * n + TID] = make_uchar4(255 * shade, 128 * shade, 64 * shade, 255);
}
