// What softmax and attention share.
#pragma once
#include "reduce.cuh"

constexpr float LOWEST = -3.402823466e38f;

__device__ float fast_exp(float x) { return exp2f(__fmul_rn(x, 1.4426950408889634f)); }

__device__ float warp_max(float value) {
#pragma unroll
    for (int mask = 16; mask > 0; mask /= 2)
        value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, mask));
    return value;
}
