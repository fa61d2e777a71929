// A times the N columns of xs, a different one in each column of the MMA. Block 128; grid (M / 64, N / 8), rounded up.
#include "cute_gemv.cuh"

extern "C" __global__ void hgemv_batched(const half* a, const half* xs, half* ys, int m, int n, int k) {
    // xs is K x N, but B must be N x K: swap the strides, and move nothing.
    auto xs_transposed = make_layout(make_shape(n, k), make_stride(_1{}, n));
    multiply(a, m, k, xs, xs_transposed, [&](int row, int column, half value) {
        if (column < n) ys[(size_t)row * n + column] = value;  // every column that has a vector is kept
    });
}
