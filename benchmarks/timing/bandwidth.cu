// A course's timing program: each line is a rate that CUDA events measure.
#include <cstdio>
#include <cstdlib>
#include <cublas_v2.h>

constexpr int SIDE = 1024, N = SIDE * SIDE, BYTES = N * sizeof(float), REPEATS = 4, PARTS = 4;

__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void transpose_naive(const float* in, float* out) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) out[x * SIDE + y + j] = in[(y + j) * SIDE + x];
}

template <int PITCH> __global__ void transpose_tiled(const float* in, float* out) {
  __shared__ float tile[32][PITCH];
  int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 32, y = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = in[(y + ty + j) * SIDE + x + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(x + ty + j) * SIDE + y + tx] = tile[tx][ty + j];
}

cudaEvent_t start, stop;

// `amount` is the bytes or operations of one repeat.
template <class Work> void report(const char* name, double amount, const char* unit, int repeats, Work work) {
  work();
  cudaDeviceSynchronize();
  cudaEventRecord(start);
  for (int i = 0; i < repeats; i++) work();
  cudaEventRecord(stop);
  cudaEventSynchronize(stop);
  float ms;
  cudaEventElapsedTime(&ms, start, stop);
  printf("%-20s %10.1f %s\n", name, amount * repeats / ms / 1e6, unit);
}

int main() {
  float *pageable = (float*)calloc(N, sizeof(float)), *pinned, *x, *y, *z;
  cudaMallocHost(&pinned, BYTES);
  for (int i = 0; i < N; i++) pinned[i] = pageable[i] = i % 7;
  for (float** array : {&x, &y, &z}) cudaMalloc(array, BYTES);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaStream_t streams[PARTS];
  for (auto& stream : streams) cudaStreamCreate(&stream);
  cublasHandle_t handle;
  cublasCreate(&handle);
  const dim3 grid(SIDE / 32, SIDE / 32), block(32, 8);
  const float one = 1, zero = 0;

  report("pageable in", BYTES, "GB/s", 1, [&] { cudaMemcpy(x, pageable, BYTES, cudaMemcpyHostToDevice); });
  report("pageable out", BYTES, "GB/s", 1, [&] { cudaMemcpy(pageable, x, BYTES, cudaMemcpyDeviceToHost); });
  report("pinned in", BYTES, "GB/s", 1, [&] { cudaMemcpy(x, pinned, BYTES, cudaMemcpyHostToDevice); });
  report("pinned out", BYTES, "GB/s", 1, [&] { cudaMemcpy(pinned, x, BYTES, cudaMemcpyDeviceToHost); });
  report("memset", BYTES, "GB/s", REPEATS, [&] { cudaMemset(y, 0, BYTES); });
  report("device copy", 2.0 * BYTES, "GB/s", REPEATS, [&] { cudaMemcpy(y, x, BYTES, cudaMemcpyDeviceToDevice); });
  report("saxpy, once", 3.0 * BYTES, "GB/s", 1, [&] { saxpy<<<N / 256, 256>>>(N, 2, x, y); });
  report("saxpy", 3.0 * BYTES, "GB/s", REPEATS, [&] { saxpy<<<N / 256, 256>>>(N, 2, x, y); });
  report("naive transpose", 2.0 * BYTES, "GB/s", REPEATS, [&] { transpose_naive<<<grid, block>>>(x, y); });
  report("tiled transpose", 2.0 * BYTES, "GB/s", REPEATS, [&] { transpose_tiled<32><<<grid, block>>>(x, y); });
  report("padded transpose", 2.0 * BYTES, "GB/s", REPEATS, [&] { transpose_tiled<33><<<grid, block>>>(x, y); });
  for (int parts : {1, PARTS})
    report(parts == 1 ? "in, saxpy, out" : "the same, 4 streams", 2.0 * BYTES, "GB/s", 1, [&] {
      for (int part = 0, n = N / parts; part < parts; part++) {
        cudaMemcpyAsync(x + part * n, pinned + part * n, n * sizeof(float), cudaMemcpyHostToDevice, streams[part]);
        saxpy<<<n / 256, 256, 0, streams[part]>>>(n, 2, x + part * n, y + part * n);
        cudaMemcpyAsync(pinned + part * n, y + part * n, n * sizeof(float), cudaMemcpyDeviceToHost, streams[part]);
      }
    });
  report("cublasSgemm", 2.0 * N * SIDE, "GFLOP/s", 1, [&] {
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, x, SIDE, y, SIDE, &zero, z, SIDE);
  });
  return cudaDeviceSynchronize();
}
