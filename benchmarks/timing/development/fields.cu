// Convolutions, stencils, and loops of arithmetic.
#include "../common.cuh"

// Each plane of n by n has its own 3 by 3 filter.
KERNEL depthwise_3x3(const float* x, const float* weights, float* y, int n) {
  int column = TID % n, row = TID / n % n, plane = TID / (n * n);
  float sum = 0;
  for (int i = -1; i <= 1; i++)
    for (int j = -1; j <= 1; j++)
      if (row + i >= 0 && row + i < n && column + j >= 0 && column + j < n)
        sum += weights[plane * 9 + i * 3 + j + 4] * x[(int)TID + i * n + j];
  y[TID] = sum;
}
// A block stages its whole plane, with a border of zeros.
KERNEL depthwise_3x3_plane(const float* x, const float* weights, float* y, int n) {
  extern __shared__ float plane[];
  int start = blockIdx.x * n * n, pitch = n + 2;
  for (int r = (int)threadIdx.y - 1; r <= n; r += blockDim.y)
    for (int c = (int)threadIdx.x - 1; c <= n; c += blockDim.x)
      plane[(r + 1) * pitch + c + 1] = r >= 0 && r < n && c >= 0 && c < n ? x[start + r * n + c] : 0.0f;
  float w[9];
  for (int i = 0; i < 9; i++) w[i] = weights[blockIdx.x * 9 + i];
  __syncthreads();
  for (int r = threadIdx.y; r < n; r += blockDim.y)
    for (int c = threadIdx.x; c < n; c += blockDim.x) {
      float sum = 0;
      for (int i = 0; i < 9; i++) sum += w[i] * plane[(r + i / 3) * pitch + c + i % 3];
      y[start + r * n + c] = sum;
    }
}

// An eighth-order derivative along y in a periodic cube.
__constant__ float differences[4];
KERNEL derivative_direct(const float* f, float* df, int n) {
  const float* column = f + blockIdx.z * n * n + TID;
  int y = TID_Y;
  float sum = 0;
  for (int d = 1; d <= 4; d++) sum += differences[d - 1] * (column[(y + d) % n * n] - column[(y - d + n) % n * n]);
  df[(blockIdx.z * n + y) * n + TID] = sum;
}
KERNEL derivative_pencils(const float* f, float* df, int n) {
  extern __shared__ float pencils[][32];
  int x = threadIdx.x, start = blockIdx.y * n * n + TID;
  for (int y = threadIdx.y; y < n; y += blockDim.y) pencils[y + 4][x] = f[start + y * n];
  __syncthreads();
  if (threadIdx.y < 4) {
    pencils[threadIdx.y][x] = pencils[n + threadIdx.y][x];
    pencils[n + 4 + threadIdx.y][x] = pencils[4 + threadIdx.y][x];
  }
  __syncthreads();
  for (int y = threadIdx.y; y < n; y += blockDim.y) {
    float sum = 0;
    for (int d = 1; d <= 4; d++) sum += differences[d - 1] * (pencils[y + 4 + d][x] - pencils[y + 4 - d][x]);
    df[start + y * n] = sum;
  }
}

KERNEL despeckle_bytes(const unsigned char* image, unsigned char* out, int width, int height) {
  int x = TID, y = TID_Y, v[9];
  if (x >= width || y >= height) return;
  for (int i = 0; i < 9; i++) v[i] = image[min(max(y + i / 3 - 1, 0), height - 1) * width + min(max(x + i % 3 - 1, 0), width - 1)];
#pragma unroll
  for (int i = 0; i < 5; i++)
#pragma unroll
    for (int j = i + 1; j < 9; j++) {
      int low = min(v[i], v[j]);
      v[j] = max(v[i], v[j]);
      v[i] = low;
    }
  out[y * width + x] = v[4];
}

// One explicit step of two reacting, diffusing chemicals.
KERNEL gray_scott_f64(const double* u, const double* v, double* next_u, double* next_v, int n) {
  int x = TID, y = TID_Y, i = y * n + x;
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  double a = u[i], b = v[i], reacted = a * b * b;
  double spread_a = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] - 4 * a;
  double spread_b = v[i - 1] + v[i + 1] + v[i - n] + v[i + n] - 4 * b;
  next_u[i] = a + 0.16 * spread_a - reacted + 0.035 * (1 - a);
  next_v[i] = b + 0.08 * spread_b + reacted - 0.1 * b;
}

// How many of Newton's steps take each pixel to a cube root of 1.
KERNEL newton_basins(int* steps, int n) {
  float x = (TID + 0.5f) * 4 / n - 2, y = (TID_Y + 0.5f) * 4 / n - 2;
  int count = 0;
  for (; count < 64; count++) {
    float re = x * x - y * y, im = 2 * x * y, size = 3 * (re * re + im * im);
    float dx = re / size - x / 3, dy = -im / size - y / 3;
    x += dx;
    y += dy;
    if (dx * dx + dy * dy < 1e-8f) break;
  }
  steps[TID_Y * n + TID] = count;
}


// Each thread integrates Bessel's J1 at its own point.
KERNEL bessel_integral_f64(const double* x, double* y, int panels) {
  double at = 20 * x[TID], width = 3.141592653589793 / panels, sum = 0;
  for (int i = 0; i < panels; i++) sum += cos((i + 0.5) * width - at * sin((i + 0.5) * width));
  y[TID] = sum / panels;
}

__constant__ unsigned cipher_key[4];
KERNEL xtea_encrypt(const uint2* plain, uint2* secret, int rounds) {
  uint2 v = plain[TID];
  for (unsigned i = 0, sum = 0; i < rounds; i++) {
    v.x += ((v.y << 4 ^ v.y >> 5) + v.y) ^ (sum + cipher_key[sum & 3]);
    sum += 0x9e3779b9;
    v.y += ((v.x << 4 ^ v.x >> 5) + v.x) ^ (sum + cipher_key[sum >> 11 & 3]);
  }
  secret[TID] = v;
}

// The digits of a thread's number in each of the bases 2, 3, 4 and so on, mirrored about the point.
KERNEL halton_points(float* points, int dimensions) {
  for (int d = 0; d < dimensions; d++) {
    unsigned base = d + 2;
    float sum = 0, weight = 1;
    for (unsigned left = TID + 1; left; left /= base) sum += (weight /= base) * (left % base);
    points[d * THREADS + TID] = sum;
  }
}
