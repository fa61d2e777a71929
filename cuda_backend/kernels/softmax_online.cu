// The softmax of each row, with a running maximum and sum. Block (32, 4).
#include "softmax.cuh"

extern "C" __global__ void softmax_rows(const float* x, float* y, int m, int n) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + threadIdx.y;  // a warp for each row
    if (row >= m) return;
    x += (size_t)row * n;
    y += (size_t)row * n;

    // Each lane takes every 32nd value, and keeps `total`, the sum of exp(value - lane_max).
    float lane_max = LOWEST_F32;
    float total = 0;
    for (int i = lane; i < n; i += 32) {
        float value = x[i];
        float new_max = fmaxf(lane_max, value);
        float rescale = fast_exp(lane_max - new_max);  // moves the total from the old maximum to the new one
        float weight = fast_exp(value - new_max);
        total = fmaf(total, rescale, weight);
        lane_max = new_max;
    }

    // Totals can be added only if they share one maximum.
    float row_max = warp_max(lane_max);
    total = __fmul_rn(total, fast_exp(lane_max - row_max));
    total = warp_sum(total);

    for (int i = lane; i < n; i += 32)
        y[i] = fast_exp(x[i] - row_max) / total;
}
