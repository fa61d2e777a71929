// Lesson 13: given n and a factor, print factor * i for each i below n, and nothing else. The GPU multiplies.
//
// The kernel is right, and main has five mistakes. n may be several thousand.
// To run it yourself: gpusim run ex13_program.cu -- 10 3
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void multiply(const int* x, int* out, int factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = factor * x[i];
}

int main(int argc, char** argv) {
    int n = argc > 1 ? atoi(argv[1]) : 10;
    int factor = argc > 2 ? atoi(argv[2]) : 3;
    std::vector<int> x(n), out(n);
    for (int i = 0; i < n; i++) x[i] = i;

    int *d_x, *d_out;
    cudaMalloc(&d_x, n * sizeof(int));
    cudaMalloc(&d_out, n);
    cudaMemcpy(x.data(), d_x, n * sizeof(int), cudaMemcpyHostToDevice);
    multiply<<<1, n>>>(x.data(), d_out, factor, n);
    cudaFree(d_x);
    cudaFree(d_out);
    cudaMemcpy(out.data(), d_out, n * sizeof(int), cudaMemcpyDeviceToHost);

    for (int value : out) printf("%d\n", value);
}
