// The device: its properties, flags, limits and reset.
#include "show.h"

__device__ int counter = 5;

__global__ void count() { counter++; }

// Every field but those that identify one card or its place in the machine.
void show_properties(const cudaDeviceProp &p) {
  printf("p.name = %s\n", p.name);
  VALUE(p.totalGlobalMem >> 30);
  VALUE(p.sharedMemPerBlock);
  VALUE(p.regsPerBlock);
  VALUE(p.warpSize);
  VALUE(p.memPitch);
  VALUE(p.maxThreadsPerBlock);
  show_ints("p.maxThreadsDim", p.maxThreadsDim, 3);
  show_ints("p.maxGridSize", p.maxGridSize, 3);
  VALUE(p.totalConstMem);
  VALUE(p.major);
  VALUE(p.minor);
  VALUE(p.textureAlignment);
  VALUE(p.texturePitchAlignment);
  VALUE(p.multiProcessorCount);
  VALUE(p.integrated);
  VALUE(p.canMapHostMemory);
  VALUE(p.maxTexture1D);
  VALUE(p.maxTexture1DMipmap);
  show_ints("p.maxTexture2D", p.maxTexture2D, 2);
  show_ints("p.maxTexture2DMipmap", p.maxTexture2DMipmap, 2);
  show_ints("p.maxTexture2DLinear", p.maxTexture2DLinear, 3);
  show_ints("p.maxTexture2DGather", p.maxTexture2DGather, 2);
  show_ints("p.maxTexture3D", p.maxTexture3D, 3);
  show_ints("p.maxTexture3DAlt", p.maxTexture3DAlt, 3);
  VALUE(p.maxTextureCubemap);
  show_ints("p.maxTexture1DLayered", p.maxTexture1DLayered, 2);
  show_ints("p.maxTexture2DLayered", p.maxTexture2DLayered, 3);
  show_ints("p.maxTextureCubemapLayered", p.maxTextureCubemapLayered, 2);
  VALUE(p.maxSurface1D);
  show_ints("p.maxSurface2D", p.maxSurface2D, 2);
  show_ints("p.maxSurface3D", p.maxSurface3D, 3);
  show_ints("p.maxSurface1DLayered", p.maxSurface1DLayered, 2);
  show_ints("p.maxSurface2DLayered", p.maxSurface2DLayered, 3);
  VALUE(p.maxSurfaceCubemap);
  show_ints("p.maxSurfaceCubemapLayered", p.maxSurfaceCubemapLayered, 2);
  VALUE(p.surfaceAlignment);
  VALUE(p.concurrentKernels);
  VALUE(p.ECCEnabled);
  VALUE(p.tccDriver);
  VALUE(p.asyncEngineCount);
  VALUE(p.unifiedAddressing);
  VALUE(p.memoryBusWidth);
  VALUE(p.l2CacheSize);
  VALUE(p.persistingL2CacheMaxSize);
  VALUE(p.maxThreadsPerMultiProcessor);
  VALUE(p.streamPrioritiesSupported);
  VALUE(p.globalL1CacheSupported);
  VALUE(p.localL1CacheSupported);
  VALUE(p.sharedMemPerMultiprocessor);
  VALUE(p.regsPerMultiprocessor);
  VALUE(p.managedMemory);
  VALUE(p.isMultiGpuBoard);
  VALUE(p.multiGpuBoardGroupID);
  VALUE(p.hostNativeAtomicSupported);
  VALUE(p.pageableMemoryAccess);
  VALUE(p.concurrentManagedAccess);
  VALUE(p.computePreemptionSupported);
  VALUE(p.canUseHostPointerForRegisteredMem);
  VALUE(p.cooperativeLaunch);
  VALUE(p.sharedMemPerBlockOptin);
  VALUE(p.pageableMemoryAccessUsesHostPageTables);
  VALUE(p.directManagedMemAccessFromHost);
  VALUE(p.maxBlocksPerMultiProcessor);
  VALUE(p.accessPolicyMaxWindowSize);
  VALUE(p.reservedSharedMemPerBlock);
  VALUE(p.hostRegisterSupported);
  VALUE(p.sparseCudaArraySupported);
  VALUE(p.hostRegisterReadOnlySupported);
  VALUE(p.timelineSemaphoreInteropSupported);
  VALUE(p.memoryPoolsSupported);
  VALUE(p.gpuDirectRDMASupported);
  VALUE(p.gpuDirectRDMAFlushWritesOptions);
  VALUE(p.gpuDirectRDMAWritesOrdering);
  VALUE(p.memoryPoolSupportedHandleTypes);
  VALUE(p.deferredMappingCudaArraySupported);
  VALUE(p.ipcEventSupported);
  VALUE(p.clusterLaunch);
  VALUE(p.unifiedFunctionPointers);
  VALUE(p.deviceNumaConfig);
  VALUE(p.deviceNumaId);
  VALUE(p.mpsEnabled);
  VALUE(p.hostNumaMultinodeIpcSupported);
}

