// C = alpha A B + beta C in f16, a thread for each output. Matrices are column-major. Block (32, 32).
#include <cuda_fp16.h>

extern "C" __global__ void gemm_naive(int m, int n, int k, const half* a, int lda, const half* b, int ldb,
                                      half* c, int ldc, half alpha, half beta) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;  // x runs down a column, where the elements are neighbours
    int column = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m || column >= n) return;
    half s = 0;
    for (int i = 0; i < k; ++i)  // A leading dimension is the distance from one column to the next.
        s += a[row + i * lda] * b[i + column * ldb];  // A[row, i] * B[i, column], fused
    c[row + column * ldc] = alpha * s + beta * c[row + column * ldc];
}
