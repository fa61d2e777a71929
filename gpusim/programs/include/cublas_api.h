// gpusim's stand-in for cuBLAS's header. It declares only the calls that gpusim/programs/api/cublas*.py answer.
#ifndef GPUSIM_CUBLAS_API_H
#define GPUSIM_CUBLAS_API_H
#include <stdint.h>

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <library_types.h>

#define CUBLAS_VER_MAJOR 13
#define CUBLAS_VER_MINOR 1
#define CUBLAS_VER_PATCH 0
#define CUBLAS_VER_BUILD 0
#define CUBLAS_VERSION (CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100 + CUBLAS_VER_PATCH)

// NVIDIA's samples test for this before they define their error messages for cuBLAS.
#define CUBLAS_API_H_

typedef struct cublasContext* cublasHandle_t;
typedef cudaDataType cublasDataType_t;

typedef enum {
    CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_NOT_INITIALIZED = 1, CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH = 8, CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR = 14, CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_STATUS_LICENSE_ERROR = 16
} cublasStatus_t;
typedef enum {
    CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_OP_C = 2, CUBLAS_OP_HERMITAN = 2, CUBLAS_OP_CONJG = 3
} cublasOperation_t;
typedef enum { CUBLAS_FILL_MODE_LOWER = 0, CUBLAS_FILL_MODE_UPPER = 1, CUBLAS_FILL_MODE_FULL = 2 } cublasFillMode_t;
typedef enum { CUBLAS_DIAG_NON_UNIT = 0, CUBLAS_DIAG_UNIT = 1 } cublasDiagType_t;
typedef enum { CUBLAS_SIDE_LEFT = 0, CUBLAS_SIDE_RIGHT = 1 } cublasSideMode_t;
typedef enum { CUBLAS_POINTER_MODE_HOST = 0, CUBLAS_POINTER_MODE_DEVICE = 1 } cublasPointerMode_t;
typedef enum { CUBLAS_ATOMICS_NOT_ALLOWED = 0, CUBLAS_ATOMICS_ALLOWED = 1 } cublasAtomicsMode_t;
typedef enum {
    CUBLAS_DEFAULT_MATH = 0, CUBLAS_TENSOR_OP_MATH = 1, CUBLAS_PEDANTIC_MATH = 2, CUBLAS_TF32_TENSOR_OP_MATH = 3,
    CUBLAS_FP32_EMULATED_BF16X9_MATH = 4, CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH = 8,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
} cublasMath_t;
typedef enum {
    CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC = 65, CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC = 69, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_64F_PEDANTIC = 71,
    CUBLAS_COMPUTE_32I = 72, CUBLAS_COMPUTE_32I_PEDANTIC = 73, CUBLAS_COMPUTE_32F_FAST_16F = 74,
    CUBLAS_COMPUTE_32F_FAST_16BF = 75, CUBLAS_COMPUTE_32F_FAST_TF32 = 77, CUBLAS_COMPUTE_32F_EMULATED_16BFX9 = 78
} cublasComputeType_t;
typedef enum {
    CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_ALGO0, CUBLAS_GEMM_ALGO1, CUBLAS_GEMM_ALGO2,
    CUBLAS_GEMM_ALGO3, CUBLAS_GEMM_ALGO4, CUBLAS_GEMM_ALGO5, CUBLAS_GEMM_ALGO6, CUBLAS_GEMM_ALGO7, CUBLAS_GEMM_ALGO8,
    CUBLAS_GEMM_ALGO9, CUBLAS_GEMM_ALGO10, CUBLAS_GEMM_ALGO11, CUBLAS_GEMM_ALGO12, CUBLAS_GEMM_ALGO13,
    CUBLAS_GEMM_ALGO14, CUBLAS_GEMM_ALGO15, CUBLAS_GEMM_ALGO16, CUBLAS_GEMM_ALGO17, CUBLAS_GEMM_ALGO18,
    CUBLAS_GEMM_ALGO19, CUBLAS_GEMM_ALGO20, CUBLAS_GEMM_ALGO21, CUBLAS_GEMM_ALGO22, CUBLAS_GEMM_ALGO23,
    CUBLAS_GEMM_DFALT_TENSOR_OP = 99, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99, CUBLAS_GEMM_ALGO0_TENSOR_OP,
    CUBLAS_GEMM_ALGO1_TENSOR_OP, CUBLAS_GEMM_ALGO2_TENSOR_OP, CUBLAS_GEMM_ALGO3_TENSOR_OP, CUBLAS_GEMM_ALGO4_TENSOR_OP,
    CUBLAS_GEMM_ALGO5_TENSOR_OP, CUBLAS_GEMM_ALGO6_TENSOR_OP, CUBLAS_GEMM_ALGO7_TENSOR_OP, CUBLAS_GEMM_ALGO8_TENSOR_OP,
    CUBLAS_GEMM_ALGO9_TENSOR_OP, CUBLAS_GEMM_ALGO10_TENSOR_OP, CUBLAS_GEMM_ALGO11_TENSOR_OP,
    CUBLAS_GEMM_ALGO12_TENSOR_OP, CUBLAS_GEMM_ALGO13_TENSOR_OP, CUBLAS_GEMM_ALGO14_TENSOR_OP,
    CUBLAS_GEMM_ALGO15_TENSOR_OP, CUBLAS_GEMM_AUTOTUNE = 999
} cublasGemmAlgo_t;