void show_limit(const char *label, cudaLimit limit) {
  size_t value = 0;
  cudaError_t result = cudaDeviceGetLimit(&value, limit);
  printf("%s -> %s, %zu\n", label, cudaGetErrorName(result), value);
}
#define LIMIT(limit) show_limit(#limit, limit)

int main() {
  int n = -1;
  SHOW(cudaGetDeviceCount(&n));
  VALUE(n);
  SHOW(cudaGetDeviceCount(nullptr));
  SHOW(cudaGetDevice(&n));
  VALUE(n);
  SHOW(cudaGetDevice(nullptr));
  SHOW(cudaRuntimeGetVersion(&n));
  VALUE(n);
  SHOW(cudaDriverGetVersion(&n));
  VALUE(n >= 13000);

  unsigned flags = 99;
  SHOW(cudaGetDeviceFlags(&flags));
  VALUE(flags);
  SHOW(cudaSetDevice(0));
  SHOW(cudaSetDevice(1));
  SHOW(cudaSetDevice(-1));
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  SHOW(cudaGetDeviceFlags(&flags));
  VALUE(flags);
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleSpin | cudaDeviceScheduleYield));
  SHOW(cudaSetDeviceFlags(0x1000));

  cudaDeviceProp properties;
  SHOW(cudaGetDeviceProperties(&properties, 1));
  SHOW(cudaGetDeviceProperties(nullptr, 0));
  SHOW(cudaGetDeviceProperties(&properties, 0));
  show_properties(properties);
  SHOW(cudaChooseDevice(&n, &properties));
  VALUE(n);
  SHOW(cudaDeviceCanAccessPeer(&n, 0, 0));
  VALUE(n);
  SHOW(cudaDeviceCanAccessPeer(&n, 0, 1));
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaDeviceEnablePeerAccess(1, 0));

  LIMIT(cudaLimitStackSize);
  LIMIT(cudaLimitPrintfFifoSize);
  LIMIT(cudaLimitMallocHeapSize);
  LIMIT(cudaLimitDevRuntimeSyncDepth);
  LIMIT(cudaLimitDevRuntimePendingLaunchCount);
  LIMIT(cudaLimitMaxL2FetchGranularity);
  LIMIT(cudaLimitPersistingL2CacheSize);
  LIMIT((cudaLimit)99);
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 2001));
  LIMIT(cudaLimitStackSize);
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20));
  LIMIT(cudaLimitPrintfFifoSize);
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  LIMIT(cudaLimitMallocHeapSize);
  SHOW(cudaDeviceSetLimit((cudaLimit)99, 1));

  cudaFuncCache cache;
  SHOW(cudaDeviceGetCacheConfig(&cache));
  VALUE(cache);
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  SHOW(cudaDeviceSetCacheConfig((cudaFuncCache)9));
  SHOW(cudaDeviceGetCacheConfig(&cache));
  VALUE(cache);

  void *before_reset;
  SHOW(cudaMalloc(&before_reset, 16));
  LAUNCH(count<<<1, 1>>>());
  SHOW(cudaMemcpyFromSymbol(&n, counter, 4));
  VALUE(n);
  SHOW(cudaSetDevice(1));
  SHOW(cudaDeviceReset());
  SHOW(cudaGetLastError());
  SHOW(cudaFree(before_reset));
  SHOW(cudaMemcpyFromSymbol(&n, counter, 4));
  VALUE(n);
  LIMIT(cudaLimitStackSize);
  SHOW(cudaGetDeviceFlags(&flags));
  VALUE(flags);
  SHOW(cudaDeviceGetCacheConfig(&cache));
  VALUE(cache);
  SHOW(cudaDeviceReset());
  SHOW(cudaDeviceReset());
}
