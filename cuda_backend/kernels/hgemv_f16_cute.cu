// y = A x in f16, indexed by CuTe layouts. Block (32, 4); any K.
#include "cute_gemv.cuh"
#include "reduce.cuh"

extern "C" __global__ void hgemv_cute(const half* a, const half* x, half* y, int m, int k) {
    auto tiled = row_copy<half>();
    auto me = tiled.get_slice(threadIdx.y * 32 + threadIdx.x);
    auto share = [&](auto whole) { return me.partition_S(block_tiles(whole, Shape<_4, _32>{}, blockIdx.x)); };
    auto shape = make_shape(m, k);
    auto my_a = share(make_tensor(make_gmem_ptr(a), shape, make_stride(k, _1{})));
    auto my_x = share(make_tensor(make_gmem_ptr(x), shape, make_stride(_0{}, _1{})));  // every row is x
    auto mine = share(make_identity_tensor(shape));

    half s = 0;
    for (int tile = 0; tile < size<3>(my_a); ++tile) {
        auto a_part = load_atom(tiled, my_a(_, _, _, tile), mine(_, _, _, tile), shape);
        auto x_part = load_atom(tiled, my_x(_, _, _, tile), mine(_, _, _, tile), shape);
        s += a_part(0) * x_part(0);
    }
    s = warp_sum(s);
    int row = get<0>(mine(0, 0, 0, 0));
    if (threadIdx.x == 0 && row < m) y[row] = s;
}
