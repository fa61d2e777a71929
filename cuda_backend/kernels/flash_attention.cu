// softmax(Q K^T scale) V for one head, without storing the scores. Block (32, 16); 96 * (d | 1) floats of shared memory.
#include "softmax.cuh"

constexpr int QUERIES = 16, KEYS = 32;

extern "C" __global__ void attention(const float* q, const float* k, const float* v, float* out, int n, int d,
                                     float scale) {
    __shared__ float weights[QUERIES][KEYS];
    extern __shared__ float rows[];
    int lane = threadIdx.x, warp = threadIdx.y, row = blockIdx.x * QUERIES + warp;
    int pitch = d | 1;  // an odd pitch keeps a column out of one bank
    float *k_tile = rows, *v_tile = rows + KEYS * pitch;
    float *query = rows + (2 * KEYS + warp) * pitch, *sums = query + QUERIES * pitch;
    for (int c = lane; c < d; c += 32)
        query[c] = row < n ? q[row * d + c] : 0, sums[c] = 0;

    float peak = LOWEST, total = 0;
    for (int first = 0; first < n; first += KEYS) {
        for (int j = warp; j < KEYS; j += QUERIES)
            for (int c = lane; c < d; c += 32) {
                k_tile[j * pitch + c] = first + j < n ? k[(first + j) * d + c] : 0;
                v_tile[j * pitch + c] = first + j < n ? v[(first + j) * d + c] : 0;
            }
        __syncthreads();
        float score = 0;
        for (int c = 0; c < d; ++c)
            score = fmaf(query[c], k_tile[lane * pitch + c], score);
        score = first + lane < n ? __fmul_rn(score, scale) : -INFINITY;
        float new_peak = warp_max(fmaxf(peak, score));
        float shrink = fast_exp(peak - new_peak), weight = fast_exp(score - new_peak);
        peak = new_peak;
        total = fmaf(total, shrink, weight);
        weights[warp][lane] = weight;
        __syncwarp();
        for (int c = lane; c < d; c += 32) {
            float s = sums[c] * shrink;
            for (int j = 0; j < KEYS; ++j)
                s = fmaf(weights[warp][j], v_tile[j * pitch + c], s);
            sums[c] = s;
        }
        __syncthreads();
    }
    total = warp_sum(total);
    if (row < n)
        for (int c = lane; c < d; c += 32) out[row * d + c] = sums[c] / total;
}
