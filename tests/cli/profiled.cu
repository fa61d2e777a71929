// Variants of three jobs, for `gpusim profile` to compare.
#ifndef TILE
#define TILE 16
#endif

__global__ void naive(float* out, const float* in, int n) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  out[x * n + y] = in[y * n + x];
}

template <int PITCH> __device__ void transpose(float* out, const float* in, int n) {
  __shared__ float tile[32][PITCH];
  tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * n + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  out[(blockIdx.x * 32 + threadIdx.y) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
__global__ void tiled(float* out, const float* in, int n) { transpose<32>(out, in, n); }
__global__ void padded(float* out, const float* in, int n) { transpose<33>(out, in, n); }

__global__ void mm_plain(const float* a, const float* b, float* c, int n) {
  int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

__global__ void mm_tiled(const float* a, const float* b, float* c, int n) {
  __shared__ float as[TILE][TILE], bs[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    as[y][x] = a[row * n + start + x];
    bs[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += as[y][k] * bs[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void four_in_a_row(const float* in, float* out) {
  __shared__ float s[128];
  for (int i = 0; i < 4; i++) s[32 * i + threadIdx.x] = in[32 * i + threadIdx.x];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 4; i++) sum += s[4 * threadIdx.x + i];
  out[threadIdx.x] = sum;
}
