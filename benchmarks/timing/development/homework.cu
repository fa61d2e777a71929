// Course exercises and practice problems, with the bounds checks that any size needs.
#include "../common.cuh"

KERNEL vector_add(const float* a, const float* b, float* c, int n) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
KERNEL matrix_add(const float* a, const float* b, float* c, int rows, int columns) {
  int column = TID, row = TID_Y;
  if (row < rows && column < columns) c[row * columns + column] = a[row * columns + column] + b[row * columns + column];
}
KERNEL reverse_in_place(float* x, int n) {
  int i = TID;
  if (i >= n / 2) return;
  float left = x[i];
  x[i] = x[n - 1 - i];
  x[n - 1 - i] = left;
}
KERNEL rgb_to_grey(const unsigned char* rgb, unsigned char* grey, int height, int width) {
  int x = TID, y = TID_Y;
  if (x < width && y < height) {
    int at = y * width + x;
    grey[at] = 0.21 * rgb[3 * at] + 0.72 * rgb[3 * at + 1] + 0.07 * rgb[3 * at + 2];
  }
}
KERNEL box_blur_rgb(const uchar3* image, uchar3* out, int height, int width, int radius) {
  int x = TID, y = TID_Y, r = 0, g = 0, b = 0, count = 0;
  if (x >= width || y >= height) return;
  for (int v = y - radius; v <= y + radius; v++)
    for (int u = x - radius; u <= x + radius; u++)
      if (v >= 0 && v < height && u >= 0 && u < width) {
        uchar3 p = image[v * width + u];
        r += p.x, g += p.y, b += p.z, count++;
      }
  out[y * width + x] = make_uchar3(r / count, g / count, b / count);
}

