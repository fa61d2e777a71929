// Lesson 7: multiply A, 16 x n, by the 8 vectors in the columns of xs, n x 8. The block is one warp.
//
// Budget: every MMA is wholly useful, and there is one for each 16 of n.
#include <cstdio>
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
    for (int vector = 0; vector < 8; vector++) {
        float sums[4] = {0, 0, 0, 0};
        for (int k = pair; k < n; k += 16) {
            half2 my_a[4], my_b[2];
            for (int i = 0; i < 4; i++) {
                const half* at = &a[(group + i % 2 * 8) * n + k + i / 2 * 8];
                my_a[i] = make_half2(at[0], at[1]);
            }
            for (int i = 0; i < 2; i++) {
                const half* at = &xs[(k + i * 8) * 8 + vector];  // All 8 columns of B get the same vector.
                my_b[i] = make_half2(at[0], at[8]);
            }
            mma(my_a, my_b, sums);
        }
        if (pair == 0) {
            ys[group * 8 + vector] = sums[0];
            ys[(group + 8) * 8 + vector] = sums[2];
        }
    }
}

__managed__ half a[16 * 16], xs[16 * 8];
__managed__ float ys[16 * 8];

int main() {
    for (int i = 0; i < 16; i++) a[i * 16 + i] = 1;
    for (int i = 0; i < 128; i++) xs[i] = i;
    eight_gemvs<<<1, 32>>>(a, xs, ys, 16);
    cudaDeviceSynchronize();
    for (float value : ys) printf("%g ", value);
    printf("should count from 0 to 127\n");
}
