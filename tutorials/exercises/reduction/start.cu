// Lesson 3: set out[row] to the largest of the 8 values in that row of a.
//
// A block is one warp, and takes four rows. Budget: one load for each warp, and no shared memory or atomics.
#include <cstdio>

constexpr unsigned ALL_LANES = 0xFFFFFFFF;

__global__ void row_max(const float* a, float* out) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + lane / 8;
    int column = lane % 8;
    float value = a[row * 8 + column];
    // Exchange values here, with __shfl_xor_sync(ALL_LANES, value, mask) and fmaxf().
    if (column == 0) out[row] = value;
}

__managed__ float a[32], out[4];

int main() {
    for (int i = 0; i < 32; i++) a[i] = i;
    row_max<<<1, 32>>>(a, out);
    cudaDeviceSynchronize();
    printf("%g %g %g %g should be 7 15 23 31\n", out[0], out[1], out[2], out[3]);
}
