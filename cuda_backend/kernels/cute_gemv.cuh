// What the CuTe GEMVs share: cutting a matrix into one thread's share, and loading that share into registers.
//
// A matrix is cut in three steps, and each leaves a tensor with other axes:
//
//     the whole matrix      (row, column)
//     block_tiles           (row in tile, column in tile, k_tile)
//     a partition           (value, repeat down, repeat across, k_tile)
//     without_repeats       (value, k_tile)
//
// k_tile counts the tiles along K, and value the elements that one thread takes from one tile.
// In a coordinate, CuTe's _ keeps a whole axis, as Python's : does. _4 is the number 4, known at compile time.
#pragma once
#include <cuda_fp16.h>
#include <cute/tensor.hpp>

using namespace cute;

// 4 x 32 threads, a warp for each row. Each thread loads one Access of neighbouring halves at a time.
template <class Access>
__device__ auto row_copy() {
    using Atom = Copy_Atom<UniversalCopy<Access>, half>;
    using Threads = Layout<Shape<_4, _32>, Stride<_32, _1>>;
    using Values = Layout<Shape<_1, Int<sizeof(Access) / sizeof(half)>>>;
    return make_tiled_copy(Atom{}, Threads{}, Values{});
}

// One block's row of tiles: (row in tile, column in tile, k_tile).
template <class Whole, class Tile>
__device__ auto block_tiles(Whole whole, Tile tile, int block) {
    auto every_k_tile = _;
    return local_tile(whole, tile, make_coord(block, every_k_tile));
}

// From (value, repeat down, repeat across, k_tile) to (value, k_tile).
// A partition repeats its pattern of threads until the tile is covered. Our tiles are exactly one pattern large.
template <class Share>
__device__ auto without_repeats(Share share) {
    _0 repeat_down, repeat_across;
    return share(_, repeat_down, repeat_across, _);
}

// Copy `source` into registers with one load. `coords` has each element's (row, column).
// An atom lies wholly inside `shape` or wholly outside it, so its first element decides.
template <class Source, class Coords, class Extent, class Copy>
__device__ auto load(Source source, Coords coords, Extent shape, Copy tiled_copy) {
    auto fragment = make_tensor<half>(source.shape());
    fill(fragment, half(0));  // zeros add nothing to a sum
    bool inside = elem_less(coords(0), shape);
    if (inside) copy(tiled_copy, source, fragment);
    return fragment;
}

// The same with a load and a test for each half, because an MMA's fragment is scattered over the tile.
template <class Source, class Coords, class Extent>
__device__ auto load(Source source, Coords coords, Extent shape) {
    auto fragment = make_tensor<half_t>(source.shape());
    clear(fragment);
    auto inside = cute::lazy::transform(coords, [&](auto coord) { return elem_less(coord, shape); });
    copy_if(inside, source, fragment);
    return fragment;
}

// Call keep(row, column, value) for this thread's four elements of the product, unless they lie below its last row.
// As always in CuTe, B is N x K.
template <class BLayout, class Keep>
__device__ void multiply(const half* a, int m, int k, const half* b, BLayout b_layout, Keep keep) {
    // Four warps, one below the other, each with a 16 x 8 x 16 MMA: together they cover 64 x 8 x 16.
    auto mma = make_tiled_mma(SM80_16x8x16_F16F16F16F16_TN{}, Layout<Shape<_4, _1, _1>>{});
    using ATile = Shape<_64, _16>;
    using BTile = Shape<_8, _16>;
    using CTile = Shape<_64, _8>;
    auto n = get<0>(b_layout.shape());
    auto thread = mma.get_slice(threadIdx.x);  // what partitions a tensor for this thread

    auto a_share = [&](auto whole) {
        auto tiles = block_tiles(whole, ATile{}, blockIdx.x);
        return without_repeats(thread.partition_A(tiles));
    };
    auto b_share = [&](auto whole) {
        auto tiles = block_tiles(whole, BTile{}, blockIdx.y);
        return without_repeats(thread.partition_B(tiles));
    };

    // Each share has the axes (value, k_tile), with the values in the order in which the MMA wants them.
    // An identity tensor, cut up alike, gives each value's coordinates, so that `load` can stop at the edges.
    auto a_shape = make_shape(m, k);
    auto b_shape = b_layout.shape();
    auto my_a = a_share(make_tensor(make_gmem_ptr(reinterpret_cast<const half_t*>(a)), a_shape, make_stride(k, _1{})));
    auto my_b = b_share(make_tensor(make_gmem_ptr(reinterpret_cast<const half_t*>(b)), b_layout));
    auto a_coords = a_share(make_identity_tensor(a_shape));
    auto b_coords = b_share(make_identity_tensor(b_shape));
    int k_tiles = size<1>(my_a);

    auto sums = make_tensor<half_t>(_4{});  // a warp's 16 x 8 sums, spread over 32 lanes
    clear(sums);
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
        auto a_fragment = load(my_a(_, k_tile), a_coords(_, k_tile), a_shape);  // 8 halves, one load each
        auto b_fragment = load(my_b(_, k_tile), b_coords(_, k_tile), b_shape);  // 4 halves
        gemm(mma, a_fragment, b_fragment, sums);
    }

    // The same trick tells where in the M x N product the four sums belong.
    auto tile_coords = local_tile(make_identity_tensor(make_shape(m, n)), CTile{}, make_coord(blockIdx.x, blockIdx.y));
    auto c_coords = thread.partition_C(tile_coords);
#pragma unroll
    for (int i = 0; i < size(sums); ++i) {
        auto row = get<0>(c_coords(i));
        if (row < m) {
            auto column = get<1>(c_coords(i));
            keep(row, column, __ushort_as_half(sums(i).raw()));
        }
    }
}
