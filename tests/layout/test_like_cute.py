"""The expected layouts are what CUTLASS 4.2's headers print."""

import itertools

import numpy as np
import pytest

from gpusim.layout import Layout, Swizzle, composition, make_fragment_like, make_tensor, parse_layout

TILE = parse_layout("Sw<3,3,3> o (8,64):(64,1)")


def test_a_tuple_drops_the_modes_that_it_does_not_reach():
    assert composition(Layout((8, 6, 4)), (4, 3)) == Layout((4, 3), (1, 8))


@pytest.mark.parametrize(
    ("layout", "stride"),
    [
        ("(4,8):(8,1)", (1, 4)),
        ("(2,3,4):(12,4,1)", (1, 8, 2)),
        ("(2,1,4):(12,4,1)", (1, 0, 2)),
        ("(2,3,4):(1,2,0)", (1, 8, 2)),
        ("((2,2),3,(4,2)):((0,1),16,(2,64))", ((0, 1), 8, (2, 24))),
    ],
)
def test_a_fragment_keeps_the_order_of_the_strides_after_mode_0(layout, stride):
    assert make_fragment_like(make_tensor(np.zeros(128), parse_layout(layout))).layout.stride == stride


def test_slices_of_a_swizzled_layout():
    assert str(TILE(3, None)) == "((8,4,2)):((1,-8,32))"
    assert str(TILE(None, 9)) == "((2,4)):((56,144))"
    assert TILE(None, None) == TILE


@pytest.mark.parametrize("swizzle", [Swizzle(3, 3, 3), Swizzle(2, 1, -3), Swizzle(1, 0, 4)], ids=str)
@pytest.mark.parametrize("layout", ["(8,16,4):(64,1,16)", "(4,8,2):(1,8,4)", "(3,8,2):(72,1,9)"])
def test_a_swizzled_slice_differs_from_the_whole_by_a_constant(swizzle, layout):
    whole = composition(swizzle, parse_layout(layout))
    for coordinate in itertools.product((None, 1), (None, 5), (None, 1)):
        if None in coordinate:
            axes = [range(extent) if at is None else [at] for at, extent in zip(coordinate, whole.shape)]
            offsets = [whole(i, j, k) for k, j, i in itertools.product(*axes[::-1])]
            part = whole(coordinate)
            assert len({offset - part(n) for n, offset in enumerate(offsets)}) == 1
