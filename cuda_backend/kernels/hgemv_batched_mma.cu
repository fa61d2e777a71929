// A times the N columns of xs, a different one in each column of the MMA. Block 128; grid (M / 64, N / 8), rounded up.
#include "cute_gemv.cuh"

extern "C" __global__ void hgemv_batched(const half* a, const half* xs, half* ys, int m, int n, int k) {
    multiply(a, m, k, xs, make_layout(make_shape(n, k), make_stride(_1{}, n)), [&](int row, int column, half sum) {
        if (column < n) ys[(size_t)row * n + column] = sum;
    });
}
