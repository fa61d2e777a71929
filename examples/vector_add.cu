// Run it with: gpusim run examples/vector_add.cu
// Then take away `if (i < n)`, or a `sizeof(float)`, and run it again.
#include <cstdio>
#include <vector>

__global__ void add(const float* a, const float* b, float* sum, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

int main() {
    const int n = 1000;
    std::vector<float> a(n), b(n), sum(n);
    for (int i = 0; i < n; i++) a[i] = i, b[i] = 2 * i;

    float *d_a, *d_b, *d_sum;
    cudaMalloc(&d_a, n * sizeof(float));
    cudaMalloc(&d_b, n * sizeof(float));
    cudaMalloc(&d_sum, n * sizeof(float));
    cudaMemcpy(d_a, a.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b.data(), n * sizeof(float), cudaMemcpyHostToDevice);

    add<<<(n + 255) / 256, 256>>>(d_a, d_b, d_sum, n);

    cudaMemcpy(sum.data(), d_sum, n * sizeof(float), cudaMemcpyDeviceToHost);
    printf("sum[%d] = %g\n", n - 1, sum[n - 1]);

    cudaFree(d_a);
    cudaFree(d_b);
    cudaFree(d_sum);
}
