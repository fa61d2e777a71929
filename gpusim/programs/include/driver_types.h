// NVIDIA's header, with the fields that CUDA 13 removed from cudaDeviceProp.
#ifndef GPUSIM_DRIVER_TYPES_H
#define GPUSIM_DRIVER_TYPES_H
#include <gpusim_old_properties.h>
#include_next <driver_types.h>
#undef hostNumaMultinodeIpcSupported
#endif
