// Lesson 9: out = the transpose of a, through a tile in shared memory. A block is 32 x 32 threads.
//
// `a` has that many rows and columns, both multiples of 32. The barrier is __syncthreads().
// Budget: no bank conflicts, and no more sectors than the ideal.

__global__ void transpose(const float* a, float* out, int rows, int columns) {
    __shared__ float tile[32][33];  // Each row starts one bank further on.
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * 32, left = blockIdx.x * 32;
    tile[ty][tx] = a[(top + ty) * columns + left + tx];
    __syncthreads();
    out[(left + ty) * rows + top + tx] = tile[tx][ty];
}
