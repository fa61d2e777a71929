// C = A B, with B given transposed. A block is one warpgroup, and computes 64 x 64 of C from two stages of tiles.
// Each macro makes one mistake.
#include <cuda_fp16.h>

constexpr int TILE = 64;

__device__ uint64_t describe(const void* tile) {
    uint64_t start = (__cvta_generic_to_shared(tile) & 0x3FFFF) >> 4, eight_rows = 1024 >> 4, swizzle_128 = 1;
    return start | eight_rows << 32 | swizzle_128 << 62;
}

__device__ void stage(half* tile, const half* from, int k, int rows) {
    for (int chunk = threadIdx.x; chunk < rows * 8; chunk += 128) {
        int row = chunk / 8, piece = chunk % 8;
        *(int4*)(tile + row * TILE + (piece ^ row % 8) * 8) = *(const int4*)(from + row * k + piece * 8);
    }
}

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)

__device__ __forceinline__ void multiply(float (&d)[32], uint64_t a, uint64_t b, int accumulate) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
        "%24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, p, 1, 1, 0, 0; }"
        : SIXTEEN(d, 0), SIXTEEN(d, 16)
        : "l"(a), "l"(b), "r"(accumulate));
}

__global__ void gemm(const half* a, const half* b, float* c, int n, int k, int rows_of_b) {
    __shared__ __align__(1024) half a_tile[2][TILE * TILE], b_tile[2][TILE * TILE];
    float d[32];  // The first `wgmma` ignores what is in it.
    for (int step = 0; step < k / TILE; step++) {
        stage(a_tile[step % 2], a + blockIdx.y * TILE * k + step * TILE, k, TILE);
        stage(b_tile[step % 2], b + blockIdx.x * TILE * k + step * TILE, k, rows_of_b);
#ifndef NO_PROXY_FENCE
        asm volatile("fence.proxy.async;" ::: "memory");
#endif
        __syncthreads();
#ifndef NO_FENCE
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
        for (int i = 0; i < TILE; i += 16) {
            uint64_t own = describe(b_tile[step % 2] + i);
#ifdef DESCRIPTOR_PER_WARP
            own += threadIdx.x / 32;
#endif
            multiply(d, describe(a_tile[step % 2] + i), own, step > 0 || i > 0);
        }
#ifndef NO_COMMIT
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
#ifndef NO_WAIT_FOR_STAGE
        asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
#endif
        __syncthreads();
    }
#ifndef NO_LAST_WAIT
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SIXTEEN(d, 0), SIXTEEN(d, 16)::"memory");
#endif
#pragma unroll
    for (int i = 0; i < 32; i++) {
        int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
        int column = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
        if (blockIdx.x * TILE + column < n) c[(blockIdx.y * TILE + row) * n + blockIdx.x * TILE + column] = d[i];
    }
}
