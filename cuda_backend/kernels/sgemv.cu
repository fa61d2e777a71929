// y = A x in f32, in three shapes. Block (32, 4).
#include "reduce.cuh"

extern "C" __global__ void sgemv_k16(const float* a, const float* x, float* y, int m, int k) {
    unsigned warp = blockIdx.x * 4 + threadIdx.y;
    int row = warp * 2 + threadIdx.x / 16;  // half a warp for each row
    if (row >= m) return;
    int i = threadIdx.x % 16;
    float s = __fmul_rn(a[(size_t)row * k + i], x[i]);  // a product that may not fuse with the butterfly's first add
    s = warp_sum<16>(s);
    if (i == 0) y[row] = s;
}

extern "C" __global__ void sgemv_k32(const float* a, const float* x, float* y, int m, int k) {
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    float s = 0;
    for (int i = threadIdx.x; i < k; i += 32)
        s += a[(size_t)row * k + i] * x[i];  // fused: one rounding
    s = warp_sum(s);
    if (threadIdx.x == 0) y[row] = s;
}

extern "C" __global__ void sgemv_k128(const float* a, const float* x, float* y, int m, int k) {
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    float s = 0;
    for (int i = 4 * threadIdx.x; i < k; i += 128) {
        float4 a4 = *reinterpret_cast<const float4*>(a + (size_t)row * k + i);  // four neighbours in one 16-byte load
        float4 x4 = *reinterpret_cast<const float4*>(x + i);
        // The fmas are spelled out, because in f32 the compiler chooses for itself which products to fuse.
        float dot = a4.y * x4.y;
        dot = fmaf(a4.x, x4.x, dot);
        dot = fmaf(a4.z, x4.z, dot);
        dot = fmaf(a4.w, x4.w, dot);
        s += dot;
    }
    s = warp_sum(s);
    if (threadIdx.x == 0) y[row] = s;
}
