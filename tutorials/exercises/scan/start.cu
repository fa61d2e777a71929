// Lesson 16: out[i] = x[0] + ... + x[i]. There is one block of 128 threads, and n is a multiple of 128.
//
// Budget: each element is loaded once, and on each trip a warp stores to shared memory at most twice.
#include <cstdio>

__device__ int warp_scan(int total) {
    int lane = threadIdx.x % 32;
    for (int distance = 1; distance < 32; distance *= 2) {
        int below = __shfl_up_sync(0xFFFFFFFF, total, distance);
        if (lane >= distance) total += below;
    }
    return total;
}

__global__ void scan(const int* x, int* out, int n) {
    for (int i = threadIdx.x; i < n; i += 128) {
        int total = warp_scan(x[i]);
        out[i] = total;  // This is right only in the first warp, on its first trip.
    }
}

__managed__ int x[256], out[256];

int main() {
    for (int& value : x) value = 1;
    scan<<<1, 128>>>(x, out, 256);
    cudaDeviceSynchronize();
    printf("%d %d %d should be 32 33 256\n", out[31], out[32], out[255]);
}
