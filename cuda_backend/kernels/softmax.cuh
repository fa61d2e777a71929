// What softmax and attention share.
#pragma once
#include "reduce.cuh"

// Where a running maximum starts. It is not -inf, because -inf - -inf would be NaN.
constexpr float LOWEST_F32 = -3.402823466e38f;
constexpr float LOG2_E = 1.4426950408889634f;

// The ports' `exp`: e**x as 2**(x log2(e)), because the hardware has only a power of two.
// __fmul_rn is a product that the compiler may not fuse with an add, so port and twin round alike.
__device__ float fast_exp(float x) { return exp2f(__fmul_rn(x, LOG2_E)); }

// A butterfly: every lane gets the largest of the warp's values.
__device__ float warp_max(float value) {
#pragma unroll
    for (int mask = 16; mask > 0; mask /= 2)
        value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, mask));
    return value;
}
