// Lesson 13: given n and a factor, print factor * i for each i below n, and nothing else. The GPU multiplies.
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                            \
    if (cudaError_t error = (call)) {                                          \
        fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(error)); \
        exit(1);                                                               \
    }

__global__ void multiply(const int* x, int* out, int factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = factor * x[i];
}

int main(int argc, char** argv) {
    int n = argc > 1 ? atoi(argv[1]) : 10;
    int factor = argc > 2 ? atoi(argv[2]) : 3;
    std::vector<int> x(n), out(n);
    for (int i = 0; i < n; i++) x[i] = i;

    size_t bytes = n * sizeof(int);
    int *d_x, *d_out;
    CHECK(cudaMalloc(&d_x, bytes));
    CHECK(cudaMalloc(&d_out, bytes));
    CHECK(cudaMemcpy(d_x, x.data(), bytes, cudaMemcpyHostToDevice));
    multiply<<<(n + 255) / 256, 256>>>(d_x, d_out, factor, n);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(out.data(), d_out, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_x));
    CHECK(cudaFree(d_out));

    for (int value : out) printf("%d\n", value);
}
