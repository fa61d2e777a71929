// Lesson 16: out[i] = x[0] + ... + x[i]. There is one block of 128 threads, and n is a multiple of 128.

__device__ int warp_scan(int total) {
    int lane = threadIdx.x % 32;
    for (int distance = 1; distance < 32; distance *= 2) {
        int below = __shfl_up_sync(0xFFFFFFFF, total, distance);
        if (lane >= distance) total += below;
    }
    return total;
}

__global__ void scan(const int* x, int* out, int n) {
    __shared__ int warp_totals[4];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int carry = 0;  // the sum of all earlier trips
    for (int i = threadIdx.x; i < n; i += 128) {
        int total = warp_scan(x[i]);
        if (lane == 31) warp_totals[warp] = total;
        __syncthreads();  // All four totals are there.
        total += carry;
        for (int other = 0; other < 4; other++) {
            if (other < warp) total += warp_totals[other];
            carry += warp_totals[other];
        }
        out[i] = total;
        __syncthreads();  // Everyone has read them, so the next trip may overwrite them.
    }
}
