// Filters on images and grids.
#include "../common.cuh"

__constant__ float gaussian[17];

KERNEL grey_bytes(const unsigned char* rgba, unsigned char* grey) {
  const unsigned char* p = rgba + 4 * TID;
  grey[TID] = 0.21f * p[0] + 0.72f * p[1] + 0.07f * p[2];
}
KERNEL grey_four_pixels(const uchar4* rgba, uchar4* grey) {
  unsigned char out[4];
  for (int i = 0; i < 4; i++) {
    uchar4 p = rgba[4 * TID + i];
    out[i] = 0.21f * p.x + 0.72f * p.y + 0.07f * p.z;
  }
  grey[TID] = {out[0], out[1], out[2], out[3]};
}

__device__ int clamped(int i, int n) { return min(max(i, 0), n - 1); }
template <class Pixel> __device__ float gradient(Pixel at) {
  float gx = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  float gy = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  return sqrtf(gx * gx + gy * gy);
}
KERNEL sobel_global(const float* image, float* edges, int n) {
  int x = TID, y = TID_Y;
  edges[y * n + x] = gradient([&](int dx, int dy) { return image[clamped(y + dy, n) * n + clamped(x + dx, n)]; });
}
KERNEL sobel_shared(const float* image, float* edges, int n) {
  __shared__ float tile[10][34];
  int tx = threadIdx.x, ty = threadIdx.y;
  for (int y = ty; y < 10; y += 8)
    for (int x = tx; x < 34; x += 32)
      tile[y][x] = image[clamped(blockIdx.y * 8 + y - 1, n) * n + clamped(blockIdx.x * 32 + x - 1, n)];
  __syncthreads();
  edges[TID_Y * n + TID] = gradient([&](int dx, int dy) { return tile[ty + 1 + dy][tx + 1 + dx]; });
}

KERNEL blur_columns(const float* image, float* out, int n) {
  int x = TID, y = TID_Y;
  float sum = 0;
  for (int k = -8; k <= 8; k++) sum += gaussian[k + 8] * image[clamped(y + k, n) * n + x];
  out[y * n + x] = sum;
}
// A block of 32 x 8 threads makes 32 x 64 pixels.
KERNEL blur_columns_shared(const float* image, float* out, int n) {
  __shared__ float strip[80][32];
  int top = blockIdx.y * 64;
  for (int i = 0; i < 10; i++) strip[8 * i + threadIdx.y][threadIdx.x] = image[clamped(top + 8 * i + threadIdx.y - 8, n) * n + TID];
  __syncthreads();
  for (int i = 0; i < 8; i++) {
    float sum = 0;
    for (int k = 0; k < 17; k++) sum += gaussian[k] * strip[8 * i + threadIdx.y + k][threadIdx.x];
    out[(top + 8 * i + threadIdx.y) * n + TID] = sum;
  }
}

// A 3 x 3 layer of a network. `blockIdx.z` is the output channel, and the input has a border.
KERNEL conv_layer(const float* in, const float* weights, float* out, int n, int channels) {
  int x = TID, y = TID_Y;
  float sum = 0;
  for (int c = 0; c < channels; c++)
    for (int p = 0; p < 3; p++)
      for (int q = 0; q < 3; q++)
        sum += in[(c * (n + 2) + y + p) * (n + 2) + x + q] * weights[(blockIdx.z * channels + c) * 9 + p * 3 + q];
  out[(blockIdx.z * n + y) * n + x] = fmaxf(sum, 0);
}

KERNEL wave_step(const double* now, const double* before, double* after, int n) {
  int i = TID;
  if (i < 2 || i >= n - 2) return;
  double curvature = (16 * (now[i - 1] + now[i + 1]) - now[i - 2] - now[i + 2] - 30 * now[i]) * (1.0 / 12);
  after[i] = 2 * now[i] - before[i] + 0.25 * curvature;
}
KERNEL cross_fade(const float2* a, const float2* b, float2* out, int n, float t) {
  for (int i = TID; i < n; i += THREADS) {
    float2 p = a[i], q = b[i];
    out[i] = {p.x + t * (q.x - p.x), p.y + t * (q.y - p.y)};
  }
}
