// Lesson 4: y = A x in floats, a warp for each row. A has n columns, a multiple of 128.
//
// Budget: no more sectors than the ideal, and one request for every 128 elements that a warp reads.
// *reinterpret_cast<const float4*>(&x[k]) loads four neighbours, as .x, .y, .z and .w; k must be a multiple of 4.

__global__ void gemv(const float* a, const float* x, float* y, int n) {
    int row = blockIdx.x;
    int lane = threadIdx.x;
    float s = 0;
    for (int k = 4 * lane; k < n; k += 128) {
        float4 a4 = *reinterpret_cast<const float4*>(&a[row * n + k]);
        float4 x4 = *reinterpret_cast<const float4*>(&x[k]);
        s += a4.x * x4.x + a4.y * x4.y + a4.z * x4.z + a4.w * x4.w;
    }
    for (int mask = 16; mask > 0; mask /= 2) s += __shfl_xor_sync(0xFFFFFFFF, s, mask);
    if (lane == 0) y[row] = s;
}
