// cuBLAS: results, on small integers so that they are exact, and statuses.
#include <cublas_v2.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <vector>

// cuBLAS complains of bad arguments on stdout, where gpusim gives a finding. So this prints through a copy of it.
FILE *output = fdopen(dup(STDOUT_FILENO), "w");
#define printf(...) fprintf(output, __VA_ARGS__)
#include "show.h"

#define STATUS(...) printf("%s -> %s\n", #__VA_ARGS__, cublasGetStatusName(__VA_ARGS__))
// Prints a call, its status, and then the array or the number that it wrote.
#define RESULT(output, ...) (STATUS(__VA_ARGS__), show(output))

const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
cublasHandle_t h;

template <class E> E number(int real, int) { return E(float(real)); }
template <> cuComplex number(int real, int imaginary) { return make_cuComplex(real, imaginary); }
template <> cuDoubleComplex number(int real, int imaginary) { return make_cuDoubleComplex(real, imaginary); }

// Adding 0 hides the sign of a zero, which depends on the order of a sum.
template <class E> void print(E value) { std::isnan(double(value)) ? printf(" nan") : printf(" %g", double(value) + 0.0); }
void print(cuComplex value) { printf(" %g%+gi", value.x + 0.0, value.y + 0.0); }
void print(cuDoubleComplex value) { printf(" %g%+gi", value.x + 0.0, value.y + 0.0); }

// Device memory that holds a pattern of small integers.
template <class E> struct Buffer {
  E *data;
  int count, seed;
  Buffer(int count, int seed) : count(count), seed(seed) { QUIET(cudaMalloc(&data, count * sizeof(E))); reset(); }
  ~Buffer() { cudaFree(data); }
  operator E *() const { return data; }
  void reset() {
    std::vector<E> host;
    for (int i = 0; i < count; i++) host.push_back(number<E>((i * i + seed * (i + 1)) % 7 - 3, (i + seed) % 3 - 1));
    QUIET(cudaMemcpy(data, host.data(), count * sizeof(E), cudaMemcpyHostToDevice));
  }
  void fill_with_nan() { QUIET(cudaMemset(data, 0xff, count * sizeof(E))); }
};

template <class E> void show(E value) { printf(" "), print(value), printf("\n"); }
// Prints a buffer, and gives it its first values again.
template <class E> void show(Buffer<E> &buffer) {
  std::vector<E> host(buffer.count);
  QUIET(cudaMemcpy(host.data(), buffer.data, buffer.count * sizeof(E), cudaMemcpyDeviceToHost));
  printf(" ");
  for (E value : host) print(value);
  printf("\n");
  buffer.reset();
}

