// The butterfly: afterwards, every lane of each group of WIDTH holds the group's sum.
#pragma once

template <int WIDTH = 32, class T>
__device__ T warp_sum(T value) {
#pragma unroll
    for (int mask = WIDTH / 2; mask > 0; mask /= 2)
        value += __shfl_xor_sync(0xffffffff, value, mask);
    return value;
}
