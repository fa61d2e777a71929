// Stencils and convolutions.
#include "../common.cuh"

__constant__ float taps[15];
__constant__ float filter[25];

KERNEL conv1d_global(const float* x, const float* weights, float* y, int n, int width) {
  int i = TID;
  if (i >= n) return;
  float sum = 0;
  for (int k = 0; k < width; k++) {
    int j = i + k - width / 2;
    if (j >= 0 && j < n) sum += x[j] * weights[k];
  }
  y[i] = sum;
}
KERNEL conv1d_tiled(const float* x, float* y, int n) {
  __shared__ float tile[256 + 14];
  for (int k = threadIdx.x; k < 256 + 14; k += 256) {
    int j = blockIdx.x * 256 + k - 7;
    tile[k] = j >= 0 && j < n ? x[j] : 0.0f;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 15; k++) sum += tile[threadIdx.x + k] * taps[k];
  y[TID] = sum;
}

__device__ void convolve(const float* image, const float* weights, float* out, int n) {
  int x = TID, y = TID_Y;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++)
      if (x + dx >= 0 && x + dx < n && y + dy >= 0 && y + dy < n)
        sum += image[(y + dy) * n + x + dx] * weights[(dy + 2) * 5 + dx + 2];
  out[y * n + x] = sum;
}
KERNEL conv2d_global(const float* image, const float* weights, float* out, int n) { convolve(image, weights, out, n); }
KERNEL conv2d_constant(const float* image, float* out, int n) { convolve(image, filter, out, n); }
KERNEL conv2d_tiled(const float* image, float* out, int n) {
  __shared__ float tile[20][20];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 400; i += 256) {
    int x = blockIdx.x * 16 + i % 20 - 2, y = blockIdx.y * 16 + i / 20 - 2;
    tile[i / 20][i % 20] = x >= 0 && x < n && y >= 0 && y < n ? image[y * n + x] : 0.0f;
  }
  __syncthreads();
  float sum = 0;
  for (int dy = 0; dy < 5; dy++)
    for (int dx = 0; dx < 5; dx++) sum += tile[threadIdx.y + dy][threadIdx.x + dx] * filter[dy * 5 + dx];
  out[TID_Y * n + TID] = sum;
}
// Lanes that read different constants take turns.
KERNEL lookup_constant(const int* x, float* y) { y[TID] = filter[x[TID]]; }

KERNEL jacobi(const double* u, double* next, int n) {
  int x = TID, y = TID_Y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) next[i] = 0.25 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]);
}

KERNEL heat3d_naive(const float* u, float* next, int n) {
  int x = TID, y = TID_Y, z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
  if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
    next[i] = 0.4f * u[i] + 0.1f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]);
}
KERNEL heat3d_marching(const float* u, float* next, int n) {
  int x = TID, y = TID_Y;
  if (x == 0 || y == 0 || x >= n - 1 || y >= n - 1) return;
  float below = u[y * n + x], here = u[(n + y) * n + x];
  for (int z = 1; z < n - 1; z++) {
    int i = (z * n + y) * n + x;
    float above = u[i + n * n];
    next[i] = 0.4f * here + 0.1f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + below + above);
    below = here;
    here = above;
  }
}

KERNEL blur_bytes(const unsigned char* image, unsigned char* out, int n) {
  int x = TID, y = TID_Y, sum = 0, count = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      if (x + dx >= 0 && x + dx < n && y + dy >= 0 && y + dy < n) {
        sum += image[(y + dy) * n + x + dx];
        count++;
      }
  out[y * n + x] = sum / count;
}
