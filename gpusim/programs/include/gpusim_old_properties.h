// While this macro is defined, cudaDeviceProp gains the fields that CUDA 13 removed. They follow its last named field.
#define hostNumaMultinodeIpcSupported                                                                                \
    hostNumaMultinodeIpcSupported, clockRate, memoryClockRate, computeMode, deviceOverlap, kernelExecTimeoutEnabled, \
        maxTexture1DLinear, singleToDoublePrecisionPerfRatio, cooperativeMultiDeviceLaunch
