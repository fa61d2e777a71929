// Lesson 10: C = A B, where A is 64 x n and B is STORED as 64 x n, that is, transposed. n is a multiple of 32.
//
// There is one block of 128 threads. Budget: no bank conflicts, and at most 4 * n wavefronts of shared loads.
// __pipeline_memcpy_async is cp.async: it only starts a copy. __pipeline_wait_prior(0) waits for this thread's.
#include <cstdio>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

constexpr bool SWIZZLE = false;
constexpr int WARPS_DOWN = 4;  // The policy: 4 gives each warp whole rows of C, and 1 whole columns.
constexpr int WARPS_ACROSS = 4 / WARPS_DOWN;
constexpr int MMAS_DOWN = 64 / WARPS_DOWN / 16, MMAS_ACROSS = 64 / WARPS_ACROSS / 8;  // in each warp's part

// A tile is 64 rows of 4 chunks, and a chunk is 8 halves. Two rows span the banks once.
__device__ half* chunk_at(half* tile, int row, int chunk) {
    if (SWIZZLE) chunk ^= row / 2 % 4;
    return &tile[row * 32 + chunk * 8];
}

__device__ void start_copy(const half* source, int n, int k, half* tile) {
    for (int i = threadIdx.x; i < 64 * 4; i += blockDim.x) {
        int row = i / 4, chunk = i % 4;
        __pipeline_memcpy_async(chunk_at(tile, row, chunk), &source[row * n + k + chunk * 8], 16);
    }
}

// Two 8 x 8 matrices, as two registers. Lanes 0-7 point to the rows of the first, and lanes 8-15 to the second's.
__device__ uint2 ldmatrix(const half* row) {
    uint2 loaded;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                 : "=r"(loaded.x), "=r"(loaded.y)
                 : "l"(__cvta_generic_to_shared(row))
                 : "memory");
    return loaded;
}

// d += a b, where A's fragment comes as its left and its right half.
__device__ void mma(uint2 left, uint2 right, uint2 b, float (&d)[4]) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(left.x), "r"(left.y), "r"(right.x), "r"(right.y), "r"(b.x), "r"(b.y));
}

__global__ void gemm_nt(const half* a, const half* b, float* c, int n) {
    __shared__ __align__(128) half a_tile[64 * 32];
    __shared__ __align__(128) half b_tile[64 * 32];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int top = warp % WARPS_DOWN * MMAS_DOWN * 16, left = warp / WARPS_DOWN * MMAS_ACROSS * 8;
    float sums[MMAS_DOWN][MMAS_ACROSS][4] = {};
    for (int k = 0; k < n; k += 32) {
        start_copy(a, n, k, a_tile);
        start_copy(b, n, k, b_tile);
        __pipeline_commit();
        __syncthreads();
        for (int chunk = 0; chunk < 4; chunk += 2) {
            uint2 my_b[MMAS_ACROSS];
            for (int j = 0; j < MMAS_ACROSS; j++) {
                my_b[j] = ldmatrix(chunk_at(b_tile, left + j * 8 + lane % 8, chunk + lane / 8 % 2));
            }
            for (int i = 0; i < MMAS_DOWN; i++) {
                int row = top + i * 16 + lane % 16;
                uint2 a_left = ldmatrix(chunk_at(a_tile, row, chunk));
                uint2 a_right = ldmatrix(chunk_at(a_tile, row, chunk + 1));
                for (int j = 0; j < MMAS_ACROSS; j++) mma(a_left, a_right, my_b[j], sums[i][j]);
            }
        }
        __syncthreads();  // Everyone has finished with the tiles.
    }
    for (int i = 0; i < MMAS_DOWN; i++) {
        for (int j = 0; j < MMAS_ACROSS; j++) {
            float* corner = &c[(top + i * 16 + lane / 4) * 64 + left + j * 8 + lane % 4 * 2];
            for (int value = 0; value < 4; value++) corner[value / 2 * 8 * 64 + value % 2] = sums[i][j][value];
        }
    }
}

__managed__ __align__(16) half ones[64 * 64];
__managed__ float c[64 * 64];

int main() {
    for (half& value : ones) value = 1;
    gemm_nt<<<1, 128>>>(ones, ones, c, 64);
    cudaDeviceSynchronize();
    printf("%g should be 64\n", c[0]);
}
