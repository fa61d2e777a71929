// NVIDIA's header, with the fields that CUDA 13 removed from cudaDeviceProp. They follow its last named field.
#ifndef GPUSIM_DRIVER_TYPES_H
#define GPUSIM_DRIVER_TYPES_H
#define hostNumaMultinodeIpcSupported                                                                             \
    hostNumaMultinodeIpcSupported, clockRate, memoryClockRate, computeMode, deviceOverlap, kernelExecTimeoutEnabled, \
        maxTexture1DLinear, singleToDoublePrecisionPerfRatio, cooperativeMultiDeviceLaunch
#include_next <driver_types.h>
#undef hostNumaMultinodeIpcSupported
#endif
