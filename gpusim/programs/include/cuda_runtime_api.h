// NVIDIA's header, with the device properties and the calls that CUDA 13 removed. Older programs still use them.
#ifndef GPUSIM_CUDA_RUNTIME_API_H
#define GPUSIM_CUDA_RUNTIME_API_H
#include <driver_types.h>
#include_next <cuda_runtime_api.h>

static inline cudaError_t cudaThreadSynchronize(void) { return cudaDeviceSynchronize(); }
static inline cudaError_t cudaThreadExit(void) { return cudaDeviceReset(); }
static inline cudaError_t cudaThreadSetLimit(enum cudaLimit limit, size_t value) { return cudaDeviceSetLimit(limit, value); }
static inline cudaError_t cudaThreadGetLimit(size_t* value, enum cudaLimit limit) { return cudaDeviceGetLimit(value, limit); }
static inline cudaError_t cudaThreadSetCacheConfig(enum cudaFuncCache config) { return cudaDeviceSetCacheConfig(config); }
static inline cudaError_t cudaThreadGetCacheConfig(enum cudaFuncCache* config) { return cudaDeviceGetCacheConfig(config); }

#ifdef __cplusplus
// These took a device's number where CUDA 13 takes a cudaMemLocation.
extern "C" cudaError_t gpusimMemPrefetchToDevice(const void* pointer, size_t count, int device, cudaStream_t stream);
extern "C" cudaError_t gpusimMemAdviseForDevice(const void* pointer, size_t count, enum cudaMemoryAdvise advice, int device);
extern "C++" {
static inline cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t count, int device, cudaStream_t stream = 0) {
    return gpusimMemPrefetchToDevice(pointer, count, device, stream);
}
static inline cudaError_t cudaMemAdvise(const void* pointer, size_t count, enum cudaMemoryAdvise advice, int device) {
    return gpusimMemAdviseForDevice(pointer, count, advice, device);
}
static inline cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, size_t count) {
    return cudaGraphAddDependencies(graph, from, to, 0, count);
}
}
#endif
#endif
