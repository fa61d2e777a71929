// C = A B in f32: a 128 x 128 block tile, 8 warp tiles of 32 x 64, and four 4 x 4 pieces a thread. Block 256.
constexpr int BLOCK = 128, DEPTH = 8, THREADS = 256;

__device__ void load_four(float* target, const float* source) {
    float4 four = *reinterpret_cast<const float4*>(source);
    target[0] = four.x, target[1] = four.y, target[2] = four.z, target[3] = four.w;
}

extern "C" __global__ void sgemm_levels(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ __align__(16) float a_tile[DEPTH][BLOCK + 4];  // transposed, and padded against bank conflicts
    __shared__ __align__(16) float b_tile[DEPTH][BLOCK];
    int top = blockIdx.y * BLOCK, left = blockIdx.x * BLOCK;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int row = warp / 2 * 32 + lane / 8 * 4, column = warp % 2 * 64 + lane % 8 * 4;

    float sums[8][8] = {};
    for (int first = 0; first < k; first += DEPTH) {
        for (int index = threadIdx.x; index < BLOCK * DEPTH; index += THREADS) {
            int i = index / DEPTH, j = index % DEPTH;
            a_tile[j][i] = top + i < m && first + j < k ? a[(top + i) * k + first + j] : 0;
            i = index / BLOCK, j = index % BLOCK;
            b_tile[i][j] = first + i < k && left + j < n ? b[(first + i) * n + left + j] : 0;
        }
        __syncthreads();
#pragma unroll 1
        for (int depth = 0; depth < DEPTH; ++depth) {
            float down[8], across[8];
            load_four(down, &a_tile[depth][row]), load_four(down + 4, &a_tile[depth][row + 16]);
            load_four(across, &b_tile[depth][column]), load_four(across + 4, &b_tile[depth][column + 32]);
#pragma unroll
            for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += down[i / 8] * across[i % 8];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            int y = top + row + i / 4 * 16 + i % 4, x = left + column + j / 4 * 32 + j % 4;
            if (y < m && x < n) c[y * n + x] = sums[i][j];
        }
}
