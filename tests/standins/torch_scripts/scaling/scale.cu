#include "scale.h"

__global__ void scale_kernel(const float* x, float* out, float factor) {
    out[threadIdx.x] = __expf(x[threadIdx.x]) * factor + OFFSET;
}

void launch_scale(const float* x, float* out, int n, float factor, cudaStream_t stream) {
    scale_kernel<<<1, n, 0, stream>>>(x, out, factor);
}
