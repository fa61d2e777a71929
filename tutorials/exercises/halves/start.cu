// Lesson 2: y = A x, where all three hold halves, with only one rounding to a half for each row.
//
// A has n columns, and thread i computes row i. The order of the sum is fine; its precision is not.
// __half2float(h) and __float2half(f) convert.
#include <cstdio>
#include <cuda_fp16.h>

__global__ void careful_dot(const half* a, const half* x, half* y, int n) {
    int row = threadIdx.x;
    half s = 0;
    for (int k = 0; k < n; k++) s += a[row * n + k] * x[k];
    y[row] = s;
}

__managed__ half a[100], x[100], y[1];

int main() {
    for (int k = 0; k < 100; k++) a[k] = 0.1f, x[k] = 1;
    careful_dot<<<1, 1>>>(a, x, y, 100);
    cudaDeviceSynchronize();
    printf("%g should be 10\n", __half2float(y[0]));
}
