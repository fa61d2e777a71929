// C = A B in f32: a 128 x 128 block tile, 8 warp tiles of 32 x 64, and four 4 x 4 pieces a thread. Block 256.
constexpr int BLOCK = 128;  // rows and columns of a block's tile of C
constexpr int DEPTH = 8;    // how much of K is in shared memory at a time
constexpr int THREADS = 256;

// Four neighbours in one 16-byte load.
__device__ void load_four(float* target, const float* source) {
    float4 four = *reinterpret_cast<const float4*>(source);
    target[0] = four.x;
    target[1] = four.y;
    target[2] = four.z;
    target[3] = four.w;
}

extern "C" __global__ void sgemm_levels(const float* a, const float* b, float* c, int m, int n, int k) {
    // A's tile is transposed, so that a thread's rows are neighbours, and padded against bank conflicts.
    __shared__ __align__(16) float a_tile[DEPTH][BLOCK + 4];  // (depth, row)
    __shared__ __align__(16) float b_tile[DEPTH][BLOCK];      // (depth, column)
    int top = blockIdx.y * BLOCK;  // where this block's tile of C starts
    int left = blockIdx.x * BLOCK;

    // The warps form a 4 x 2 grid of 32 x 64 tiles. In each, the lanes form a 4 x 8 grid of 4 x 4 pieces.
    // That covers a quarter of the warp's tile, so a thread has three more pieces, 16 rows down and 32 columns across.
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int piece_top = warp / 2 * 32 + lane / 8 * 4;
    int piece_left = warp % 2 * 64 + lane % 8 * 4;

    float sums[8][8] = {};  // (row, column): the four pieces, pushed together
    for (int first_k = 0; first_k < k; first_k += DEPTH) {
        // Neighbouring threads read along a row of A, and of B. Past an edge they store 0, which adds nothing.
        for (int index = threadIdx.x; index < BLOCK * DEPTH; index += THREADS) {
            int row = index / DEPTH, depth = index % DEPTH;
            a_tile[depth][row] = top + row < m && first_k + depth < k ? a[(top + row) * k + first_k + depth] : 0;
            depth = index / BLOCK;
            int column = index % BLOCK;
            b_tile[depth][column] =
                first_k + depth < k && left + column < n ? b[(first_k + depth) * n + left + column] : 0;
        }
        __syncthreads();  // the tiles are whole
#pragma unroll 1
        for (int depth = 0; depth < DEPTH; ++depth) {  // an outer product: 16 values feed 64 multiply-adds
            float a_values[8], b_values[8];
            load_four(a_values, &a_tile[depth][piece_top]);
            load_four(a_values + 4, &a_tile[depth][piece_top + 16]);
            load_four(b_values, &b_tile[depth][piece_left]);
            load_four(b_values + 4, &b_tile[depth][piece_left + 32]);
            // Unrolled, the indices are constants, which lets `sums` live in registers.
#pragma unroll
            for (int index = 0; index < 8 * 8; ++index) {
                int i = index / 8, j = index % 8;
                sums[i][j] += a_values[i] * b_values[j];
            }
        }
        __syncthreads();  // everyone has finished with them
    }

#pragma unroll
    for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            int row = top + piece_top + i / 4 * 16 + i % 4;  // i / 4 picks the piece, and i % 4 the row in it
            int column = left + piece_left + j / 4 * 32 + j % 4;
            if (row < m && column < n) c[row * n + column] = sums[i][j];
        }
}
