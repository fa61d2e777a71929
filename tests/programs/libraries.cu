// Uses of cuBLAS and cuRAND whose point a GPU cannot show. The first argument picks one; a second repairs its mistake.
#include <cublas_v2.h>
#include <curand.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
cublasHandle_t handle;

__global__ void twice(float *values) { values[threadIdx.x] *= 2; }

// Prints random operands and their product, in hexadecimal so that nothing is lost.
template <class E, class Scalar> void random_product(cudaDataType type, cublasComputeType_t compute) {
  const int m = 5, n = 4, k = 37;
  auto print = [](const E *values, int count) {
    for (int i = 0; i < count; i++) printf("%a ", double(values[i]));
    printf("\n");
  };
  E *all;
  cudaMallocManaged(&all, (k * m + k * n + m * n) * sizeof(E));
  for (int i = 0; i < k * m + k * n + m * n; i++) all[i] = E(drand48() * 2 - 1);
  E *a = all, *b = a + k * m, *c = b + k * n;
  Scalar alpha = 0.75, beta = -1.5;
  print(a, k * m), print(b, k * n), print(c, m * n);
  cublasGemmEx(handle, T, N, m, n, k, &alpha, a, type, k, b, type, k, &beta, c, type, m, compute, CUBLAS_GEMM_DEFAULT);
  cudaDeviceSynchronize();
  print(c, m * n);
  cudaFree(all);
}

int main(int argc, char **argv) {
  std::string name = argv[1];
  bool fixed = argc > 2;
  float *d_a, *d_b, *d_c, *d_new, *managed, host[16] = {}, one = 1, zero = 0, sum;
  cudaMalloc(&d_a, sizeof host);
  cudaMalloc(&d_b, sizeof host);
  cudaMalloc(&d_c, sizeof host);
  cudaMalloc(&d_new, sizeof host);
  cudaMallocManaged(&managed, sizeof host);
  for (float *array : {d_a, d_b, d_c}) cudaMemset(array, 0, sizeof host);
  cudaStream_t first, second;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  cublasCreate(&handle);

  if (name == "too_large") {
    cublasSgemm(handle, N, N, 4, 4, fixed ? 4 : 5, &one, d_a, 4, d_b, 5 - fixed, &zero, d_c, 4);  // too_large
  } else if (name == "host_matrix") {
    cublasSgemv(handle, N, 4, 4, &one, fixed ? d_a : host, 4, d_b, 1, &zero, d_c, 1);  // host_matrix
  } else if (name == "freed") {
    if (!fixed) cudaFree(d_a);
    cublasSscal(handle, 16, &one, d_a, 1);  // freed
  } else if (name == "misaligned") {
    cublasSscal(handle, 4, &one, (float *)((char *)d_a + (fixed ? 4 : 2)), 1);  // misaligned
  } else if (name == "device_alpha") {
    if (fixed) cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    cublasSscal(handle, 16, d_b, d_a, 1);  // device_alpha
  } else if (name == "host_alpha") {
    if (!fixed) cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    cublasSscal_v2(handle, 16, &one, d_a, 1);  // host_alpha
  } else if (name == "host_list") {
    float *list[] = {d_a, d_b, d_c}, **lists = (float **)d_new;
    cudaMemcpy(lists, list, sizeof list, cudaMemcpyHostToDevice);
    if (!fixed) lists = list;
    cublasSgemmBatched(handle, N, N, 4, 4, 4, &one, lists, 4, lists + 1, 4, &zero, lists + 2, 4, 1);  // host_list
  } else if (name == "unwritten") {
    cublasSgemm(handle, N, N, 4, 4, 4, &one, d_a, 4, d_b, 4, fixed ? &zero : &one, d_new, 4);  // unwritten
    twice<<<1, 16>>>(d_new);
  } else if (name == "gaps") {
    cublasScopy(handle, 8, d_a, 1, d_new, 2);
    cublasSasum(handle, 8, d_new, fixed ? 2 : 1, &sum);  // gaps
  } else if (name == "in_place") {
    cublasSgemm(handle, N, N, 4, 4, 4, &one, d_a, 4, d_b, 4, &zero, fixed ? d_c : d_a, 4);  // in_place
  } else if (name == "leading") {
    cublasSgemm(handle, N, N, 4, 2, 2, &one, d_a, fixed ? 4 : 2, d_b, 2, &zero, d_c, 4);  // leading
  } else if (name == "swapped_copy") {
    cublasSetVector(16, sizeof(float), fixed ? host : d_a, 1, fixed ? d_a : host, 1);  // swapped_copy
  } else if (name == "streams") {
    cublasSetStream(handle, first);
    cublasSscal(handle, 8, &one, d_a, 2);
    cublasSetStream(handle, second);
    cublasSscal(handle, 7, &one, d_a + (fixed ? 1 : 2), 2);  // streams
  } else if (name == "no_wait") {
    cublasScopy(handle, 16, d_a, 1, managed, 1);
    if (fixed) cublasSdot(handle, 16, d_a, 1, d_b, 1, &sum);
    printf("%g\n", managed[3]);  // no_wait
  } else if (name == "random_bytes") {
    curandGenerateUniform(generator, d_new, fixed ? 16 : sizeof host);  // random_bytes
    twice<<<1, 16>>>(d_new);
  } else if (name == "random_host") {
    curandGenerateUniform(generator, fixed ? d_a : host, 16);  // random_host
  } else if (name == "random_odd") {
    curandGenerateNormal(generator, d_a, fixed ? 16 : 15, 0, 1);  // random_odd
  } else if (name == "random_streams") {
    curandSetStream(generator, fixed ? second : first);
    curandGenerateUniform(generator, d_a, 16);
    twice<<<1, 16, 0, second>>>(d_a);  // random_streams
  } else if (name == "sobol") {
    curandCreateGenerator(&generator, CURAND_RNG_QUASI_SOBOL32);
  } else if (name == "after_fault") {
    printf("%d ", cublasSscal(handle, 17, &one, d_a, 1));
    printf("%s ", cudaGetErrorName(cudaDeviceSynchronize()));
    printf("%d %d\n", cublasSscal(handle, 16, &one, d_a, 1), cublasGetVector(16, 4, d_a, 1, host, 1));
  } else if (name == "registered") {
    std::vector<float> pinned = {1, 2, 3, 4};
    cudaHostRegister(pinned.data(), 4 * sizeof(float), 0);
    cublasSaxpy(handle, 2, &one, pinned.data(), 1, pinned.data() + 2, -1);
    cudaDeviceSynchronize();
    printf("%g %g %g %g\n", pinned[0], pinned[1], pinned[2], pinned[3]);
    cudaHostUnregister(pinned.data());
  } else if (name == "repeated") {
    for (int i = 0; i < 3; i++) {
      curandGenerateUniform(generator, d_a, 16);
      cublasSasum(handle, 16, d_a, 1, &sum);
      printf("%a\n", sum);
    }
  } else if (name == "products") {
    random_product<__half, float>(CUDA_R_16F, CUBLAS_COMPUTE_32F);
    random_product<__nv_bfloat16, float>(CUDA_R_16BF, CUBLAS_COMPUTE_32F);
    random_product<float, float>(CUDA_R_32F, CUBLAS_COMPUTE_32F);
    random_product<double, double>(CUDA_R_64F, CUBLAS_COMPUTE_64F);
  }

  cublasDestroy(handle);
  curandDestroyGenerator(generator);
  for (float *array : {d_b, d_c, d_new, managed}) cudaFree(array);
  if (name != "freed" || fixed) cudaFree(d_a);
}