void handles() {
  for (int status = 0; status <= 17; status++)
    printf("%d: %s: %s\n", status, cublasGetStatusName(cublasStatus_t(status)), cublasGetStatusString(cublasStatus_t(status)));
  int version = 0;
  STATUS(cublasGetVersion(h, &version));
  STATUS(cublasGetVersion(nullptr, &version));
  VALUE(version / 10000);
  STATUS(cublasGetProperty(MAJOR_VERSION, &version));
  VALUE(version == CUBLAS_VER_MAJOR);
  STATUS(cublasGetProperty(libraryPropertyType(3), &version));
  STATUS(cublasDestroy(nullptr));
  STATUS(cublasSetStream(nullptr, 0));

  cudaStream_t stream, found;
  QUIET(cudaStreamCreate(&stream));
  STATUS(cublasGetStream(h, &found));
  VALUE(found == nullptr);
  STATUS(cublasSetStream_v2(h, stream));
  STATUS(cublasGetStream(h, &found));
  VALUE(found == stream);
  STATUS(cublasSetStream(h, 0));

  cublasMath_t math;
  for (int mode : {1, 2, 3, 4, 5, 7, 16, 19, 32, 0}) {
    const char *status = cublasGetStatusName(cublasSetMathMode(h, cublasMath_t(mode)));
    cublasGetMathMode(h, &math);
    printf("math mode %d -> %s, then %d\n", mode, status, math);
  }
  cublasPointerMode_t pointers;
  STATUS(cublasSetPointerMode(h, cublasPointerMode_t(2)));
  STATUS(cublasGetPointerMode(h, &pointers));
  VALUE(pointers);
  cublasAtomicsMode_t atomics;
  STATUS(cublasSetAtomicsMode(h, cublasAtomicsMode_t(2)));
  STATUS(cublasSetAtomicsMode(h, CUBLAS_ATOMICS_ALLOWED));
  STATUS(cublasGetAtomicsMode(h, &atomics));
  VALUE(atomics);

  cublasHandle_t other;
  Buffer<float> workspace(1024, 0);
  STATUS(cublasCreate_v2(&other));
  STATUS(cublasSetWorkspace(other, workspace, 4096));
  STATUS(cublasSetWorkspace(other, workspace + 1, 1024));
  STATUS(cublasSetWorkspace(other, nullptr, 0));
  STATUS(cublasDestroy_v2(other));

  VALUE(CUBLAS_OP_HERMITAN), VALUE(CUBLAS_OP_CONJG), VALUE(CUBLAS_POINTER_MODE_DEVICE), VALUE(CUBLAS_TF32_TENSOR_OP_MATH);
  VALUE(CUBLAS_PEDANTIC_MATH), VALUE(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), VALUE(CUBLAS_GEMM_DEFAULT);
  VALUE(CUBLAS_GEMM_ALGO23), VALUE(CUBLAS_GEMM_DEFAULT_TENSOR_OP), VALUE(CUBLAS_GEMM_ALGO15_TENSOR_OP);
  VALUE(CUBLAS_COMPUTE_16F), VALUE(CUBLAS_COMPUTE_32F), VALUE(CUBLAS_COMPUTE_64F), VALUE(CUBLAS_COMPUTE_32I);
  VALUE(CUBLAS_COMPUTE_32F_FAST_16F), VALUE(CUBLAS_COMPUTE_32F_FAST_16BF), VALUE(CUBLAS_COMPUTE_32F_FAST_TF32);
  VALUE(CUBLAS_COMPUTE_32F_EMULATED_16BFX9), VALUE(CUBLAS_FP32_EMULATED_BF16X9_MATH);
}

void copies() {
  Buffer<int> d(8, 1);
  int host[8] = {10, 11, 12, 13, 14, 15, 16, 17};
  RESULT(d, cublasSetVector(3, 4, host, 1, d, 1));
  RESULT(d, cublasSetVector(3, 4, host, 3, d, 2));
  RESULT(d, cublasSetMatrix(2, 2, 4, host, 3, d, 4));
  RESULT(d, cublasSetVectorAsync(2, 8, host, 1, d, 2, 0));
  RESULT(d, cublasSetMatrixAsync(3, 2, 4, host, 3, d, 4, 0));
  STATUS(cublasGetVector(2, 4, d, 2, host, 3));
  show_ints("host", host, 8);
  STATUS(cublasGetMatrix(2, 2, 4, d, 2, host + 1, 4));
  show_ints("host", host, 8);
  STATUS(cublasGetVectorAsync(1, 4, d + 5, 1, host + 7, 1, 0));
  STATUS(cublasGetMatrixAsync(1, 2, 4, d, 3, host + 3, 1, 0));
  SHOW(cudaDeviceSynchronize());
  show_ints("host", host, 8);
  STATUS(cublasSetVector(0, 4, nullptr, 1, nullptr, 1));
  STATUS(cublasSetVector(-1, 4, host, 1, d, 1));
  STATUS(cublasSetVector(2, 0, host, 1, d, 1));
  STATUS(cublasSetVector(2, 4, host, 0, d, 1));
  STATUS(cublasGetVector(2, 4, d, 1, host, -1));
  STATUS(cublasSetMatrix(0, 2, 4, host, 1, d, 1));
  STATUS(cublasSetMatrix(-1, 2, 4, host, 1, d, 1));
  STATUS(cublasSetMatrix(2, 2, 4, host, 0, d, 2));
  STATUS(cublasSetMatrix(2, 2, 4, host, 1, d, 2));
  STATUS(cublasSetVector(100, 4, std::vector<int>(100).data(), 1, nullptr, 1));
  cudaGetLastError();
}

