// The GPU's properties and cuBLAS's handle. PyTorch's own header needs libraries that are not modelled.
#pragma once
#include <c10/cuda/CUDAStream.h>
#include <cublas_v2.h>

namespace at::cuda {

inline int64_t getNumGPUs() { return 1; }
inline bool is_available() { return true; }
inline int warp_size() { return 32; }

inline cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device) {
    static cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device < 0 ? 0 : device));
    return &properties;
}

inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }

inline cublasHandle_t getCurrentCUDABlasHandle() {
    static thread_local cublasHandle_t handle;
    if (!handle) cublasCreate(&handle);
    cublasSetStream(handle, getCurrentCUDAStream());
    return handle;
}

}  // namespace at::cuda
