// y = A x in f16, indexed by CuTe layouts. Block (32, 4); any K.
#include "cute_gemv.cuh"
#include "reduce.cuh"

extern "C" __global__ void hgemv_cute(const half* a, const half* x, half* y, int m, int k) {
    auto tiled_copy = row_copy<half>();  // one half at a time, so a tile is 4 x 32
    auto thread = tiled_copy.get_slice(threadIdx.y * 32 + threadIdx.x);  // what partitions a tensor for this thread

    // Three M x K tensors. They are all cut up alike, so their elements stay matched.
    auto shape = make_shape(m, k);
    auto whole_a = make_tensor(make_gmem_ptr(a), shape, make_stride(k, _1{}));
    auto whole_x = make_tensor(make_gmem_ptr(x), shape, make_stride(_0{}, _1{}));  // a row stride of 0: every row is x
    auto whole_coords = make_identity_tensor(shape);  // no memory: each element is its own (row, column)

    // This thread's elements, with the axes (value, k_tile).
    auto share = [&](auto whole) {
        auto tiles = block_tiles(whole, Shape<_4, _32>{}, blockIdx.x);
        return without_repeats(thread.partition_S(tiles));
    };
    auto my_a = share(whole_a);
    auto my_x = share(whole_x);
    auto my_coords = share(whole_coords);
    int k_tiles = size<1>(my_a);

    half s = 0;
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
        // The coordinates tell `load` which values lie past the matrix's edge.
        auto a_values = load(my_a(_, k_tile), my_coords(_, k_tile), shape, tiled_copy);
        auto x_values = load(my_x(_, k_tile), my_coords(_, k_tile), shape, tiled_copy);
        s += a_values(0) * x_values(0);  // fused: one rounding
    }
    s = warp_sum(s);  // a warp has one row, so the butterfly gives that row's sum

    int row = get<0>(my_coords(0));  // of this thread's first element
    if (threadIdx.x == 0 && row < m) y[row] = s;
}
