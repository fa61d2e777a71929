// Lesson 15: count how often each value from 0 to 999 occurs in x. `bins` starts as zeros.
//
// A block has 256 threads, and there may be any number of blocks.
// Budget: a predicted time of 50 microseconds, for four million values in 528 blocks.
#include <cstdio>

constexpr int BINS = 1000;

__global__ void histogram(const int* x, int* bins, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&bins[x[i]], 1);
    }
}

__managed__ int x[3000], bins[BINS];

int main() {
    for (int i = 0; i < 3000; i++) x[i] = i % BINS;
    histogram<<<2, 256>>>(x, bins, 3000);
    cudaDeviceSynchronize();
    printf("%d %d should both be 3\n", bins[0], bins[BINS - 1]);
}
