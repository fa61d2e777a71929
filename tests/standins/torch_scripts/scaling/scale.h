#pragma once
#include <cuda_runtime_api.h>

void launch_scale(const float* x, float* out, int n, float factor, cudaStream_t stream);
