// softmax(Q K^T scale) V for one head, without storing the scores.
// Block (32, 16); 96 * (d | 1) floats of shared memory.
//
// A warp has one query. The block brings the keys and values into shared memory a tile at a time, and each lane scores
// one key of the tile. As in softmax_online.cu, the sums are kept relative to the largest score so far.
#include "softmax.cuh"

constexpr int QUERIES = 16;  // in a block: one for each warp
constexpr int KEYS = 32;     // in a tile: one for each lane

extern "C" __global__ void attention(const float* q, const float* k, const float* v, float* out, int n, int d,
                                     float scale) {
    int lane = threadIdx.x, warp = threadIdx.y;
    int row = blockIdx.x * QUERIES + warp;  // A warp past the last row stays, to load tiles and to meet the barriers.

    __shared__ float weights[QUERIES][KEYS];
    int pitch = d | 1;                                // odd, so that the 32 keys of one column lie in 32 banks
    extern __shared__ float rows[];                   // dynamic, because d is known only at the launch
    float* k_tile = rows;                             // (key, column)
    float* v_tile = rows + KEYS * pitch;              // (key, column)
    float* query = rows + (2 * KEYS + warp) * pitch;  // (column): this warp's row of Q
    float* sums = query + QUERIES * pitch;            // (column): this warp's weighted sum of the rows of V
    for (int column = lane; column < d; column += 32) {
        query[column] = row < n ? q[row * d + column] : 0;
        sums[column] = 0;
    }

    float row_max = LOWEST_F32;  // the largest score so far
    float total = 0;             // the sum of this lane's weights
    for (int first_key = 0; first_key < n; first_key += KEYS) {
        // 1. The whole block loads a tile, which all of its queries will use.
        for (int key = warp; key < KEYS; key += QUERIES)
            for (int column = lane; column < d; column += 32) {
                k_tile[key * pitch + column] = first_key + key < n ? k[(first_key + key) * d + column] : 0;
                v_tile[key * pitch + column] = first_key + key < n ? v[(first_key + key) * d + column] : 0;
            }
        __syncthreads();  // the tiles are whole

        // 2. Each lane scores one key. A key past the end scores -inf, which makes its weight 0.
        float score = 0;
        for (int column = 0; column < d; ++column)
            score = fmaf(query[column], k_tile[lane * pitch + column], score);
        score = first_key + lane < n ? __fmul_rn(score, scale) : -INFINITY;

        // 3. Scores become weights. Subtracting the maximum keeps exp from overflowing.
        float new_max = warp_max(fmaxf(row_max, score));
        // The sums so far are relative to the old maximum. Multiplied by this, they are relative to the new one.
        float rescale = fast_exp(row_max - new_max);
        float weight = fast_exp(score - new_max);
        row_max = new_max;
        total = fmaf(total, rescale, weight);

        // 4. The weighted values join the sums. A lane now has a column instead of a key, so it needs every weight.
        weights[warp][lane] = weight;
        __syncwarp();
        for (int column = lane; column < d; column += 32) {
            float s = sums[column] * rescale;
            for (int key = 0; key < KEYS; ++key)
                s = fmaf(weights[warp][key], v_tile[key * pitch + column], s);
            sums[column] = s;
        }
        __syncthreads();  // everyone has finished with the tiles
    }

    // Softmax's division comes last, because only now is the total known.
    total = warp_sum(total);
    if (row < n)
        for (int column = lane; column < d; column += 32)
            out[row * d + column] = sums[column] / total;
}
