#pragma once
#include <c10/cuda/CUDAException.h>
#include <cublas_v2.h>

namespace gpusim {
inline void check(cublasStatus_t status, const char* call) {
    TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "CUDA error: ", cublasGetStatusName(status), " when calling `", call, "`");
}
}

#define AT_CUDA_CHECK(...) C10_CUDA_CHECK(__VA_ARGS__)
#define TORCH_CUDABLAS_CHECK(...) gpusim::check(__VA_ARGS__, #__VA_ARGS__)
