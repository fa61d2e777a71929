// y = A x in f16, half a warp for each row. Block (32, 4); K is 16.
#include <cuda_fp16.h>
#include "reduce.cuh"

extern "C" __global__ void hgemv_k16(const half* a, const half* x, half* y, int m, int k) {
    int row = (blockIdx.x * 4 + threadIdx.y) * 2 + threadIdx.x / 16;  // two rows for each warp
    // With odd M half a warp leaves here. That is legal: a shuffle does not wait for exited lanes.
    if (row >= m) return;
    int i = threadIdx.x % 16;
    half s = a[(size_t)row * k + i] * x[i];
    s = warp_sum<16>(s);
    if (i == 0) y[row] = s;  // lanes 0 and 16
}
