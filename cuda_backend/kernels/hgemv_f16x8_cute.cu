// y = A x in f16, with 128-bit CuTe copies. Block (32, 4); K is a multiple of 8.
#include "cute_gemv.cuh"
#include "reduce.cuh"

extern "C" __global__ void hgemv_x8_cute(const half* a, const half* x, half* y, int m, int k) {
    auto tiled = row_copy<uint128_t>();
    auto me = tiled.get_slice(threadIdx.y * 32 + threadIdx.x);
    auto share = [&](auto whole) { return me.partition_S(block_tiles(whole, Shape<_4, _256>{}, blockIdx.x)); };
    auto shape = make_shape(m, k);
    auto my_a = share(make_tensor(make_gmem_ptr(a), shape, make_stride(k, _1{})));
    auto my_x = share(make_tensor(make_gmem_ptr(x), shape, make_stride(_0{}, _1{})));  // every row is x
    auto mine = share(make_identity_tensor(shape));

    half s = 0;
    for (int tile = 0; tile < size<3>(my_a); ++tile) {
        auto a_part = load_atom(tiled, my_a(_, _, _, tile), mine(_, _, _, tile), shape);
        auto x_part = load_atom(tiled, my_x(_, _, _, tile), mine(_, _, _, tile), shape);
        auto a_pairs = recast<half2>(a_part), x_pairs = recast<half2>(x_part);
        half2 h = __float2half2_rn(0);
#pragma unroll
        for (int i = 0; i < size(a_pairs); ++i) h += a_pairs(i) * x_pairs(i);
        s += h.x + h.y;
    }
    s = warp_sum(s);
    int row = get<0>(mine(0, 0, 0, 0));
    if (threadIdx.x == 0 && row < m) y[row] = s;
}
