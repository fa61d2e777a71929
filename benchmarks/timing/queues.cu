// What CUDA events measure around launches, copies and library calls. Each line is the median of 9 runs, in microseconds.
//
//   nvcc -arch=native queues.cu -lcublas -lcurand -o queues && ./queues
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <curand.h>

__global__ void nothing() {}
__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}

cudaEvent_t start, stop;
cudaStream_t streams[4];

template <class Work> void measure(const char* name, size_t size, Work work, cudaStream_t stream = 0) {
  float times[10];
  for (float& time : times) {
    cudaDeviceSynchronize();
    cudaEventRecord(start, stream);
    work();
    cudaEventRecord(stop, stream);
    cudaEventSynchronize(stop);
    cudaEventElapsedTime(&time, start, stop);
  }
  std::sort(times + 1, times + 10);  // The first run warms up.
  printf("%-28s %10zu %10.2f\n", name, size, 1000 * times[5]);
}

void launches() {
  measure("no work", 0, [] {});
  for (int count : {1, 2, 10, 100}) {
    measure("empty launches", count, [=] { for (int i = 0; i < count; i++) nothing<<<1, 32>>>(); });
    measure("launches of 20,000 cycles", count, [=] { for (int i = 0; i < count; i++) spin<<<1, 32>>>(20000); });
    measure("the same, each waited for", count, [=] {
      for (int i = 0; i < count; i++) { spin<<<1, 32>>>(20000); cudaDeviceSynchronize(); }
    });
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    for (int i = 0; i < count; i++) spin<<<1, 32, 0, streams[0]>>>(20000);
    cudaStreamEndCapture(streams[0], &graph);
    cudaGraphInstantiate(&instance, graph, 0);
    measure("the same, in a graph", count, [=] { cudaGraphLaunch(instance, streams[0]); }, streams[0]);
  }
  for (int blocks : {1, 66, 132, 528, 1056})
    measure("4 streams, 200,000 cycles", blocks, [=] { for (auto s : streams) spin<<<blocks, 256, 0, s>>>(200000); });
}

void copies(char* a, char* b, size_t most) {
  char *pinned, *pageable = (char*)malloc(most);
  cudaMallocHost(&pinned, 2 * most);
  memset(pageable, 1, most);
  for (size_t n = 1024; n <= most; n *= 8) {
    measure("pinned to device", n, [=] { cudaMemcpy(a, pinned, n, cudaMemcpyDefault); });
    measure("device to pinned", n, [=] { cudaMemcpy(pinned, a, n, cudaMemcpyDefault); });
    measure("pinned to device, async", n, [=] { cudaMemcpyAsync(a, pinned, n, cudaMemcpyDefault); });
    measure("pageable to device", n, [=] { cudaMemcpy(a, pageable, n, cudaMemcpyDefault); });
    measure("device to pageable", n, [=] { cudaMemcpy(pageable, a, n, cudaMemcpyDefault); });
    measure("device to device", n, [=] { cudaMemcpy(a, b, n, cudaMemcpyDefault); });
    measure("memset", n, [=] { cudaMemset(a, 0, n); });
    measure("both ways at once", n, [=] {
      cudaMemcpyAsync(a, pinned, n, cudaMemcpyDefault, streams[0]);
      cudaMemcpyAsync(pinned + most, b, n, cudaMemcpyDefault, streams[1]);
    });
  }
}

void libraries(char* a, char* b, char* c) {
  cublasHandle_t handle;
  cublasCreate(&handle);
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  float one = 1, zero = 0, *x = (float*)a, *y = (float*)b, *z = (float*)c;
  double one64 = 1, zero64 = 0;
  for (int n = 128; n <= 4096; n *= 2) {
    auto gemm = [&](cudaDataType in, cudaDataType out, cublasComputeType_t compute, void* alpha, void* beta) {
      cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, alpha, a, in, n, b, in, n, beta, c, out, n, compute, CUBLAS_GEMM_DEFAULT);
    };
    measure("curand uniform, n x n", n, [&] { curandGenerateUniform(generator, x, n * n); });
    measure("curand normal, n x n", n, [&] { curandGenerateNormal(generator, y, n * n, 0, 1); });
    measure("gemm f32", n, [&] { gemm(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, &one, &zero); });
    measure("gemm tf32", n, [&] { gemm(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, &one, &zero); });
    measure("gemm f16", n, [&] { gemm(CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F, &one, &zero); });
    measure("gemm f64", n, [&] { gemm(CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, &one64, &zero64); });
    measure("gemv f32", n, [&] { cublasSgemv(handle, CUBLAS_OP_N, n, n, &one, x, n, y, 1, &zero, z, 1); });
    measure("axpy f32, n x n", n, [&] { cublasSaxpy(handle, n * n, &one, x, 1, y, 1); });
    measure("dot f32, n x n", n, [&] { float sum; cublasSdot(handle, n * n, x, 1, y, 1, &sum); });
  }
}

int main() {
  const size_t most = 256 << 20;
  char *a, *b, *c;
  for (char** array : {&a, &b, &c}) cudaMalloc(array, most);
  for (auto& stream : streams) cudaStreamCreate(&stream);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  launches();
  copies(a, b, most);
  libraries(a, b, c);
  return cudaDeviceSynchronize();
}
