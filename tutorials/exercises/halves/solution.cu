// Lesson 2: y = A x, where all three hold halves, with only one rounding to a half for each row.
//
// A has n columns, and thread i computes row i. The order of the sum is fine; its precision is not.
// __half2float(h) and __float2half(f) convert.
#include <cuda_fp16.h>

__global__ void careful_dot(const half* a, const half* x, half* y, int n) {
    int row = threadIdx.x;
    float s = 0;
    for (int k = 0; k < n; k++) s += __half2float(a[row * n + k]) * __half2float(x[k]);
    y[row] = __float2half(s);
}
