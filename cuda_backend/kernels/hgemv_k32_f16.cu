// y = A x in f16, a warp for each row. Block (32, 4); K is a multiple of 32.
#include <cuda_fp16.h>
#include "reduce.cuh"

extern "C" __global__ void hgemv_k32(const half* a, const half* x, half* y, int m, int k) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    half s = 0;
    for (int i = lane; i < k; i += 32)
        s += a[(size_t)row * k + i] * x[i];  // a mul and an add in PTX, which the assembler fuses
    s = warp_sum(s);
    if (lane == 0) y[row] = s;
}