#ifdef __cplusplus
extern "C" {
#endif

// The older calls end in _v2, and cublas_v2.h gives them their plain names.
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle);
cublasStatus_t cublasGetVersion_v2(cublasHandle_t handle, int* version);
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream);
cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode);
cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode);
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode);
cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode);
cublasStatus_t cublasGetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t* mode);
cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value);
const char* cublasGetStatusName(cublasStatus_t status);
const char* cublasGetStatusString(cublasStatus_t status);

#define GPUSIM_COPY(name, ...)                                                                                         \
    cublasStatus_t name(__VA_ARGS__);                                                                                  \
    cublasStatus_t name##Async(__VA_ARGS__, cudaStream_t stream);
GPUSIM_COPY(cublasSetVector, int n, int element_bytes, const void* host, int incx, void* device, int incy)
GPUSIM_COPY(cublasGetVector, int n, int element_bytes, const void* device, int incx, void* host, int incy)
GPUSIM_COPY(cublasSetMatrix, int rows, int columns, int element_bytes, const void* host, int lda, void* device, int ldb)
GPUSIM_COPY(cublasGetMatrix, int rows, int columns, int element_bytes, const void* device, int lda, void* host, int ldb)

// In these, T is the type of an element, and P and p are the letter that stands for it in a name.
#define GPUSIM_PRODUCT cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k

#define GPUSIM_GEMM(name, P, T)                                                                                        \
    cublasStatus_t name(GPUSIM_PRODUCT, const T* alpha, const T* A, int lda, const T* B, int ldb,                      \
        const T* beta, T* C, int ldc);                                                                                 \
    cublasStatus_t cublas##P##gemmBatched(GPUSIM_PRODUCT, const T* alpha, const T* const A[], int lda,                 \
        const T* const B[], int ldb, const T* beta, T* const C[], int ldc, int batches);                               \
    cublasStatus_t cublas##P##gemmStridedBatched(GPUSIM_PRODUCT, const T* alpha, const T* A, int lda,                  \
        long long strideA, const T* B, int ldb, long long strideB, const T* beta, T* C, int ldc,                       \
        long long strideC, int batches);

