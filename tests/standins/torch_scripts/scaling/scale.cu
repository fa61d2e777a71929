#include <c10/cuda/CUDAStream.h>

#include "scale.h"

__global__ void scale_kernel(const float* x, float* out, float factor) {
    out[threadIdx.x] = __expf(x[threadIdx.x]) * factor + OFFSET;
}

torch::Tensor scale_cuda(const torch::Tensor& x, double factor) {
    auto out = torch::empty_like(x);
    scale_kernel<<<1, x.numel(), 0, c10::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), out.data_ptr<float>(), factor);
    return out;
}
