// The softmax of each row, with a running maximum and sum. Block (32, 4).
#include "softmax.cuh"

extern "C" __global__ void softmax_rows(const float* x, float* y, int m, int n) {
    int lane = threadIdx.x, row = blockIdx.x * 4 + threadIdx.y;
    if (row >= m) return;
    x += (size_t)row * n, y += (size_t)row * n;
    float peak = LOWEST, total = 0;
    for (int i = lane; i < n; i += 32) {
        float new_peak = fmaxf(peak, x[i]);
        total = fmaf(total, fast_exp(peak - new_peak), fast_exp(x[i] - new_peak));
        peak = new_peak;
    }
    float row_peak = warp_max(peak);
    total = warp_sum(__fmul_rn(total, fast_exp(peak - row_peak)));
    for (int i = lane; i < n; i += 32)
        y[i] = fast_exp(x[i] - row_peak) / total;
}
