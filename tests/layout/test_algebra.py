"""The algebra against its laws, and against the `tensor-layouts` package."""

import random

import numpy as np
import pytest

from gpusim import layout as ours
from gpusim.layout import Layout, LayoutError, Swizzle, parse_layout

SEEDS = range(60)


def injective(r, most=4):
    """Power-of-two extents in a random order, with gaps, randomly nested."""
    extents = [2 ** r.randint(1, 2) for _ in range(r.randint(1, most))]
    strides, reached = [0] * len(extents), 1
    for mode in r.sample(range(len(extents)), len(extents)):
        strides[mode] = reached = reached * r.choice([1, 1, 2])
        reached *= extents[mode]
    if len(extents) > 2 and r.random() < 0.5:
        return Layout((tuple(extents[:2]), *extents[2:]), (tuple(strides[:2]), *strides[2:]))
    return Layout(tuple(extents), tuple(strides))


def pair(seed):
    r = random.Random(seed)
    while (a := injective(r)).size < (b := injective(r, 2)).cosize:
        pass
    return a, b


def offsets(layout):
    return [layout(i) for i in range(layout.size)]


@pytest.mark.parametrize("seed", SEEDS)
def test_laws(seed):
    a, b = pair(seed)
    assert offsets(ours.coalesce(a)) == offsets(a)
    assert offsets(ours.composition(a, b)) == [a(b(i)) for i in range(b.size)]
    assert sorted(offsets(ours.make_layout(b, ours.complement(b, 256)))) == list(range(256))
    assert [a(at) for at in offsets(ours.right_inverse(a))] == list(range(ours.right_inverse(a).size))
    assert [ours.left_inverse(a)(at) for at in offsets(a)] == list(range(a.size))
    divided = ours.logical_divide(a, b)
    assert offsets(divided[0]) == offsets(ours.composition(a, b))
    assert sorted(offsets(divided)) == sorted(offsets(a))
    for product in (ours.logical_product, ours.blocked_product, ours.raked_product):
        assert len(set(offsets(product(a, b)))) == a.size * b.size
    assert parse_layout(str(a)) == a
    assert a(np.arange(a.size)).tolist() == offsets(a)


@pytest.mark.parametrize("seed", SEEDS)
def test_against_the_oracle(seed):
    oracle = pytest.importorskip("tensor_layouts")
    a, b = pair(seed)
    x, y = (oracle.Layout(layout.shape, layout.stride) for layout in (a, b))
    for mine, theirs in (
        (ours.coalesce(a), oracle.coalesce(x)),
        (ours.composition(a, b), oracle.compose(x, y)),
        (ours.complement(a, 4096), oracle.complement(x, 4096)),
        (ours.right_inverse(a), oracle.right_inverse(x)),
        (ours.logical_divide(a, b), oracle.logical_divide(x, y)),
        (ours.logical_product(a, b), oracle.logical_product(x, y)),
    ):
        assert offsets(mine) == [theirs(i) for i in range(oracle.size(theirs))]


@pytest.mark.parametrize(
    ("operation", "a", "b", "expected"),
    [
        (ours.composition, "(6,2):(8,2)", "(4,3):(3,1)", "((2,2),3):((24,2),8)"),
        (lambda a, b: ours.complement(a, b.size), "(2,2):(1,6)", "24", "(3,2):(2,12)"),
        (ours.logical_divide, "(4,2,3):(2,1,8)", "4:2", "((2,2),(2,3)):((4,1),(2,8))"),
        (ours.logical_product, "(2,2):(4,1)", "6:1", "((2,2),(2,3)):((4,1),(2,8))"),
        (lambda a, b: ours.zipped_divide(a, b.shape), "(8,6):(6,1)", "(4,2)", "((4,2),(2,3)):((6,1),(24,2))"),
        (lambda a, b: ours.tiled_divide(a, b.shape), "(8,6):(6,1)", "(4,2)", "((4,2),2,3):((6,1),24,2)"),
        (lambda a, b: ours.zipped_product(a, b.shape), "(2,2):(1,2)", "(3,4)", "((2,2),(3,(2,2))):((1,2),(2,(1,4)))"),
    ],
)
def test_cutes_own_results(operation, a, b, expected):
    assert str(operation(parse_layout(a), parse_layout(b))) == expected


def test_a_composition_that_is_no_layout_is_refused():
    with pytest.raises(LayoutError, match="do not divide"):
        ours.composition(Layout((4, 6), (10, 1)), Layout(6, 1))


@pytest.mark.parametrize("swizzle", [Swizzle(3, 3, 3), Swizzle(2, 0, 4), Swizzle(2, 1, -3)])
def test_a_swizzle_is_its_own_inverse(swizzle):
    x = np.arange(1024)
    assert (swizzle(x) != x).any()
    assert np.array_equal(swizzle(swizzle(x)), x)


def test_cutes_printed_forms_are_read():
    assert (
        str(parse_layout("Sw<3,3,3> o _0 o (_8,_64):(_64,_1)"))
        == str(parse_layout("Swizzle<3,3,3>"))
        == "Sw<3,3,3> o (8,64):(64,1)"
    )


@pytest.mark.parametrize(
    ("text", "at"),
    [
        ("(4,8):(8,1", 10),
        ("(4,8):(8)", 8),
        ("(4,x)", 3),
        ("(4,0)", 3),
        ("(4,8):(8,1,2)", 10),
        ("4:1 x", 4),
        ("", 0),
        ("(" * 99, 17),
    ],
)
def test_errors_point_at_the_character(text, at):
    with pytest.raises(LayoutError) as caught:
        parse_layout(text)
    assert str(caught.value).split("\n")[1:3] == [f"  {text}", "  " + " " * at + "^"]


def test_mutated_layouts_are_read_or_refused():
    r, outcomes = random.Random(0), set()
    for _ in range(3000):
        text = list(r.choice(["Sw<2,3,3> o ((4,8),2):((32,1),16)", "(4,8):(8,1)"]))
        text[r.randrange(len(text))] = r.choice([*"(),:<>o-_09 ²", "", "9" * 30])
        try:
            outcomes.add(parse_layout(str(layout := parse_layout("".join(text)))) == layout)
        except LayoutError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
