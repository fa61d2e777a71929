// A tiled matrix product. Each macro makes one mistake.
#define TILE 8

__global__ void matmul(const float* A, const float* B, float* C, int n) {
    __shared__ float As[TILE][TILE];
    __shared__ float Bs[TILE][TILE];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;
#ifdef UNSET_ACCUMULATOR
    float acc;
#else
    float acc = 0.0f;
#endif
    for (int phase = 0; phase < n / TILE; phase++) {
        As[ty][tx] = A[row * n + phase * TILE + tx];
        Bs[ty][tx] = B[(phase * TILE + ty) * n + col];
#ifndef MISSING_BARRIER
        __syncthreads();
#endif
        for (int k = 0; k < TILE; k++) {
#ifdef WRONG_INDEX
            acc += As[ty][k] * Bs[tx][k];
#else
            acc += As[ty][k] * Bs[k][tx];
#endif
        }
        __syncthreads();
    }
    C[row * n + col] = acc;
}
