// What the CuTe GEMVs share.
#pragma once
#include <cuda_fp16.h>
#include <cute/tensor.hpp>

using namespace cute;

// 4 x 32 threads, row-major, each moving one Access along K.
template <class Access>
__device__ auto row_copy() {
    using Values = Layout<Shape<_1, Int<sizeof(Access) / sizeof(half)>>>;
    return make_tiled_copy(Copy_Atom<UniversalCopy<Access>, half>{}, Layout<Shape<_4, _32>, Stride<_32, _1>>{}, Values{});
}

// One row of tiles: (rows, columns, k).
template <class Whole, class Tile>
__device__ auto block_tiles(Whole whole, Tile tile, int block) {
    return local_tile(whole, tile, make_coord(block, _));
}

// One atom of a thread's share, in registers; zeros if it lies outside `shape`.
template <class Copy, class Source, class Places, class Extent>
__device__ auto load_atom(Copy tiled, Source source, Places places, Extent shape) {
    auto fragment = make_tensor<half>(source.shape());
    fill(fragment, half(0));
    if (elem_less(places(0), shape)) copy(tiled, source, fragment);
    return fragment;
}

// An MMA fragment, a half at a time.
template <class Source, class Places, class Extent>
__device__ auto load_each(Source source, Places places, Extent shape) {
    auto fragment = make_tensor<half_t>(source.shape());
    clear(fragment);
    copy_if(cute::lazy::transform(places, [&](auto place) { return elem_less(place, shape); }), source, fragment);
    return fragment;
}

// Four warps multiply 64 rows of A by 8 rows of B, which is N x K, and give `keep` each (row, column, sum).
template <class BLayout, class Keep>
__device__ void multiply(const half* a, int m, int k, const half* b, BLayout b_layout, Keep keep) {
    auto mma = make_tiled_mma(SM80_16x8x16_F16F16F16F16_TN{}, Layout<Shape<_4, _1, _1>>{});
    auto me = mma.get_slice(threadIdx.x);
    auto a_shape = make_shape(m, k);
    auto whole_a = make_tensor(make_gmem_ptr(reinterpret_cast<const half_t*>(a)), a_shape, make_stride(k, _1{}));
    auto whole_b = make_tensor(make_gmem_ptr(reinterpret_cast<const half_t*>(b)), b_layout);
    auto my_a = me.partition_A(block_tiles(whole_a, Shape<_64, _16>{}, blockIdx.x));
    auto my_b = me.partition_B(block_tiles(whole_b, Shape<_8, _16>{}, blockIdx.y));
    auto a_places = me.partition_A(block_tiles(make_identity_tensor(a_shape), Shape<_64, _16>{}, blockIdx.x));
    auto b_places = me.partition_B(block_tiles(make_identity_tensor(b_layout.shape()), Shape<_8, _16>{}, blockIdx.y));

    auto c = partition_fragment_C(mma, Shape<_64, _8>{});
    clear(c);
#pragma unroll 1
    for (int tile = 0; tile < size<3>(my_a); ++tile) {
        auto a_fragment = load_each(my_a(_, _, _, tile), a_places(_, _, _, tile), a_shape);
        auto b_fragment = load_each(my_b(_, _, _, tile), b_places(_, _, _, tile), b_layout.shape());
        gemm(mma, a_fragment, b_fragment, c);
    }
    auto c_places = make_identity_tensor(make_shape(m, get<0>(b_layout.shape())));
    auto mine = me.partition_C(local_tile(c_places, Shape<_64, _8>{}, make_coord(blockIdx.x, blockIdx.y)));
#pragma unroll
    for (int i = 0; i < size(c); ++i)
        if (get<0>(mine(i)) < m) keep(get<0>(mine(i)), get<1>(mine(i)), __ushort_as_half(c(i).raw()));
}
