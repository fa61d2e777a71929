// NVIDIA's header, with the names that CUDA 13 removed: there each type has its version in its name.
#pragma once
#include_next <cudaTypedefs.h>

#define PFN_cuTensorMapEncodeTiled PFN_cuTensorMapEncodeTiled_v12000
#define PFN_cuTensorMapEncodeIm2col PFN_cuTensorMapEncodeIm2col_v12000
#define PFN_cuTensorMapReplaceAddress PFN_cuTensorMapReplaceAddress_v12000
