// C = A B on the tensor cores, with cp.async stages, swizzled shared memory and ldmatrix. Options are -D macros.
// Rows of A and B are multiples of 8 halves. Shared memory: 2 * STAGES * BLOCK_K * (BLOCK_M + BLOCK_N) bytes.
#include <cuda_fp16.h>

#ifndef BLOCK_M  // Give all of them, or none.
#define BLOCK_M 128
#define BLOCK_N 128
#define BLOCK_K 64
#define WARPS_DOWN 2
#define WARPS_ACROSS 4
#define STAGES 2
#define TRANSPOSE_A 0
#define TRANSPOSE_B 0
#define CLEAR_ACCUM 0
#define SWIZZLE 1
#endif

constexpr int MMA_M = 16, MMA_N = 8, MMA_K = 16;
constexpr int SUMS_PER_MMA = 4;  // in each lane: an MMA's 16 x 8 sums are spread over the warp
constexpr int CHUNK = 8;         // halves in 16 bytes: one cp.async, and one row of an ldmatrix

// Each warp owns one contiguous part of the block's tile of C, this many MMAs large.
constexpr int MMAS_DOWN = BLOCK_M / WARPS_DOWN / MMA_M;
constexpr int MMAS_ACROSS = BLOCK_N / WARPS_ACROSS / MMA_N;
constexpr int MMAS = MMAS_DOWN * MMAS_ACROSS;

// A row-major matrix in global memory.
struct Matrix {
    const half* data;
    int rows, columns;
};

// A tile in shared memory. ldmatrix reads one chunk from each of 8 rows. Stored plainly, those tend to lie in the same
// banks; the swizzle reorders the chunks within each row so that they do not.
template <int ROWS, int COLUMNS>
struct Tile {
    // The swizzle suits rows of at most 64 halves, which span the 32 banks once. So a wider tile is stored as panels of
    // this width, one after another. 0 means no swizzle.
    static constexpr int WIDTH = !SWIZZLE            ? 0
                                 : COLUMNS % 64 == 0 ? 64
                                 : COLUMNS % 32 == 0 ? 32
                                 : COLUMNS % 16 == 0 ? 16
                                                     : 0;
    half* data;

    // An element's address in shared memory, as PTX takes it.
    __device__ unsigned address(unsigned row, unsigned column) const {
        unsigned offset = row * COLUMNS + column;
        if constexpr (WIDTH > 0) {
            unsigned panel = column / WIDTH;
            offset = panel * ROWS * WIDTH + row * WIDTH + column % WIDTH;
            // An offset's bits 0 to 2 pick a half in a chunk, and stay. The next pick a chunk in a row. They are XORed
            // with the bits from 6 up, which count how often the offset has gone round the banks.
            constexpr unsigned chunk_mask = WIDTH - CHUNK;
            offset ^= (offset >> 3) & chunk_mask;
        }
        return __cvta_generic_to_shared(data + offset);
    }

    // Start copying from source[top, left] on; what lies outside becomes 0.
    __device__ void copy(Matrix source, int top, int left) const {
        constexpr int chunks_per_row = COLUMNS / CHUNK;
        // Neighbouring threads take neighbouring chunks, so the reads of global memory are coalesced.
#pragma unroll 1
        for (int chunk = threadIdx.x; chunk < ROWS * chunks_per_row; chunk += blockDim.x) {
            int row = chunk / chunks_per_row;
            int column = chunk % chunks_per_row * CHUNK;
            bool inside = top + row < source.rows && left + column < source.columns;
            const half* from = source.data + (inside ? (size_t)(top + row) * source.columns + left + column : 0);
            // The last operand is how many of the 16 bytes to read. The rest are filled with zeros.
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                         :: "r"(address(row, column)), "l"(from), "r"(inside ? 16 : 0));
        }
    }
};

// A tile lies in shared memory the same way round as its matrix does in global memory.
using ATile = Tile<TRANSPOSE_A ? BLOCK_K : BLOCK_M, TRANSPOSE_A ? BLOCK_M : BLOCK_K>;
using BTile = Tile<TRANSPOSE_B ? BLOCK_N : BLOCK_K, TRANSPOSE_B ? BLOCK_K : BLOCK_N>;

// This lane's fragment of the 16 x 16 part of A at (m, k).
// ldmatrix loads 8 x 8 matrices. Lanes 0-7 point to the rows of the first, lanes 8-15 to those of the second, and so
// on. An MMA wants A's four in this order of (m, k): (0, 0), (8, 0), (0, 8), (8, 8).
__device__ void load_a(unsigned (&fragment)[4], ATile a, int m, int k, int lane) {
    if (TRANSPOSE_A) {  // the tile's axes are (k, m)
        int row = k + lane % 8 + lane / 16 * 8;
        int column = m + (lane & 8);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                     : "r"(a.address(row, column)));
    } else {  // the tile's axes are (m, k)
        int row = m + lane % 16;
        int column = k + lane / 16 * 8;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                     : "r"(a.address(row, column)));
    }
}

