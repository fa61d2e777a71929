// Lesson 1: set out[i] = 2 * x[i] + y[i] for every i below n, a thread for each element.
//
// The blocks have 128 threads, and n need not be a multiple of that.
// In C++, __global__ marks a kernel, and threadIdx, blockIdx and blockDim need no `cuda.` before them.
#include <cstdio>

__global__ void double_and_add(const float* x, const float* y, float* out, int n) {
    int i = threadIdx.x;  // This is right only in block 0.
    out[i] = 2 * x[i] + y[i];
}

__managed__ float x[200], out[200];  // Both the host and the GPU can use these.

int main() {
    for (int i = 0; i < 200; i++) x[i] = i;
    double_and_add<<<2, 128>>>(x, x, out, 200);
    cudaDeviceSynchronize();
    printf("%g should be 597\n", out[199]);
}
