// Lesson 12: out[0] = the sum of x's 128 values, with the same bits on every run. There is one block of 128 threads.
//
// Use this order: a butterfly in each warp (masks 16, 8, 4, 2, 1), and then ((w0 + w1) + w2) + w3 over the four warps.
// Budget: no atomics, and one load from global memory for each warp.

__global__ void steady_sum(const float* x, float* out) {
    int thread = threadIdx.x;
    __shared__ float warp_sums[4];
    float s = x[thread];
    for (int mask = 16; mask > 0; mask /= 2) s += __shfl_xor_sync(0xFFFFFFFF, s, mask);
    if (thread % 32 == 0) warp_sums[thread / 32] = s;
    __syncthreads();
    if (thread == 0) out[0] = warp_sums[0] + warp_sums[1] + warp_sums[2] + warp_sums[3];
}
