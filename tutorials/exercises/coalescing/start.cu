// Lesson 4: y = A x in floats, a warp for each row. A has n columns, a multiple of 128.
//
// Budget: no more sectors than the ideal, and one request for every 128 elements that a warp reads.
// *reinterpret_cast<const float4*>(&x[k]) loads four neighbours, as .x, .y, .z and .w; k must be a multiple of 4.
#include <cstdio>

__global__ void gemv(const float* a, const float* x, float* y, int n) {
    int row = blockIdx.x;
    int lane = threadIdx.x;
    float s = 0;
    int share = n / 32;
    for (int k = lane * share; k < (lane + 1) * share; k++) {
        s += a[row * n + k] * x[k];
    }
    for (int mask = 16; mask > 0; mask /= 2) s += __shfl_xor_sync(0xFFFFFFFF, s, mask);
    if (lane == 0) y[row] = s;
}

__managed__ __align__(16) float ones[256];
__managed__ float y[1];

int main() {
    for (float& value : ones) value = 1;
    gemv<<<1, 32>>>(ones, ones, y, 256);
    cudaDeviceSynchronize();
    printf("%g should be 256\n", y[0]);
}
