// y = A x on the tensor cores: all 8 columns of each MMA compute the same sums, and one is kept. Block 128; any K.
#include "cute_gemv.cuh"

extern "C" __global__ void hgemv_tensor_core(const half* a, const half* x, half* y, int m, int k) {
    // B is N x K, and a stride of 0 along N repeats x.
    auto eight_times_x = make_layout(make_shape(_8{}, k), make_stride(_0{}, _1{}));
    multiply(a, m, k, x, eight_times_x, [&](int row, int column, half value) {
        if (column == 0) y[row] = value;  // the other seven columns hold the same sums
    });
}