void vectors() {
  Buffer<float> x(8, 1), y(8, 2);
  float two = 2, zero = 0, r = -1;
  int i = -1;
  RESULT(y, cublasSaxpy(h, 8, &two, x, 1, y, 1));
  RESULT(y, cublasSaxpy_v2(h, 3, &two, x, 2, y, -3));
  RESULT(y, cublasSaxpy(h, 3, &two, x, 0, y, 1));
  RESULT(y, cublasSaxpy(h, -1, &two, x, 1, y, 1));
  RESULT(y, cublasSaxpy(h, 8, &two, y, 1, y, 1));
  RESULT(y, cublasScopy(h, 4, x, -1, y, 2));
  RESULT(y, cublasSswap(h, 4, x, 2, y, 1)), show(x);
  RESULT(x, cublasSscal(h, 4, &two, x, 2));
  RESULT(x, cublasSscal(h, 4, &two, x, -1));
  RESULT(x, cublasSscal(h, 4, &two, x, 0));
  RESULT(r, cublasSdot(h, 8, x, 1, y, 1, &r));
  RESULT(r, cublasSdot(h, 3, x, -2, y, 1, &r));
  RESULT(r, cublasSdot(h, 0, x, 1, y, 1, &r));
  RESULT(r, cublasSasum(h, 8, x, 1, &r));
  RESULT(r, cublasSasum(h, 8, x, -1, &r));
  RESULT(r, cublasSnrm2(h, 4, x, 2, &r));
  RESULT(r, cublasSnrm2(h, 0, x, 1, &r));
  RESULT(i, cublasIsamax(h, 8, x, 1, &i));
  RESULT(i, cublasIsamin(h, 8, x, 1, &i));
  RESULT(i, cublasIsamax(h, 8, x, -1, &i));
  x.fill_with_nan();
  RESULT(y, cublasSaxpy(h, 8, &zero, x, 1, y, 1));
  RESULT(x, cublasSscal(h, 4, &zero, x, 1));
  STATUS(cublasSaxpy(nullptr, 8, &two, x, 1, y, 1));

  Buffer<double> dx(4, 1), dy(4, 2);
  double three = 3, dr;
  RESULT(dy, cublasDaxpy(h, 4, &three, dx, 1, dy, 1));
  RESULT(dx, cublasDscal(h, 4, &three, dx, 1));
  RESULT(dr, cublasDdot(h, 4, dx, 1, dy, 1, &dr));
  RESULT(dr, cublasDnrm2(h, 4, dx, 1, &dr));
  RESULT(i, cublasIdamax(h, 4, dy, 1, &i));

  Buffer<cuComplex> cx(4, 1), cy(4, 2);
  cuComplex scale = {1, 2}, cr;
  RESULT(cy, cublasCaxpy(h, 4, &scale, cx, 1, cy, 1));
  RESULT(cx, cublasCscal(h, 4, &scale, cx, 1));
  RESULT(cx, cublasCsscal(h, 4, &two, cx, 1));
  RESULT(cr, cublasCdotu(h, 4, cx, 1, cy, 1, &cr));
  RESULT(cr, cublasCdotc(h, 4, cx, 1, cy, 1, &cr));
  RESULT(r, cublasScasum(h, 4, cx, 1, &r));
  RESULT(r, cublasScnrm2(h, 4, cx, 1, &r));
  RESULT(i, cublasIcamax(h, 4, cx, 1, &i));
  Buffer<cuDoubleComplex> zx(4, 3);
  RESULT(zx, cublasZdscal(h, 4, &three, zx, 1));
  RESULT(dr, cublasDzasum(h, 4, zx, 1, &dr));
}

