// y = A x in f32, in three shapes. Block (32, 4).
#include "reduce.cuh"

extern "C" __global__ void sgemv_k16(const float* a, const float* x, float* y, int m, int k) {
    int row = (blockIdx.x * 4 + threadIdx.y) * 2 + threadIdx.x / 16;
    if (row >= m) return;
    int i = threadIdx.x % 16;
    float s = warp_sum<16>(__fmul_rn(a[(size_t)row * k + i], x[i]));
    if (i == 0) y[row] = s;
}

extern "C" __global__ void sgemv_k32(const float* a, const float* x, float* y, int m, int k) {
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    float s = 0;
    for (int i = threadIdx.x; i < k; i += 32)
        s += a[(size_t)row * k + i] * x[i];
    s = warp_sum(s);
    if (threadIdx.x == 0) y[row] = s;
}

extern "C" __global__ void sgemv_k128(const float* a, const float* x, float* y, int m, int k) {
    int row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    float s = 0;
    for (int i = 4 * threadIdx.x; i < k; i += 128) {
        float4 u = *reinterpret_cast<const float4*>(a + (size_t)row * k + i);
        float4 v = *reinterpret_cast<const float4*>(x + i);
        s += fmaf(u.w, v.w, fmaf(u.z, v.z, fmaf(u.x, v.x, u.y * v.y)));
    }
    s = warp_sum(s);
    if (threadIdx.x == 0) y[row] = s;
}
