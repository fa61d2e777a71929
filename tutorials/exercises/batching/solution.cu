// Lesson 7: multiply A, 16 x n, by the 8 vectors in the columns of xs, n x 8. The block is one warp.
//
// Budget: every MMA is wholly useful, and there is one for each 16 of n.
#include <cuda_fp16.h>

// d += a b, for the whole warp. A register holds two halves, so the fragments go in as pairs.
__device__ void mma(const half2 (&a)[4], const half2 (&b)[2], float (&d)[4]) {
    auto bits = [](half2 pair) { return reinterpret_cast<unsigned&>(pair); };
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(a[2])), "r"(bits(a[3])), "r"(bits(b[0])), "r"(bits(b[1])));
}

__global__ void eight_gemvs(const half* a, const half* xs, float* ys, int n) {
    int group = threadIdx.x / 4;
    int pair = threadIdx.x % 4 * 2;
    float sums[4] = {0, 0, 0, 0};
    for (int k = pair; k < n; k += 16) {
        half2 my_a[4], my_b[2];
        for (int i = 0; i < 4; i++) {
            const half* at = &a[(group + i % 2 * 8) * n + k + i / 2 * 8];
            my_a[i] = make_half2(at[0], at[1]);
        }
        for (int i = 0; i < 2; i++) {
            const half* at = &xs[(k + i * 8) * 8 + group];  // Each column of B gets a vector of its own.
            my_b[i] = make_half2(at[0], at[8]);
        }
        mma(my_a, my_b, sums);
    }
    for (int i = 0; i < 4; i++) ys[(group + i / 2 * 8) * 8 + pair + i % 2] = sums[i];
}
