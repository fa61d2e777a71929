// Stencils, convolutions and resampling.
#include "../common.cuh"

__constant__ float taps[49];

KERNEL filter_7x7_direct(const float* x, float* y, int n) {
  float sum = 0;
  for (int i = 0; i < 7; i++)
    for (int j = 0; j < 7; j++) {
      int r = TID_Y + i - 3, c = TID + j - 3;
      if (r >= 0 && r < n && c >= 0 && c < n) sum += taps[i * 7 + j] * x[r * n + c];
    }
  y[TID_Y * n + TID] = sum;
}
KERNEL filter_7x7_apron(const float* x, float* y, int n) {
  __shared__ float tile[22][38];
  for (int i = threadIdx.y * 32 + threadIdx.x; i < 22 * 38; i += 512) {
    int r = blockIdx.y * 16 + i / 38 - 3, c = blockIdx.x * 32 + i % 38 - 3;
    tile[i / 38][i % 38] = r >= 0 && r < n && c >= 0 && c < n ? x[r * n + c] : 0;
  }
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 7; i++)
    for (int j = 0; j < 7; j++) sum += taps[i * 7 + j] * tile[threadIdx.y + i][threadIdx.x + j];
  y[TID_Y * n + TID] = sum;
}
KERNEL laplacian_points_f64(const double* u, double* v, int n) {
  int x = TID, y = TID_Y, z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
  if (x < 1 || y < 1 || z < 1 || x > n - 2 || y > n - 2 || z > n - 2) return;
  v[i] = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n] - 6 * u[i];
}
KERNEL laplacian_columns_f64(const double* u, double* v, int n) {
  int x = TID, y = TID_Y, i = y * n + x;
  if (x < 1 || y < 1 || x > n - 2 || y > n - 2) return;
  double below = u[i], here = u[i + n * n];
  for (int z = 1; z < n - 1; z++) {
    i += n * n;
    double above = u[i + n * n];
    v[i] = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + below + above - 6 * here;
    below = here, here = above;
  }
}
// A 3 x 3 convolution layer with no padding, from planes of n + 2 to planes of n.
KERNEL feature_maps_relu(const float* x, const float* w, float* y, int channels, int n) {
  float sum = 0;
  for (int c = 0; c < channels; c++)
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        sum += x[(c * (n + 2) + TID_Y + i) * (n + 2) + TID + j] * w[(blockIdx.z * channels + c) * 9 + i * 3 + j];
  y[(blockIdx.z * n + TID_Y) * n + TID] = fmaxf(sum, 0);
}
KERNEL resize_rgb(const unsigned char* x, unsigned char* y, int from, int to) {
  float step = float(from - 1) / to, u = TID * step, v = TID_Y * step;
  int column = u, row = v;
  u -= column, v -= row;
  const unsigned char *top = x + (row * from + column) * 3, *bottom = top + from * 3;
  for (int c = 0; c < 3; c++)
    y[(TID_Y * to + TID) * 3 + c] = (1 - v) * ((1 - u) * top[c] + u * top[c + 3]) + v * ((1 - u) * bottom[c] + u * bottom[c + 3]);
}
