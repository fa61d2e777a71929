// y = A x in f16, four neighbours a lane, loaded as two half2s. Block (32, 4); K is a multiple of 128.
#include <cuda_fp16.h>
#include "reduce.cuh"

extern "C" __global__ void hgemv_k128(const half* a, const half* x, half* y, int m, int k) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    // The same memory, two halves an element.
    const half2* a_pairs = reinterpret_cast<const half2*>(a + (size_t)row * k);
    const half2* x_pairs = reinterpret_cast<const half2*>(x);
    half s = 0;
    for (int i = 2 * lane; i < k / 2; i += 64) {  // two pairs a lane, so 64 a warp
        half2 a0 = a_pairs[i], a1 = a_pairs[i + 1];
        half2 x0 = x_pairs[i], x1 = x_pairs[i + 1];
        // An add can fuse with only one product. The first add takes its left one, so a0.y * x0.y alone is rounded.
        s += a0.x * x0.x + a0.y * x0.y + a1.x * x1.x + a1.y * x1.y;
    }
    s = warp_sum(s);
    if (lane == 0) y[row] = s;
}
