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

constexpr int DOWN = BLOCK_M / WARPS_DOWN / 16, ACROSS = BLOCK_N / WARPS_ACROSS / 8;  // MMAs in a warp's tile

struct Matrix {
    const half* data;
    int rows, columns;
};

template <int ROWS, int COLUMNS>
struct Tile {
    static constexpr int PANEL = !SWIZZLE ? 0 : COLUMNS % 64 == 0 ? 64 : COLUMNS % 32 == 0 ? 32 : COLUMNS % 16 == 0 ? 16 : 0;
    half* data;

    __device__ unsigned address(unsigned i, unsigned j) const {
        unsigned offset = i * COLUMNS + j;
        if constexpr (PANEL > 0) {
            offset = j / PANEL * ROWS * PANEL + i * PANEL + j % PANEL;
            offset ^= offset >> 3 & (PANEL - 8);
        }
        return __cvta_generic_to_shared(data + offset);
    }

    __device__ void copy(Matrix source, int top, int left) const {
#pragma unroll 1
        for (int index = threadIdx.x; index < ROWS * COLUMNS / 8; index += blockDim.x) {
            int i = index / (COLUMNS / 8), j = index % (COLUMNS / 8) * 8;
            bool inside = top + i < source.rows && left + j < source.columns;
            const half* from = source.data + (inside ? (size_t)(top + i) * source.columns + left + j : 0);
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(i, j)), "l"(from), "r"(inside ? 16 : 0));
        }
    }
};

using ATile = Tile<TRANSPOSE_A ? BLOCK_K : BLOCK_M, TRANSPOSE_A ? BLOCK_M : BLOCK_K>;
using BTile = Tile<TRANSPOSE_B ? BLOCK_N : BLOCK_K, TRANSPOSE_B ? BLOCK_K : BLOCK_N>;

__device__ void load_a(unsigned (&r)[4], ATile a, int m, int k, int lane) {
    if (TRANSPOSE_A)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(a.address(k + lane % 8 + lane / 16 * 8, m + (lane & 8))));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(a.address(m + lane % 16, k + lane / 16 * 8)));
}

__device__ void load_b(unsigned (&r)[2], BTile b, int n, int k, int lane) {
    if (TRANSPOSE_B)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1]) : "r"(b.address(n + lane % 8, k + (lane & 8))));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1]) : "r"(b.address(k + lane % 16, n)));
}

__device__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ void clear(float (&sums)[DOWN * ACROSS][4]) {
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS * 4; ++i) sums[i / 4][i % 4] = 0;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS_DOWN * WARPS_ACROSS)
tile_gemm_kernel(const half* a, const half* b, float* c, int m, int n, int a_rows, int a_columns, int b_rows,
                 int b_columns, int steps) {
    extern __shared__ __align__(16) half stage_memory[];
    auto a_tile = [&](int step) { return ATile{stage_memory + step % STAGES * BLOCK_M * BLOCK_K}; };
    auto b_tile = [&](int step) { return BTile{stage_memory + (STAGES * BLOCK_M + step % STAGES * BLOCK_N) * BLOCK_K}; };
    int top = blockIdx.y * BLOCK_M, left = blockIdx.x * BLOCK_N, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int warp_top = warp % WARPS_DOWN * DOWN * 16, warp_left = warp / WARPS_DOWN * ACROSS * 8;
    auto fetch = [&](int step) {
        if (int k = step * BLOCK_K; step < steps) {
            a_tile(step).copy({a, a_rows, a_columns}, TRANSPOSE_A ? k : top, TRANSPOSE_A ? top : k);
            b_tile(step).copy({b, b_rows, b_columns}, TRANSPOSE_B ? left : k, TRANSPOSE_B ? k : left);
        }
        asm volatile("cp.async.commit_group;");
    };

    float sums[DOWN * ACROSS][4];
    if (!CLEAR_ACCUM) clear(sums);
    for (int step = 0; step < STAGES - 1; ++step) fetch(step);
    for (int step = 0; step < steps; ++step) {
        __syncthreads();
        fetch(step + STAGES - 1);
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1));
        __syncthreads();
        if (CLEAR_ACCUM && step == 0) clear(sums);
#pragma unroll 1
        for (int k = 0; k < BLOCK_K; k += 16) {
            unsigned a_parts[DOWN][4], b_parts[ACROSS][2];
#pragma unroll
            for (int i = 0; i < DOWN; ++i) load_a(a_parts[i], a_tile(step), warp_top + 16 * i, k, lane);
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) load_b(b_parts[j], b_tile(step), warp_left + 8 * j, k, lane);
#pragma unroll
            for (int i = 0; i < DOWN * ACROSS; ++i) mma(sums[i], a_parts[i / ACROSS], b_parts[i % ACROSS]);
        }
    }
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS; ++i)
#pragma unroll
        for (int value = 0; value < 4; ++value) {
            int row = top + warp_top + i / ACROSS * 16 + lane / 4 + value / 2 * 8;
            int column = left + warp_left + i % ACROSS * 8 + lane % 4 * 2 + value % 2;
            if (row < m && column < n) c[(size_t)row * n + column] = sums[i][value];
        }
}