KERNEL matmul_checked(const float* a, const float* b, float* c, int m, int n, int k) {
  size_t column = TID, row = TID_Y;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (size_t i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}
// Tiles of 32 by 32; each thread makes COARSE outputs of one row.
template <int COARSE> __device__ void checked_tiles(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float as[32][32], bs[32][32];
  int tx = threadIdx.x, ty = threadIdx.y, row = TID_Y, first = blockIdx.x * 32 * COARSE + tx;
  float sums[COARSE] = {};
  for (int phase = 0; phase < ceil(k / 32.0); phase++) {
    as[ty][tx] = row < m && phase * 32 + tx < k ? a[row * k + phase * 32 + tx] : 0;
    for (int j = 0; j < COARSE; j++) {
      int column = first + j * 32;
      bs[ty][tx] = column < n && phase * 32 + ty < k ? b[(phase * 32 + ty) * n + column] : 0;
      __syncthreads();
      for (int i = 0; i < 32; i++) sums[j] += as[ty][i] * bs[i][tx];
      __syncthreads();
    }
  }
  for (int j = 0; j < COARSE; j++)
    if (row < m && first + j * 32 < n) c[row * n + first + j * 32] = sums[j];
}
KERNEL matmul_checked_tiles(const float* a, const float* b, float* c, int m, int n, int k) { checked_tiles<1>(a, b, c, m, n, k); }
KERNEL matmul_coarsened(const float* a, const float* b, float* c, int m, int n, int k) { checked_tiles<4>(a, b, c, m, n, k); }

// Blocks of 8 by 8 by 8 load a cube and write the 6 by 6 by 6 inside it.
KERNEL stencil_cubes(const float* in, float* out, int n) {
  __shared__ float s[8][8][8];
  int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  int k = blockIdx.x * 6 + x, j = blockIdx.y * 6 + y, i = blockIdx.z * 6 + z;
  if (i < n && j < n && k < n) s[z][y][x] = in[(i * n + j) * n + k];
  __syncthreads();
  if (i < n - 1 && j < n - 1 && k < n - 1 && x >= 1 && x < 7 && y >= 1 && y < 7 && z >= 1 && z < 7)
    out[(i * n + j) * n + k] = 0.4f * s[z][y][x] + 0.1f * (s[z][y][x - 1] + s[z][y][x + 1] + s[z][y - 1][x] +
                                                           s[z][y + 1][x] + s[z - 1][y][x] + s[z + 1][y][x]);
}
// One thread a point, which finds its place by 64-bit division.
KERNEL stencil_flat(const float* __restrict__ in, float* __restrict__ out, int side) {
  long n = side, at = (long)blockIdx.x * blockDim.x + threadIdx.x, k = at % n, j = at / n % n, i = at / (n * n);
  if (i < 1 || i >= n - 1 || j < 1 || j >= n - 1 || k < 1 || k >= n - 1) return;
  out[at] = 0.4f * in[at] + 0.1f * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + in[at - n * n] + in[at + n * n]);
}
KERNEL conv3d_valid(const float* in, const float* weights, float* out, int n, int width) {
  int x = TID, y = TID_Y, z = blockIdx.z * blockDim.z + threadIdx.z, m = n - width + 1;
  if (x >= m || y >= m || z >= m) return;
  float sum = 0;
  for (int i = 0; i < width; i++)
    for (int j = 0; j < width; j++)
      for (int k = 0; k < width; k++) sum += in[((z + i) * n + y + j) * n + x + k] * weights[(i * width + j) * width + k];
  out[(z * m + y) * m + x] = sum;
}
// The tile comes from shared memory and its halo from the caches.
__constant__ float mask[5][5];
KERNEL conv2d_cached_halo(const float* in, float* out, int height, int width) {
  __shared__ float s[32][32];
  int x = TID, y = TID_Y, tx = threadIdx.x, ty = threadIdx.y;
  s[ty][tx] = x < width && y < height ? in[y * width + x] : 0;
  __syncthreads();
  if (x >= width || y >= height) return;
  float sum = 0;
  for (int i = -2; i <= 2; i++)
    for (int j = -2; j <= 2; j++) {
      if (tx + j >= 0 && tx + j < 32 && ty + i >= 0 && ty + i < 32) sum += mask[i + 2][j + 2] * s[ty + i][tx + j];
      else if (x + j >= 0 && x + j < width && y + i >= 0 && y + i < height) sum += mask[i + 2][j + 2] * in[(y + i) * width + x + j];
    }
  out[y * width + x] = sum;
}
KERNEL average_pool_1d(const float* x, float* y, int n, int outputs, int window, int stride) {
  int i = TID;
  if (i >= outputs) return;
  float sum = 0;
  for (int j = 0; j < window; j++) {
    long at = (long)i * stride + j - window / 2;
    if (at >= 0 && at < n) sum += __ldg(x + at);
  }
  y[i] = sum / window;
}

__device__ __noinline__ float integrand(float x) { return sinf(x) * expf(-x) / (1 + x * x); }
KERNEL trapezoid_rule(float* total, int n, float step) {
  float sum = 0;
  for (int i = TID; i < n; i += THREADS) sum += (integrand(i * step) + integrand((i + 1) * step)) * step / 2;
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
// Counts the distances of all pairs of points of the unit cube, in 128 bins.
struct Point { double x, y, z; };
KERNEL pair_distances(const double* coordinates, unsigned long long* bins, int n) {
  const Point* points = (const Point*)coordinates;
  __shared__ unsigned counts[128];
  for (int b = threadIdx.x; b < 128; b += blockDim.x) counts[b] = 0;
  __syncthreads();
  int i = TID;
  for (int j = i + 1; j < n; j++) {
    double x = points[i].x - points[j].x, y = points[i].y - points[j].y, z = points[i].z - points[j].z;
    atomicAdd(&counts[int(sqrt(x * x + y * y + z * z) * 70)], 1);
  }
  __syncthreads();
  for (int b = threadIdx.x; b < 128; b += blockDim.x) atomicAdd(&bins[b], (unsigned long long)counts[b]);
}
KERNEL count_equal(const int* x, int* count, int n, int wanted) {
  int i = TID;
  if (i < n && x[i] == wanted) atomicAdd(count, 1);
}
KERNEL count_equal_voted(const int* x, int* count, int n, int wanted) {
  int i = TID, found = __syncthreads_count(i < n && x[i] == wanted);
  if (threadIdx.x == 0 && found) atomicAdd(count, found);
}
