// From CUDA's error codes to PyTorch's exceptions.
#pragma once
#include <c10/cuda/CUDAMacros.h>
#include <c10/util/Exception.h>
#include <cuda.h>
#include <cuda_runtime.h>

namespace gpusim {
inline void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    cudaGetLastError();
    TORCH_CHECK(false, "CUDA error: ", cudaGetErrorString(error));
}

inline void warn(cudaError_t error) {
    if (error == cudaSuccess) return;
    cudaGetLastError();
    TORCH_WARN("CUDA warning: ", cudaGetErrorString(error));
}
}

#define C10_CUDA_CHECK(...) gpusim::check(__VA_ARGS__)
#define C10_CUDA_CHECK_WARN(...) gpusim::warn(__VA_ARGS__)
#define C10_CUDA_ERROR_HANDLED(...) __VA_ARGS__
#define C10_CUDA_CLEAR_ERROR() (void)cudaGetLastError()
#define C10_CUDA_IGNORE_ERROR(...) (void)((__VA_ARGS__) != cudaSuccess && cudaGetLastError())
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
