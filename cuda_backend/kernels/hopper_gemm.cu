// A GEMM for Hopper: tensor copies feed wgmma through a ring of stages. The twin of kernels_py/hopper_gemm.py.
// It needs sm_90a, which also lets a kernel have more than 48 KiB of static shared memory.
#include <cuda_fp16.h>

constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 64;
constexpr int STAGES = 3;
constexpr int MMA_M = 64, MMA_K = 16;
constexpr int WARPGROUP = 128;
constexpr int WARPGROUPS = BLOCK_M / MMA_M;  // one for each 64 rows of the block's tile
constexpr int CONSUMERS = WARPGROUPS * WARPGROUP;
constexpr int PRODUCER = CONSUMERS;  // the first thread of the warp after them
constexpr int SUMS = MMA_M * BLOCK_N / WARPGROUP;  // for each consumer
constexpr int PANEL = 64;  // A swizzled row has 128 bytes, or 64 halves. So B's tile is two panels, side by side.
constexpr int PANELS = BLOCK_N / PANEL;
constexpr int STAGE_BYTES = 2 * (BLOCK_M * BLOCK_K + BLOCK_K * BLOCK_N);

struct alignas(64) TensorMap {  // a CUtensorMap
    unsigned char bytes[128];
};
using Barrier = unsigned long long;

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void init(Barrier& barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals));
}

__device__ void arrive(Barrier& barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

__device__ void arrive_and_expect(Barrier& barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)), "r"(bytes)
                 : "memory");
}

// Until this phase has ended. A barrier keeps only its phase's parity, so to a new one phase -1 has just ended.
__device__ void wait(Barrier& barrier, int phase) {
    int has_ended;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(has_ended) : "r"(shared_address(&barrier)), "r"(phase & 1) : "memory");
    } while (!has_ended);
}

// Start to copy the box at (row, column). The instruction takes the contiguous axis first.
__device__ void load(void* tile, const TensorMap& map, int row, int column, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(tile)), "l"(&map), "r"(column), "r"(row), "r"(shared_address(&barrier))
                 : "memory");
}

// How wgmma finds a tile with swizzled rows of 128 bytes. Addresses and strides count units of 16 bytes.
__device__ unsigned long long descriptor(const half* start, unsigned long long panel_bytes) {
    unsigned long long swizzle = 1, eight_rows_bytes = 8 * 128;
    return swizzle << 62 | eight_rows_bytes / 16 << 32 | panel_bytes / 16 << 16 | shared_address(start) / 16 % (1 << 14);
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)

// Start sums += A B. The last five operands say: accumulate; negate neither; k runs along A's rows, but not along B's.
__device__ void mma(unsigned long long a, unsigned long long b, float (&sums)[SUMS]) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
                 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
                 "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
                 "}, %64, %65, 1, 1, 1, 0, 1;"
                 : ALL_SUMS : "l"(a), "l"(b));
}

// Write a warpgroup's tile at (top, left), leaving out what lies beyond the edges of C.
__device__ void store(const float (&sums)[SUMS], float* c, int m, int n, int top, int left) {
    // Each warp holds 16 rows. In each 8 x 8 part of those, a lane holds two neighbours in one row.
    int warp = threadIdx.x % WARPGROUP / 32, lane = threadIdx.x % 32;
    int first_row = top + 16 * warp + lane / 4;
    int first_column = left + 2 * (lane % 4);
#pragma unroll
    for (int value = 0; value < SUMS; ++value) {
        int row = first_row + 8 * (value / 2 % 2);
        int column = first_column + 8 * (value / 4) + value % 2;
        if (row < m && column < n) c[(size_t)row * n + column] = sums[value];
    }
}

extern "C" __global__ void __launch_bounds__(CONSUMERS + 32)
hopper_gemm_kernel(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, float* c, int m, int n,
                   int steps) {
    // The swizzle repeats every 8 rows, which is 1,024 bytes, and a tile must start where it does.
    __shared__ alignas(1024) half a_tiles[STAGES][WARPGROUPS][MMA_M][BLOCK_K];
    __shared__ alignas(1024) half b_tiles[STAGES][PANELS][BLOCK_K][PANEL];
    __shared__ Barrier full[STAGES], empty[STAGES];
    int top = blockIdx.y * BLOCK_M;  // where this block's tile of C starts
    int left = blockIdx.x * BLOCK_N;

    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; ++stage) {
            init(full[stage], 1);  // the producer
            init(empty[stage], CONSUMERS);
        }
        asm volatile("fence.proxy.async;" ::: "memory");  // the copy engine must see the new barriers too
    }
    __syncthreads();

    if (threadIdx.x < CONSUMERS) {
        int group = threadIdx.x / WARPGROUP;
        float sums[SUMS] = {};
        for (int step = 0; step < steps; ++step) {
            int lap = step / STAGES, stage = step % STAGES;
            wait(full[stage], lap);
            asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS : : "memory");
#pragma unroll
            for (int k = 0; k < BLOCK_K; k += MMA_K) {
                mma(descriptor(&a_tiles[stage][group][0][k], 0),
                    descriptor(&b_tiles[stage][0][k][0], sizeof b_tiles[0][0]), sums);
            }
            asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
            // Until here, the tensor cores may still be reading the stage.
            asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_SUMS : : "memory");
            arrive(empty[stage]);
        }
        store(sums, c, m, n, top + group * MMA_M, left);
    } else if (threadIdx.x == PRODUCER) {
        for (int step = 0; step < steps; ++step) {
            int lap = step / STAGES, stage = step % STAGES;
            // The consumers must have finished with what the stage held a lap ago. On lap 0 this does not wait.
            wait(empty[stage], lap - 1);
            arrive_and_expect(full[stage], STAGE_BYTES);  // so it is full once those have landed
            int k = step * BLOCK_K;
            load(a_tiles[stage], a, top, k, full[stage]);
            for (int panel = 0; panel < PANELS; ++panel) {
                load(b_tiles[stage][panel], b, k, left + panel * PANEL, full[stage]);
            }
        }
    }
}
