// Lesson 15: count how often each value from 0 to 999 occurs in x. `bins` starts as zeros.

constexpr int BINS = 1000;

__global__ void histogram(const int* x, int* bins, int n) {
    __shared__ int mine[BINS];
    for (int value = threadIdx.x; value < BINS; value += blockDim.x) mine[value] = 0;
    __syncthreads();  // Every bin is cleared.
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&mine[x[i]], 1);
    }
    __syncthreads();  // Everyone has counted.
    for (int value = threadIdx.x; value < BINS; value += blockDim.x) atomicAdd(&bins[value], mine[value]);
}
