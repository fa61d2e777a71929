// Lesson 1: set out[i] = 2 * x[i] + y[i] for every i below n, a thread for each element.
//
// The blocks have 128 threads, and n need not be a multiple of that.
// In C++, __global__ marks a kernel, and threadIdx, blockIdx and blockDim need no `cuda.` before them.

__global__ void double_and_add(const float* x, const float* y, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * x[i] + y[i];
}
