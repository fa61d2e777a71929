// Lesson 9: out = the transpose of a, through a tile in shared memory. A block is 32 x 32 threads.
//
// `a` has that many rows and columns, both multiples of 32. The barrier is __syncthreads().
// Budget: no bank conflicts, and no more sectors than the ideal.
#include <cstdio>

__global__ void transpose(const float* a, float* out, int rows, int columns) {
    __shared__ float tile[32][32];
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * 32, left = blockIdx.x * 32;
    tile[ty][tx] = a[(top + ty) * columns + left + tx];
    out[(left + ty) * rows + top + tx] = tile[tx][ty];
}

__managed__ float a[32 * 32], out[32 * 32];

int main() {
    for (int i = 0; i < 32 * 32; i++) a[i] = i;
    transpose<<<1, dim3(32, 32)>>>(a, out, 32, 32);
    cudaDeviceSynchronize();
    printf("%g %g %g should be 0 32 64\n", out[0], out[1], out[2]);
}