void matrices() {
  Buffer<float> a(12, 1), b(12, 2), c(9, 3);
  float alpha = 2, beta = -1, zero = 0, one = 1;
  RESULT(c, cublasSgemv(h, N, 3, 2, &alpha, a, 4, b, 1, &beta, c, 1));
  RESULT(c, cublasSgemv(h, T, 3, 2, &alpha, a, 4, b, -2, &beta, c, -3));
  RESULT(c, cublasSgemv(h, N, 3, 0, &alpha, a, 4, b, 1, &beta, c, 1));
  STATUS(cublasSgemv(h, N, 3, 2, &alpha, a, 2, b, 1, &beta, c, 1));
  STATUS(cublasSgemv(h, N, 3, 2, &alpha, a, 3, b, 0, &beta, c, 1));
  STATUS(cublasSgemv(h, N, -3, 2, &alpha, a, 3, b, 1, &beta, c, 1));
  RESULT(c, cublasSger(h, 2, 3, &alpha, a, 1, b, -2, c, 3));
  STATUS(cublasSger(h, 2, 3, &alpha, a, 0, b, 1, c, 3));

  RESULT(c, cublasSgeam(h, N, T, 2, 3, &alpha, a, 2, &beta, b, 4, c, 3));
  RESULT(c, cublasSgeam(h, T, N, 3, 3, &one, a, 3, &zero, nullptr, 3, c, 3));
  RESULT(c, cublasSgeam(h, N, N, 3, 3, &zero, nullptr, 3, &zero, nullptr, 3, c, 3));
  RESULT(c, cublasSgeam(h, N, N, 3, 3, &alpha, c, 3, &one, b, 3, c, 3));
  STATUS(cublasSgeam(h, T, N, 3, 3, &alpha, c, 3, &one, b, 3, c, 3));
  STATUS(cublasSgeam(h, N, N, 2, 2, &alpha, a, 2, &one, c, 2, c, 3));
  STATUS(cublasSgeam(h, T, N, 3, 3, &one, a, 3, &zero, c, 3, c, 3));
  STATUS(cublasSgeam(h, T, N, 3, 3, &one, a, 3, &zero, b, 1, c, 3));
  c.reset();

  RESULT(c, cublasSgemm(h, N, N, 2, 3, 4, &alpha, a, 2, b, 4, &beta, c, 3));
  RESULT(c, cublasSgemm(h, T, N, 2, 3, 4, &alpha, a, 5, b, 4, &beta, c, 2));
  RESULT(c, cublasSgemm(h, N, T, 2, 3, 4, &alpha, a, 3, b, 3, &beta, c, 2));
  RESULT(c, cublasSgemm_v2(h, C, C, 3, 3, 4, &alpha, a, 4, b, 3, &beta, c, 3));
  RESULT(c, cublasSgemm(h, N, N, 2, 3, 0, &alpha, a, 2, b, 1, &beta, c, 2));
  RESULT(c, cublasSgemm(h, N, N, 0, 3, 4, &alpha, nullptr, 1, nullptr, 4, &beta, nullptr, 1));
  c.fill_with_nan();
  RESULT(c, cublasSgemm(h, N, N, 2, 3, 4, &alpha, a, 2, b, 4, &zero, c, 3));
  a.fill_with_nan();
  RESULT(c, cublasSgemm(h, N, N, 2, 3, 4, &zero, a, 2, b, 4, &beta, c, 3));
  a.reset();
  STATUS(cublasSgemm(h, N, N, 2, 3, -1, &alpha, a, 2, b, 4, &beta, c, 2));
  STATUS(cublasSgemm(h, N, N, 2, 3, 4, &alpha, a, 1, b, 4, &beta, c, 2));
  STATUS(cublasSgemm(h, T, N, 2, 3, 4, &alpha, a, 2, b, 4, &beta, c, 2));
  STATUS(cublasSgemm(h, N, N, 2, 3, 4, &alpha, a, 2, b, 3, &beta, c, 2));
  STATUS(cublasSgemm(h, N, N, 2, 3, 4, &alpha, a, 2, b, 4, &beta, c, 1));
  STATUS(cublasSgemm(h, N, N, 0, 3, 4, &alpha, a, 0, b, 4, &beta, c, 0));
  STATUS(cublasSgemm(h, cublasOperation_t(7), N, 2, 3, 4, &alpha, a, 4, b, 4, &beta, c, 2));
  STATUS(cublasSgemm(nullptr, N, N, 2, 3, 4, &alpha, a, 2, b, 4, &beta, c, 2));
  SHOW(cudaGetLastError());

  RESULT(c, cublasSgemmStridedBatched(h, N, T, 2, 2, 2, &alpha, a, 2, 6, b, 2, 0, &beta, c, 2, 5, 2));
  RESULT(c, cublasSgemmStridedBatched(h, N, N, 2, 2, 2, &alpha, a, 2, 4, b, 2, 4, &beta, c, 2, 4, 0));
  STATUS(cublasSgemmStridedBatched(h, N, N, 2, 2, 2, &alpha, a, 2, 4, b, 2, 4, &beta, c, 2, 4, -1));
  float *host[6] = {a, a + 4, b + 8, b, c + 4, c}, **lists;
  QUIET(cudaMalloc(&lists, sizeof host));
  QUIET(cudaMemcpy(lists, host, sizeof host, cudaMemcpyHostToDevice));
  RESULT(c, cublasSgemmBatched(h, N, N, 2, 2, 2, &alpha, lists, 2, lists + 2, 2, &beta, lists + 4, 2, 2));
  void **untyped = (void **)lists;
  const cudaDataType F = CUDA_R_32F;
  RESULT(c, cublasGemmBatchedEx(h, T, N, 2, 2, 2, &alpha, untyped, F, 2, untyped + 2, F, 2, &beta, untyped + 4, F, 2, 2,
                                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  QUIET(cudaFree(lists));
}

template <class E, class Gemm> void precision(const char *name, Gemm gemm) {
  Buffer<E> a(6, 1), b(6, 2), c(4, 3);
  E alpha = number<E>(2, 1), beta = number<E>(-1, 2);
  printf("%s\n", name);
  RESULT(c, gemm(h, C, N, 2, 2, 3, &alpha, a, 3, b, 3, &beta, c, 2));
  RESULT(c, gemm(h, N, T, 2, 2, 3, &alpha, a, 2, b, 2, &beta, c, 2));
}

void mixed_types() {
  Buffer<__half> a(16, 1), b(16, 2), half_c(8, 3);
  Buffer<__nv_bfloat16> bf_a(16, 1), bf_c(8, 3);
  Buffer<int8_t> bytes(16, 1);
  Buffer<float> c(8, 3);
  Buffer<int> int_c(8, 3);
  float alpha = 2, beta = -1;
  __half half_alpha = 2, half_beta = -1;
  int int_alpha = 2, int_beta = -1;
  const cudaDataType H = CUDA_R_16F, B = CUDA_R_16BF, F = CUDA_R_32F, I8 = CUDA_R_8I, I32 = CUDA_R_32I;
  const cublasGemmAlgo_t ANY = CUBLAS_GEMM_DEFAULT;
  RESULT(c, cublasGemmEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, b, H, 4, &beta, c, F, 2, CUBLAS_COMPUTE_32F, ANY));
  RESULT(c, cublasGemmEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, b, H, 4, &beta, c, F, 2, F, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
  RESULT(half_c, cublasGemmEx(h, N, N, 2, 2, 4, &half_alpha, a, H, 2, b, H, 4, &half_beta, half_c, H, 2, H, ANY));
  RESULT(bf_c, cublasGemmEx(h, T, N, 2, 2, 4, &alpha, bf_a, B, 4, bf_a, B, 4, &beta, bf_c, B, 2, CUBLAS_COMPUTE_32F, ANY));
  RESULT(int_c, cublasGemmEx(h, T, N, 4, 2, 4, &int_alpha, bytes, I8, 4, bytes, I8, 4, &int_beta, int_c, I32, 4, I32, ANY));
  RESULT(c, cublasSgemmEx(h, N, T, 2, 2, 4, &alpha, a, H, 2, b, H, 2, &beta, c, F, 2));
  RESULT(c, cublasGemmStridedBatchedEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, 8, b, H, 4, 8, &beta, c, F, 2, 4, 2, F, ANY));
  RESULT(half_c, cublasHgemmStridedBatched(h, N, N, 2, 2, 4, &half_alpha, a, 2, 8, b, 4, 8, &half_beta, half_c, 2, 4, 2));
  STATUS(cublasGemmEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, bf_a, B, 4, &beta, c, F, 2, CUBLAS_COMPUTE_32F, ANY));
  STATUS(cublasGemmEx(h, T, N, 2, 2, 3, &int_alpha, bytes, I8, 3, bytes, I8, 3, &int_beta, int_c, I32, 2, I32, ANY));
  STATUS(cublasGemmEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, b, H, 4, &beta, c, F, 2, cublasComputeType_t(50), ANY));
  STATUS(cublasGemmEx(h, N, N, 2, 2, 4, &alpha, a, H, 2, b, H, 4, &beta, c, F, 2, F, cublasGemmAlgo_t(50)));

  // Which types go together.
  Buffer<cuDoubleComplex> in(16, 0), out(16, 0);
  QUIET(cudaMemset(in, 0, 16 * sizeof(cuDoubleComplex)));
  const int types[] = {H, B, F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, I8, I32};
  cuDoubleComplex scalar = {1.1, 1.1};
  for (int compute : {64, 65, 68, 69, 70, 71, 72, 73, 74, 75, 77, 78}) {
    printf("compute type %d takes", compute);
    for (int from : types)
      for (int to : types) {
        cublasStatus_t status = cublasGemmEx(h, T, N, 4, 4, 4, &scalar, in, cudaDataType(from), 4, in, cudaDataType(from), 4,
                                             &scalar, out, cudaDataType(to), 4, cublasComputeType_t(compute), ANY);
        if (status == CUBLAS_STATUS_SUCCESS) printf(" %d->%d", from, to);
        else if (status != CUBLAS_STATUS_NOT_SUPPORTED) printf(" (%d->%d: status %d)", from, to, status);
      }
    printf("\n");
  }
}

