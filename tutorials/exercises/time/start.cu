// Lesson 17: out[i][j] = the squared distance between row i of `a` and row j of `b`.
//
// All three are n x n, where n is a multiple of 32. A block is 32 x 32 threads.
// Budget: a predicted time of 800 microseconds, for n = 1024.
#include <cstdio>

__global__ void distances(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.y * 32 + threadIdx.y, j = blockIdx.x * 32 + threadIdx.x;
    float total = 0;
    for (int k = 0; k < n; k++) {
        float difference = a[i * n + k] - b[j * n + k];
        total += difference * difference;
    }
    out[i * n + j] = total;
}

__managed__ float a[32 * 32], b[32 * 32], out[32 * 32];

int main() {
    for (int i = 0; i < 32 * 32; i++) a[i] = 1, b[i] = 3;
    distances<<<1, dim3(32, 32)>>>(a, b, out, 32);
    cudaDeviceSynchronize();
    printf("%g should be 128\n", out[0]);
}
