// The jobs that CUDA is taught with: reductions, derivatives, separable filters, histograms, scans and transforms.
#include <cooperative_groups.h>
#include "../common.cuh"
namespace cg = cooperative_groups;

KERNEL reduce_first_add(const int* x, int* sums, int n) {
  extern __shared__ int pool[];
  unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x * 2 + t;
  pool[t] = (i < n ? x[i] : 0) + (i + blockDim.x < n ? x[i + blockDim.x] : 0);
  __syncthreads();
  for (unsigned d = blockDim.x / 2; d > 0; d >>= 1) {
    if (t < d) pool[t] += pool[t + d];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = pool[0];
}
// The sum over 256 threads, unrolled, with the last warp on volatile memory. Thread 0 gets it.
__device__ int unrolled_sum(int v) {
  __shared__ volatile int s[256];
  int t = threadIdx.x;
  s[t] = v;
  __syncthreads();
  if (t < 128) s[t] = v += s[t + 128];
  __syncthreads();
  if (t < 64) s[t] = v += s[t + 64];
  __syncthreads();
  if (t < 32) {
#pragma unroll
    for (int d = 32; d > 0; d /= 2) {
      v += s[t + d];
      __syncwarp();
      s[t] = v;
      __syncwarp();
    }
  }
  return v;
}
KERNEL reduce_volatile(const int* x, int* sums, int n) {
  int v = 0;
  for (unsigned i = blockIdx.x * 512 + threadIdx.x; i < n; i += gridDim.x * 512) {
    v += x[i];
    if (i + 256 < n) v += x[i + 256];
  }
  v = unrolled_sum(v);
  if (threadIdx.x == 0) sums[blockIdx.x] = v;
}
// The block that draws the last ticket adds up the others' sums. The tickets wrap back to zero.
KERNEL reduce_last_block(const int* x, volatile int* sums, unsigned* tickets, int n) {
  __shared__ bool last;
  int v = 0;
  for (size_t i = TID; i < n; i += THREADS) v += x[i];
  v = unrolled_sum(v);
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = v;
    __threadfence();
    last = atomicInc(tickets, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!last) return;
  v = 0;
  for (int i = threadIdx.x; i < gridDim.x; i += 256) v += sums[i];
  v = unrolled_sum(v);
  if (threadIdx.x == 0) sums[gridDim.x] = v;
}
KERNEL reduce_groups(const int* __restrict__ x, int* total, int n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int v = 0;
  for (int i = TID; i < n; i += THREADS) v += x[i];
  for (int d = warp.size() / 2; d > 0; d /= 2) v += warp.shfl_down(v, d);
  if (warp.thread_rank() == 0) atomicAdd(total, v);
}

// Eighth-order derivatives of a periodic cube. A block holds whole lines of at most 256 points.
__device__ float difference(const float* p, int step) {
  return 0.8f * (p[step] - p[-step]) - 0.2f * (p[2 * step] - p[-2 * step]) + 0.038f * (p[3 * step] - p[-3 * step]) -
         0.0036f * (p[4 * step] - p[-4 * step]);
}
KERNEL derivative_x(const float* f, float* df, int n) {
  __shared__ float s[4][264];
  int i = threadIdx.x, j = threadIdx.y, at = (blockIdx.y * n + blockIdx.x * 4 + j) * n + i;
  s[j][i + 4] = f[at];
  __syncthreads();
  if (i < 4) s[j][i] = s[j][i + n], s[j][i + n + 4] = s[j][i + 4];
  __syncthreads();
  df[at] = difference(&s[j][i + 4], 1);
}
template <int LINES> __device__ void along_y(const float* f, float* df, int n) {
  __shared__ float s[264][LINES];
  int i = threadIdx.x, y = threadIdx.y, start = blockIdx.y * n * n + TID;
  for (int j = y; j < n; j += blockDim.y) s[j + 4][i] = f[start + j * n];
  __syncthreads();
  if (y < 4) s[y][i] = s[y + n][i], s[y + n + 4][i] = s[y + 4][i];
  __syncthreads();
  for (int j = y; j < n; j += blockDim.y) df[start + j * n] = difference(&s[j + 4][i], LINES);
}
KERNEL derivative_y_narrow(const float* f, float* df, int n) { along_y<4>(f, df, n); }
KERNEL derivative_y_wide(const float* f, float* df, int n) { along_y<32>(f, df, n); }

// Blocks of 16 by 4; each thread makes 8 outputs of a filter of 17 taps.
__constant__ float taps[17];
KERNEL separable_rows(const float* in, float* out, int width) {
  __shared__ float s[4][160];
  int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 128 - 16 + tx, start = TID_Y * width + x;
#pragma unroll
  for (int i = 0; i < 10; i++) s[ty][tx + i * 16] = x + i * 16 >= 0 && x + i * 16 < width ? in[start + i * 16] : 0;
  __syncthreads();
#pragma unroll
  for (int i = 1; i < 9; i++) {
    float sum = 0;
#pragma unroll
    for (int j = -8; j <= 8; j++) sum += taps[8 - j] * s[ty][tx + i * 16 + j];
    if (x + i * 16 < width) out[start + i * 16] = sum;
  }
}

// Each of 64 threads has its own 64 one-byte counters, and sees at most 255 bytes.
KERNEL histogram_64(const uint4* data, unsigned* partial, int n) {
  __shared__ unsigned char counts[64][64];
  int t = threadIdx.x, place = t % 16 * 4 + t / 16;
  for (int i = 0; i < 16; i++) ((unsigned*)counts)[i * 64 + t] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) {
    uint4 v = data[i];
    unsigned words[] = {v.x, v.y, v.z, v.w};
#pragma unroll
    for (int j = 0; j < 16; j++) counts[words[j / 4] >> (j % 4 * 8 + 2) & 63][place]++;
  }
  __syncthreads();
  unsigned sum = 0;
  for (int i = 0; i < 64; i++) sum += counts[t][(4 * t + i) & 63];
  partial[TID] = sum;
}
// Each of 6 warps has its own 256 counters.
KERNEL histogram_256(const unsigned char* data, unsigned* partial, int n) {
  __shared__ unsigned counts[6 * 256];
  for (int i = threadIdx.x; i < 6 * 256; i += 192) counts[i] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) {
    unsigned word = ((const unsigned*)data)[i];
    for (int shift = 0; shift < 32; shift += 8) atomicAdd(&counts[threadIdx.x / 32 * 256 + (word >> shift & 255)], 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += 192) {
    unsigned sum = 0;
    for (int w = 0; w < 6; w++) sum += counts[w * 256 + bin];
    partial[blockIdx.x * 256 + bin] = sum;
  }
}
// Each of 256 threads scans four values; their totals are scanned behind a run of zeros.
KERNEL scan_fours(const uint4* x, uint4* y, int n) {
  __shared__ volatile unsigned s[512];
  int i = TID, at = threadIdx.x + 256;
  uint4 v = i < n ? x[i] : uint4{};
  v.y += v.x, v.z += v.y, v.w += v.z;
  s[threadIdx.x] = 0, s[at] = v.w;
  for (int d = 1; d < 256; d <<= 1) {
    __syncthreads();
    unsigned sum = s[at] + s[at - d];
    __syncthreads();
    s[at] = sum;
  }
  unsigned before = s[at] - v.w;
  if (i < n) y[i] = {v.x + before, v.y + before, v.z + before, v.w + before};
}
// Two stages of a Walsh transform at once; `stride` is a power of two.
KERNEL walsh_pass(const float* x, float* y, int stride) {
  int low = TID & (stride - 1), i = (TID - low) * 4 + low;
  float a = x[i], b = x[i + stride], c = x[i + 2 * stride], d = x[i + 3 * stride];
  y[i] = a + b + c + d, y[i + stride] = a - b + c - d, y[i + 2 * stride] = a + b - c - d, y[i + 3 * stride] = a - b - c + d;
}
// A block of 128 threads prices one option on a tree of 1024 steps.
KERNEL binomial_tree(const float* prices, float* calls) {
  __shared__ float edges[129];
  int t = threadIdx.x;
  float v[9], price = 20 + 10 * prices[blockIdx.x];
  for (int j = 0; j < 8; j++) v[j] = fmaxf(price * __expf(0.003f * (2 * (t * 8 + j) - 1024)) - 25, 0);
  if (t == 0) edges[128] = price * __expf(0.003f * 1024) - 25;
#pragma unroll 4
  for (int step = 1024; step > 0; step--) {
    edges[t] = v[0];
    __syncthreads();
    v[8] = edges[t + 1];
    __syncthreads();
    if (step > t * 8)
      for (int j = 0; j < 8; j++) v[j] = 0.501f * v[j + 1] + 0.498f * v[j];
  }
  if (t == 0) calls[blockIdx.x] = v[0];
}
struct Body { float x, y, z, vx, vy, vz; };
KERNEL body_velocities(float* records, int n, float dt) {
  Body* bodies = (Body*)records;
  int i = TID;
  if (i >= n) return;
  float fx = 0, fy = 0, fz = 0;
  for (int j = 0; j < n; j++) {
    float x = bodies[j].x - bodies[i].x, y = bodies[j].y - bodies[i].y, z = bodies[j].z - bodies[i].z;
    float inverse = 1.0f / sqrtf(x * x + y * y + z * z + 1e-9f), cube = inverse * inverse * inverse;
    fx += x * cube, fy += y * cube, fz += z * cube;
  }
  bodies[i].vx += dt * fx, bodies[i].vy += dt * fy, bodies[i].vz += dt * fz;
}