void device_pointers_and_graphs() {
  Buffer<float> x(4, 1), y(4, 2), scalars(3, 4);
  Buffer<int> index(1, 0);
  STATUS(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE));
  RESULT(y, cublasSaxpy(h, 4, scalars, x, 1, y, 1));
  RESULT(y, cublasSgemm(h, N, N, 2, 2, 2, scalars, x, 2, x, 2, scalars + 1, y, 2));
  RESULT(scalars, cublasSdot(h, 4, x, 1, y, 1, scalars + 2));
  RESULT(scalars, cublasSasum(h, 0, x, 1, scalars));
  RESULT(index, cublasIsamax(h, 4, x, 1, index));

  // A graph keeps the value of a scalar on the host, but the address of one on the device.
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  float alpha = 2;
  QUIET(cudaStreamCreate(&stream));
  STATUS(cublasSetStream(h, stream));
  SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  STATUS(cublasSaxpy(h, 4, scalars, x, 1, y, 1));
  STATUS(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_HOST));
  STATUS(cublasSscal(h, 4, &alpha, y, 1));
  SHOW(cudaStreamEndCapture(stream, &graph));
  show(y);
  alpha = 5;
  QUIET(cudaMemcpy(scalars, &alpha, sizeof alpha, cudaMemcpyHostToDevice));
  SHOW(cudaGraphInstantiate(&runnable, graph, 0));
  SHOW(cudaGraphLaunch(runnable, stream));
  SHOW(cudaGraphLaunch(runnable, stream));
  show(y);
  STATUS(cublasSetStream(h, 0));
}

int main() {
  if (!freopen("/dev/null", "w", stdout)) return 1;
  STATUS(cublasCreate(&h));
  handles();
  copies();
  vectors();
  matrices();
  precision<__half>("cublasHgemm", cublasHgemm);
  precision<double>("cublasDgemm", cublasDgemm);
  precision<cuComplex>("cublasCgemm", cublasCgemm);
  precision<cuDoubleComplex>("cublasZgemm", cublasZgemm);
  mixed_types();
  device_pointers_and_graphs();
  STATUS(cublasDestroy(h));
}