#define GPUSIM_ROUTINES(P, p, T)                                                                                       \
    cublasStatus_t cublas##P##axpy_v2(cublasHandle_t, int n, const T* alpha, const T* x, int incx, T* y, int incy);    \
    cublasStatus_t cublas##P##scal_v2(cublasHandle_t, int n, const T* alpha, T* x, int incx);                          \
    cublasStatus_t cublas##P##copy_v2(cublasHandle_t, int n, const T* x, int incx, T* y, int incy);                    \
    cublasStatus_t cublas##P##swap_v2(cublasHandle_t, int n, T* x, int incx, T* y, int incy);                          \
    cublasStatus_t cublasI##p##amax_v2(cublasHandle_t, int n, const T* x, int incx, int* result);                      \
    cublasStatus_t cublasI##p##amin_v2(cublasHandle_t, int n, const T* x, int incx, int* result);                      \
    cublasStatus_t cublas##P##gemv_v2(cublasHandle_t, cublasOperation_t trans, int m, int n, const T* alpha,           \
        const T* A, int lda, const T* x, int incx, const T* beta, T* y, int incy);                                     \
    cublasStatus_t cublas##P##geam(cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb,                 \
        int m, int n, const T* alpha, const T* A, int lda, const T* beta, const T* B, int ldb, T* C, int ldc);         \
    GPUSIM_GEMM(cublas##P##gemm_v2, P, T)

#define GPUSIM_DOT(name, T)                                                                                            \
    cublasStatus_t name(cublasHandle_t, int n, const T* x, int incx, const T* y, int incy, T* result);

#define GPUSIM_NORMS(P, T, Real)                                                                                       \
    cublasStatus_t cublas##P##nrm2_v2(cublasHandle_t, int n, const T* x, int incx, Real* result);                      \
    cublasStatus_t cublas##P##asum_v2(cublasHandle_t, int n, const T* x, int incx, Real* result);

#define GPUSIM_GER(name, T)                                                                                            \
    cublasStatus_t name(cublasHandle_t, int m, int n, const T* alpha, const T* x, int incx, const T* y, int incy,      \
        T* A, int lda);

GPUSIM_ROUTINES(S, s, float)
GPUSIM_ROUTINES(D, d, double)
GPUSIM_ROUTINES(C, c, cuComplex)
GPUSIM_ROUTINES(Z, z, cuDoubleComplex)
GPUSIM_DOT(cublasSdot_v2, float)
GPUSIM_DOT(cublasDdot_v2, double)
GPUSIM_DOT(cublasCdotu_v2, cuComplex)
GPUSIM_DOT(cublasCdotc_v2, cuComplex)
GPUSIM_DOT(cublasZdotu_v2, cuDoubleComplex)
GPUSIM_DOT(cublasZdotc_v2, cuDoubleComplex)
GPUSIM_NORMS(S, float, float)
GPUSIM_NORMS(D, double, double)
GPUSIM_NORMS(Sc, cuComplex, float)
GPUSIM_NORMS(Dz, cuDoubleComplex, double)
GPUSIM_GER(cublasSger_v2, float)
GPUSIM_GER(cublasDger_v2, double)
cublasStatus_t cublasCsscal_v2(cublasHandle_t, int n, const float* alpha, cuComplex* x, int incx);
cublasStatus_t cublasZdscal_v2(cublasHandle_t, int n, const double* alpha, cuDoubleComplex* x, int incx);

cublasStatus_t cublasSgemmEx(GPUSIM_PRODUCT, const float* alpha, const void* A, cudaDataType Atype, int lda,
    const void* B, cudaDataType Btype, int ldb, const float* beta, void* C, cudaDataType Ctype, int ldc);

#define GPUSIM_GEMM_EX(Compute)                                                                                        \
    cublasStatus_t cublasGemmEx(GPUSIM_PRODUCT, const void* alpha, const void* A, cudaDataType Atype, int lda,         \
        const void* B, cudaDataType Btype, int ldb, const void* beta, void* C, cudaDataType Ctype, int ldc,            \
        Compute compute, cublasGemmAlgo_t algorithm) GPUSIM_SYMBOL(cublasGemmEx);                                      \
    cublasStatus_t cublasGemmBatchedEx(GPUSIM_PRODUCT, const void* alpha, const void* const A[],                       \
        cudaDataType Atype, int lda, const void* const B[], cudaDataType Btype, int ldb, const void* beta,             \
        void* const C[], cudaDataType Ctype, int ldc, int batches, Compute compute, cublasGemmAlgo_t algorithm)        \
        GPUSIM_SYMBOL(cublasGemmBatchedEx);                                                                            \
    cublasStatus_t cublasGemmStridedBatchedEx(GPUSIM_PRODUCT, const void* alpha, const void* A,                        \
        cudaDataType Atype, int lda, long long strideA, const void* B, cudaDataType Btype, int ldb,                    \
        long long strideB, const void* beta, void* C, cudaDataType Ctype, int ldc, long long strideC, int batches,     \
        Compute compute, cublasGemmAlgo_t algorithm) GPUSIM_SYMBOL(cublasGemmStridedBatchedEx);
#define GPUSIM_SYMBOL(name) __asm__(#name)
GPUSIM_GEMM_EX(cublasComputeType_t)

#ifdef __cplusplus
GPUSIM_GEMM(cublasHgemm, H, __half)  // C has no __half.
}
// Before CUDA 11 the compute type was a cudaDataType. These overloads are the same functions, which take either.
extern "C++" {
GPUSIM_GEMM_EX(cudaDataType)
}
#endif
#endif
