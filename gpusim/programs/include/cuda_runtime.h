// NVIDIA's header, which nvcc puts before every .cu file, with what CUDA 13 removed from it.
#ifndef GPUSIM_CUDA_RUNTIME_H
#define GPUSIM_CUDA_RUNTIME_H
#define CCCL_DISABLE_NVTX  // Thrust and CUB would mark their own calls, which does nothing here.
#include <driver_types.h>
#include_next <cuda_runtime.h>
#include <cuda_runtime_api.h>

// Since Volta, the warp-wide calls need a mask. The old ones acted on whichever lanes were active.
#ifdef __CUDA_ARCH__
#define GPUSIM_OLD_SHUFFLE(name, Lane)                                                            \
    template <class T> __device__ inline auto name(T value, Lane lane, int width = warpSize)      \
        -> decltype(name##_sync(0u, value, lane, width)) {                                        \
        return name##_sync(__activemask(), value, lane, width);                                   \
    }
GPUSIM_OLD_SHUFFLE(__shfl, int)
GPUSIM_OLD_SHUFFLE(__shfl_up, unsigned)
GPUSIM_OLD_SHUFFLE(__shfl_down, unsigned)
GPUSIM_OLD_SHUFFLE(__shfl_xor, int)
__device__ inline int __any(int predicate) { return __any_sync(__activemask(), predicate); }
__device__ inline int __all(int predicate) { return __all_sync(__activemask(), predicate); }
__device__ inline unsigned __ballot(int predicate) { return __ballot_sync(__activemask(), predicate); }
#endif
#endif
