// Lesson 19: C = A B in fp8, where A is 64 x k and B is STORED as 8 x k. k is a multiple of 128.
//
// There is one block of 128 threads. `a` and `b` are tensor maps, whose boxes are 128 elements wide and swizzled.
// Every element of C must be within 0.2%. Unless it is told to accumulate, a wgmma ignores what its sums held.
#include <cuda.h>

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Until this phase has ended. A barrier keeps only its phase's parity.
__device__ void wait(unsigned barrier, int phase) {
    int has_ended;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(has_ended) : "r"(barrier), "r"(phase % 2) : "memory");
    } while (!has_ended);
}

// Start to copy the box that begins at this column. Its bytes count towards the barrier.
__device__ void load(void* tile, const CUtensorMap& map, int column, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, 0}], [%3];"
                 ::"r"(shared_address(tile)), "l"(&map), "r"(column), "r"(barrier) : "memory");
}

// How wgmma finds a tile with swizzled rows of 128 bytes. Addresses and strides count units of 16 bytes.
__device__ unsigned long long descriptor(const void* start) {
    unsigned long long swizzle = 1, eight_rows_bytes = 8 * 128;
    return swizzle << 62 | eight_rows_bytes / 16 << 32 | shared_address(start) / 16 % (1 << 14);
}

#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])

// Start sums += A B, or sums = A B, for 32 columns of each.
__device__ void mma(const void* a, const void* b, float (&sums)[4], int accumulate) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %6, 0;"
                 "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%0, %1, %2, %3}, %4, %5, p, 1, 1; }"
                 : SUMS : "l"(descriptor(a)), "l"(descriptor(b)), "r"(accumulate));
}

__global__ void gemm_fp8(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c, int k) {
    __shared__ __align__(1024) unsigned char a_tile[64][128];
    __shared__ __align__(1024) unsigned char b_tile[8][128];
    __shared__ unsigned long long barrier;
    unsigned full = shared_address(&barrier);
    float sums[4] = {}, totals[4] = {};
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(full));
    for (int trip = 0; trip < k / 128; trip++) {
        __syncthreads();  // Everyone has finished with the last tiles.
        if (threadIdx.x == 0) {
            int nbytes = sizeof a_tile + sizeof b_tile;
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full), "r"(nbytes) : "memory");
            load(a_tile, a, trip * 128, full);
            load(b_tile, b, trip * 128, full);
        }
        wait(full, trip);
        asm volatile("wgmma.fence.sync.aligned;" : SUMS::"memory");
        for (int first = 0; first < 128; first += 32) mma(&a_tile[0][first], &b_tile[0][first], sums, first > 0);
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
        for (int i = 0; i < 4; i++) totals[i] += sums[i];  // An ordinary addition keeps all 24 bits.
    }
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int i = 0; i < 4; i++) c[(row + i / 2 * 8) * 8 + column + i % 2] = totals[i];
}
