// y = A x, f16 in and out but summed in f32. Block (32, 4); K is a multiple of 32.
#include <cuda_fp16.h>
#include "reduce.cuh"

extern "C" __global__ void hgemv_f32(const half* a, const half* x, half* y, int m, int k) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    float s = 0;
    for (int i = lane; i < k; i += 32)
        s += __half2float(a[(size_t)row * k + i]) * __half2float(x[i]);  // f32 holds the product of two halves exactly
    s = warp_sum(s);
    if (lane == 0) y[row] = __float2half(s);  // the only rounding to f16
}
