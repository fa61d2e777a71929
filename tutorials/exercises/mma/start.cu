// Lesson 6: D = A B with one MMA. A is 16 x 16, B is 16 x 8 and D is 16 x 8; the block is one warp.
//
// `gpusim mma --lane 5` shows what lane 5 holds. Budget: one MMA, all of it useful.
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

__global__ void one_mma(const half* a, const half* b, float* d) {
    int group = threadIdx.x / 4;
    int pair = threadIdx.x % 4 * 2;
    half2 my_a[4], my_b[2];
    for (int i = 0; i < 4; i++) {
        int row = group + i % 2 * 8;
        int column = pair + i / 2 * 8;
        my_a[i] = make_half2(a[row * 16 + column], a[row * 16 + column + 1]);
    }
    my_b[0] = make_half2(b[0], b[0]);  // Which four elements of B are this lane's?
    my_b[1] = make_half2(b[0], b[0]);
    float my_d[4] = {0, 0, 0, 0};
    mma(my_a, my_b, my_d);
    d[group * 8 + pair] = my_d[0];  // And where do its other three results go?
}

__managed__ half a[16 * 16], b[16 * 8];
__managed__ float d[16 * 8];

int main() {
    for (int i = 0; i < 16; i++) a[i * 16 + i] = 1;
    for (int i = 0; i < 128; i++) b[i] = i;
    one_mma<<<1, 32>>>(a, b, d);
    cudaDeviceSynchronize();
    for (float value : d) printf("%g ", value);
    printf("should count from 0 to 127\n");
}
