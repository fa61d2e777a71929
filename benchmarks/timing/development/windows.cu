// Stencils and convolutions. Inputs carry their own border.
#include "../common.cuh"
__constant__ float taps[25];

KERNEL sharpen_5x5(const float* x, float* y, int n) {
  float sum = 0;
  for (int i = 0; i < 25; i++) sum += taps[i] * x[(TID_Y + i / 5) * (n + 4) + TID + i % 5];
  y[TID_Y * n + TID] = sum;
}
KERNEL sharpen_5x5_tile(const float* x, float* y, int n) {
  __shared__ float s[20][20];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 400; i += 256)
    s[i / 20][i % 20] = x[(blockIdx.y * 16 + i / 20) * (n + 4) + blockIdx.x * 16 + i % 20];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 25; i++) sum += taps[i] * s[threadIdx.y + i / 5][threadIdx.x + i % 5];
  y[TID_Y * n + TID] = sum;
}
KERNEL relax_3d_point(const double* x, double* y, int n) {
  int w = n + 2, i = ((blockIdx.z + 1) * w + TID_Y + 1) * w + TID + 1;
  y[i] = 0.4 * x[i] + 0.1 * (x[i - 1] + x[i + 1] + x[i - w] + x[i + w] + x[i - w * w] + x[i + w * w]);
}
KERNEL relax_3d_column(const double* x, double* y, int n) {
  int w = n + 2, i = (w + TID_Y + 1) * w + TID + 1;
  double below = x[i - w * w], here = x[i];
  for (int z = 0; z < n; z++, i += w * w) {
    double above = x[i + w * w];
    y[i] = 0.4 * here + 0.1 * (x[i - 1] + x[i + 1] + x[i - w] + x[i + w] + below + above);
    below = here, here = above;
  }
}
KERNEL erode_bytes(const unsigned char* x, unsigned char* y, int n) {
  int low = 255;
  for (int i = 0; i < 9; i++) low = min(low, x[(TID_Y + i / 3) * (n + 2) + TID + i % 3]);
  y[TID_Y * n + TID] = low;
}
KERNEL conv_3x3_channels(const float* x, const float* w, float* y, int n, int channels) {
  float sum = 0;
  for (int c = 0; c < channels; c++)
    for (int i = 0; i < 9; i++) sum += w[(blockIdx.z * channels + c) * 9 + i] * x[(c * (n + 2) + TID_Y + i / 3) * (n + 2) + TID + i % 3];
  y[(blockIdx.z * n + TID_Y) * n + TID] = fmaxf(sum, 0);
}
