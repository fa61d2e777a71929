// The host code that nvcc generates declares cudaDeviceProp afresh, through this header. See ../driver_types.h.
#include <gpusim_old_properties.h>
#include_next <crt/host_runtime.h>
#undef hostNumaMultinodeIpcSupported

// Relocatable device code is registered by a function that NVIDIA's device linker generates. Here gpusim links it.
#undef ____cudaRegisterLinkedBinary
extern "C" void** gpusimRegisterRelocatableBinary(const void* wrapper);
#define ____cudaRegisterLinkedBinary(register_all) \
    { register_all(gpusimRegisterRelocatableBinary(&__FATIDNAME(__NV_MODULE_ID))); }