// This lane's fragment of the 16 x 8 part of B at (k, n): two 8 x 8 matrices, at k and k + 8. An MMA wants a lane's
// pairs of halves to be neighbours along K, so here it is the plain K x N tile that ldmatrix has to transpose.
__device__ void load_b(unsigned (&fragment)[2], BTile b, int n, int k, int lane) {
    if (TRANSPOSE_B) {  // the tile's axes are (n, k)
        int row = n + lane % 8;
        int column = k + (lane & 8);
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(fragment[0]), "=r"(fragment[1]) : "r"(b.address(row, column)));
    } else {  // the tile's axes are (k, n)
        int row = k + lane % 16;
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(fragment[0]), "=r"(fragment[1]) : "r"(b.address(row, n)));
    }
}

// c += a b, by the whole warp. Each register of a and b holds two halves.
__device__ void mma(float (&c)[SUMS_PER_MMA], const unsigned (&a)[4], const unsigned (&b)[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// A thread's sums: (MMA, value), with the warp's MMAs numbered row by row.
// Every loop over them is unrolled. With constant indices, they can stay in registers.
using Sums = float[MMAS][SUMS_PER_MMA];

__device__ void clear(Sums& sums) {
#pragma unroll
    for (int i = 0; i < MMAS * SUMS_PER_MMA; ++i) sums[i / SUMS_PER_MMA][i % SUMS_PER_MMA] = 0;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS_DOWN * WARPS_ACROSS)
tile_gemm_kernel(const half* a, const half* b, float* c, int m, int n, int a_rows, int a_columns, int b_rows,
                 int b_columns, int steps) {
    // A step multiplies one tile of A by one of B. A stage is room for those two, and the steps use them in turn.
    extern __shared__ __align__(16) half stage_memory[];  // all of A's tiles, and then all of B's
    auto a_tile = [&](int step) { return ATile{stage_memory + step % STAGES * BLOCK_M * BLOCK_K}; };
    auto b_tile = [&](int step) {
        return BTile{stage_memory + (STAGES * BLOCK_M + step % STAGES * BLOCK_N) * BLOCK_K};
    };

    int top = blockIdx.y * BLOCK_M;  // where this block's tile of C starts
    int left = blockIdx.x * BLOCK_N;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    // Where in that tile this warp's part starts. Warps are numbered down the columns.
    int warp_top = warp % WARPS_DOWN * MMAS_DOWN * MMA_M;
    int warp_left = warp / WARPS_DOWN * MMAS_ACROSS * MMA_N;

    // Start copying a step's tiles into its stage, as one group of copies.
    auto fetch = [&](int step) {
        int k = step * BLOCK_K;
        if (step < steps) {
            a_tile(step).copy({a, a_rows, a_columns}, TRANSPOSE_A ? k : top, TRANSPOSE_A ? top : k);
            b_tile(step).copy({b, b_rows, b_columns}, TRANSPOSE_B ? left : k, TRANSPOSE_B ? k : left);
        }
        // Even an empty group, because the wait below counts on one group for each step.
        asm volatile("cp.async.commit_group;");
    };

    Sums sums;
    if (!CLEAR_ACCUM) clear(sums);  // otherwise the first step does it

    constexpr int ahead = STAGES - 1;  // how many steps the copies run ahead of the arithmetic
    for (int step = 0; step < ahead; ++step) fetch(step);
    for (int step = 0; step < steps; ++step) {
        __syncthreads();  // everyone has finished with the previous step's stage, which is filled next
        fetch(step + ahead);
        // Wait until only later steps are in flight: this thread's copies for this one have landed,
        asm volatile("cp.async.wait_group %0;" ::"n"(ahead));
        __syncthreads();  // and so have everyone's.
        if (CLEAR_ACCUM && step == 0) clear(sums);
#pragma unroll 1
        for (int k = 0; k < BLOCK_K; k += MMA_K) {
            // A fragment is loaded once, and then serves a whole row or column of the warp's MMAs.
            unsigned a_fragments[MMAS_DOWN][4], b_fragments[MMAS_ACROSS][2];
#pragma unroll
            for (int i = 0; i < MMAS_DOWN; ++i) load_a(a_fragments[i], a_tile(step), warp_top + MMA_M * i, k, lane);
#pragma unroll
            for (int j = 0; j < MMAS_ACROSS; ++j) load_b(b_fragments[j], b_tile(step), warp_left + MMA_N * j, k, lane);
#pragma unroll
            for (int index = 0; index < MMAS; ++index) {
                int i = index / MMAS_ACROSS, j = index % MMAS_ACROSS;
                mma(sums[index], a_fragments[i], b_fragments[j]);
            }
        }
    }

    // Of an MMA's 16 x 8 result, a lane holds two neighbours in row lane / 4, and the two that lie 8 rows below them.
#pragma unroll
    for (int index = 0; index < MMAS; ++index)
#pragma unroll
        for (int value = 0; value < SUMS_PER_MMA; ++value) {
            int mma_top = top + warp_top + index / MMAS_ACROSS * MMA_M;
            int row = mma_top + lane / 4 + value / 2 * 8;
            int mma_left = left + warp_left + index % MMAS_ACROSS * MMA_N;
            int column = mma_left + lane % 4 * 2 + value % 2;
            if (row < m && column < n) c[(size_t)row * n + column] = sums[index][value];
        }
}
