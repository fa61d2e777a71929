import numpy as np
import pytest

from gpusim import cuda
from gpusim.layout import (
    CopyAtom,
    Layout,
    LayoutError,
    TiledMma,
    copy,
    copy_if,
    elem_less,
    local_partition,
    local_tile,
    make_fragment_like,
    make_identity_tensor,
    make_tensor,
    make_tiled_copy,
    mma_atom,
    recast,
)

A = np.arange(8 * 12, dtype=np.int16).reshape(8, 12)
G, T = np.arange(32)[:, None] // 4, np.arange(32)[:, None] % 4


def test_m16n8k16_ownership_is_the_ptx_manuals():
    atom, i = mma_atom(), np.arange(8)
    assert np.array_equal(atom.elements("a"), G + 8 * (i // 2 % 2) + 16 * (2 * T + i % 2 + 8 * (i // 4)))
    i = i[:4]
    assert np.array_equal(atom.elements("b"), G + 8 * (2 * T + i % 2 + 8 * (i // 2)))
    assert np.array_equal(atom.elements("c"), G + 8 * (i // 2) + 16 * (2 * T + i % 2))


def test_tiles_and_partitions_are_slices():
    assert list(local_tile(make_tensor(A), (4, 3), (1, 2))) == A[4:8, 6:9].ravel("F").tolist()
    assert local_tile(make_tensor(A), (4, 3), (1, None))[2, 1, 3] == A[6, 10]
    assert list(local_partition(make_tensor(A), Layout.row_major((2, 4)), 6)) == A[1::2, 2::4].ravel("F").tolist()


def test_a_tiled_copy_deals_out_every_element_once_on_arrays_of_lanes():
    tiled, target = make_tiled_copy(CopyAtom(np.int16, 32), Layout.row_major((4, 3))), np.zeros_like(A)
    threads = np.arange(12)
    assert tiled.partition(make_tensor(A), 4)[1, 1, 1] == A[5, 9]
    copy(tiled.partition(make_tensor(A), threads), tiled.partition(make_tensor(target), threads), tiled.atom)
    assert np.array_equal(target, A)


def test_an_identity_tensor_guards_a_ragged_tile():
    tile, places = (local_tile(whole, (5, 5), (1, 2)) for whole in (make_tensor(A), make_identity_tensor(A.shape)))
    fragment = make_fragment_like(tile)
    copy_if([elem_less(place, A.shape) for place in places], tile, fragment)
    assert list(fragment) == np.pad(A[5:, 10:], ((0, 2), (0, 3))).ravel("F").tolist()
    with pytest.raises(LayoutError, match="copy_if"):
        copy(tile, fragment)


def test_a_wide_atom_needs_neighbours():
    with pytest.raises(LayoutError, match="neighbours"):
        copy(make_tensor(A)[:, 0], make_fragment_like(make_tensor(A)[:, 0]), CopyAtom(np.int16, 64))


def test_recast_regroups_the_contiguous_mode():
    assert list(recast(make_tensor(A), np.int32)) == A.view(np.int32).ravel("F").tolist()
    assert list(recast(make_tensor(A), np.uint8)) == A.view(np.uint8).ravel("F").tolist()


def test_a_tiled_mma_interleaves_its_repeats_between_warps():
    mine = TiledMma(mma_atom(), (2, 2, 1)).partition_c(make_identity_tensor((64, 32)), 32 * 3 + 5)
    assert mine.shape == ((2, 2), 2, 2)
    assert [mine[0, 0, 0], mine[3, 0, 0], mine[0, 1, 1]] == [(17, 10), (25, 11), (49, 26)]


def test_the_same_layouts_work_in_a_kernel_with_run_time_sizes():
    @cuda.jit
    def transpose(a, out):
        m, n = a.shape
        source, target = make_tensor(a, Layout.row_major((m, n))), make_tensor(out, Layout((m, n)))
        for i in range(cuda.threadIdx.x, source.size, 32):
            target[i] = source[i]

    transpose[1, 32](A, out := np.zeros((12, 8), np.int16))
    assert np.array_equal(out, A.T)
