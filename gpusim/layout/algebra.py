"""CuTe's layout algebra. Each docstring states the law that defines the operation."""

from collections.abc import Callable
from typing import Any, TypeAlias, overload

from gpusim.layout.core import Layout, Swizzle, SwizzledLayout, make_layout
from gpusim.layout.tuples import LayoutError, ceil_div, compact_strides, flatten, is_static, known_equal

Tiler: TypeAlias = Any
"""A layout; an integer n, short for n:1; or a tuple of tilers, one for each mode."""


def _from_leaves(leaves: list[tuple[Any, Any]]) -> Layout:
    if len(leaves) > 1:
        return Layout(*zip(*leaves))
    return Layout(*leaves[0]) if leaves else Layout(1, 0)


def _merged(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Join each mode to the one before, if it just continues it."""
    merged: list[tuple[Any, Any]] = []
    for extent, stride in leaves:
        if merged and all(map(is_static, merged[-1])) and known_equal(merged[-1][0] * merged[-1][1], stride):
            merged[-1] = (merged[-1][0] * extent, merged[-1][1])
        else:
            merged.append((extent, stride))
    return merged


def _without_ones(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [leaf for leaf in leaves if not known_equal(leaf[0], 1)]


def _static_leaves(layout: Layout, operation: str) -> list[tuple[int, int]]:
    if not all(map(is_static, flatten((layout.shape, layout.stride)))):
        raise LayoutError(f"{operation} needs a layout of compile-time constants, but got {layout}")
    return layout.leaves


def _by_mode(operation: Callable[[Layout, Tiler], Layout], layout: Layout, tiler: tuple[Tiler, ...]) -> Layout:
    modes = list(layout)
    if len(tiler) > len(modes):
        raise LayoutError(f"the tiler has {len(tiler)} modes, but {layout} has only {len(modes)}")
    done = [mode if tile is None else operation(mode, tile) for mode, tile in zip(modes, tiler)]
    return make_layout(*done, *modes[len(tiler) :])


def _as_layout(tiler: Tiler) -> Layout:
    return tiler if isinstance(tiler, Layout) else Layout(tiler)


def coalesce(layout: Layout) -> Layout:
    """The simplest layout R with R(i) = layout(i) for every index i."""
    return _from_leaves(_merged(_without_ones(layout.leaves)))


@overload
def composition(a: Layout, b: Tiler) -> Layout: ...
@overload
def composition(a: Swizzle | SwizzledLayout, b: Tiler) -> SwizzledLayout: ...
def composition(a: Layout | Swizzle | SwizzledLayout, b: Tiler) -> Layout | SwizzledLayout:
    """R(c) = a(b(c)), with b's coordinates."""
    if isinstance(a, Swizzle):
        return SwizzledLayout(a, _as_layout(b))
    if isinstance(a, SwizzledLayout):
        return SwizzledLayout(a.swizzle, composition(a.layout, b))
    if isinstance(b, tuple):
        return _by_mode(composition, a, b)
    b = _as_layout(b)
    if isinstance(b.shape, tuple):
        return make_layout(*(composition(a, mode) for mode in b))
    return _compose_leaf(a, b.shape, b.stride)


def _compose_leaf(a: Layout, count: Any, step: Any) -> Layout:
    """Take `count` elements of `a`, `step` apart: skip through its modes, then keep what is needed of them."""
    if known_equal(step, 0):
        return Layout(count, 0)
    *inner, last = a.leaves
    *inner, (_, last_stride) = _merged([*_without_ones(inner), last])  # the last mode runs on past its extent
    problem = LayoutError(f"{a} o {count}:{step} is no layout: the steps do not divide its shape evenly")
    leaves: list[tuple[Any, Any]] = []
    for extent, stride in inner:
        if not (is_static(extent) and is_static(step) and is_static(count)):
            raise LayoutError(f"to compose {a} as a whole its shape must be constant; tile it by mode, with a tuple")
        if (count - 1) * step < extent:
            return _from_leaves([*leaves, (count, step * stride)])
        if extent % step and step % extent:
            raise problem
        if (taken := ceil_div(extent, step)) > 1:
            if count % taken:
                raise problem
            leaves.append((taken, step * stride))
        count, step = count // taken, ceil_div(step, extent)
    return _from_leaves([*leaves, (count, step * last_stride)])


def complement(layout: Layout, size: Any = None) -> Layout:
    """The rising layout R that fills the gaps: (layout, R) reaches every offset below `size` once."""
    leaves, reached = [], 1
    for stride, extent in sorted((stride, extent) for extent, stride in _static_leaves(layout, "complement")):
        if stride == 0 or extent == 1:
            continue
        if stride < reached:
            raise LayoutError(f"{layout} has no complement: its modes overlap or run backwards")
        leaves.append((stride // reached, reached))
        reached = stride * extent
    leaves.append((ceil_div(layout.cosize if size is None else size, reached), reached))
    return _from_leaves(_merged(_without_ones(leaves)))


def _by_stride(layout: Layout, operation: str) -> list[tuple[int, int, int]]:
    """(stride, extent, step of the index) for each mode that moves, by rising stride."""
    steps = flatten(compact_strides(layout.shape))
    modes = zip(_static_leaves(layout, operation), steps)
    return sorted((stride, extent, step) for (extent, stride), step in modes if stride and extent > 1)


def right_inverse(layout: Layout) -> Layout:
    """The largest R with layout(R(i)) = i."""
    leaves, reached = [], 1
    for stride, extent, step in _by_stride(layout, "right_inverse"):
        if stride == reached:
            leaves.append((extent, step))
            reached *= extent
    return _from_leaves(_merged(leaves))


def left_inverse(layout: Layout) -> Layout:
    """An R with R(layout(i)) = i, for a layout that repeats no offset."""
    leaves, below, extent_below, step_below = [], 1, 1, 0
    for stride, extent, step in _by_stride(layout, "left_inverse"):
        if stride % below or stride < below * extent_below:
            raise LayoutError(f"{layout} has no left inverse that is a layout: its modes overlap or interleave")
        leaves.append((stride // below, step_below))
        below, extent_below, step_below = stride, extent, step
    return coalesce(_from_leaves([*leaves, (extent_below, step_below)]))


def logical_divide(layout: Layout, tiler: Tiler) -> Layout:
    """layout o (tile, the tile's complement): mode 0 runs through a tile, and mode 1 from tile to tile."""
    if isinstance(tiler, tuple):
        return _by_mode(logical_divide, layout, tiler)
    tile = _as_layout(tiler)
    return composition(layout, make_layout(tile, complement(tile, layout.size)))


def logical_product(layout: Layout, tiler: Tiler) -> Layout:
    """Mode 0 is `layout`, and mode 1 repeats it in the pattern of `tiler`."""
    if isinstance(tiler, tuple):
        return _by_mode(logical_product, layout, tiler)
    pattern = _as_layout(tiler)
    return make_layout(layout, composition(complement(layout, layout.size * pattern.cosize), pattern))


def _zipped(operation: Callable[[Layout, Tiler], Layout], layout: Layout, tiler: Tiler) -> Layout:
    if not isinstance(tiler, tuple):
        return operation(layout, tiler)
    modes = list(_by_mode(lambda mode, tile: _zipped(operation, mode, tile), layout, tiler))
    split, untouched = modes[: len(tiler)], modes[len(tiler) :]
    return make_layout(make_layout(*(m[0] for m in split)), make_layout(*(m[1] for m in split), *untouched))


def zipped_divide(layout: Layout, tiler: Tiler) -> Layout:
    """`logical_divide`, regrouped as ((tile modes), (rest modes))."""
    return _zipped(logical_divide, layout, tiler)


def zipped_product(layout: Layout, tiler: Tiler) -> Layout:
    """`logical_product`, regrouped as ((layout's modes), (repeats))."""
    return _zipped(logical_product, layout, tiler)


def tiled_divide(layout: Layout, tiler: Tiler) -> Layout:
    """`logical_divide`, regrouped as ((tile modes), rest, rest, ...)."""
    tile, rest = zipped_divide(layout, tiler)
    return make_layout(tile, *rest)


def _repeats(block: Layout, pattern: Layout) -> list[tuple[Layout, Layout]]:
    rank = max(block.rank, pattern.rank)
    block, pattern = (make_layout(*x, *[Layout(1, 0)] * (rank - x.rank)) for x in (block, pattern))
    return list(zip(*logical_product(block, pattern)))


def blocked_product(block: Layout, pattern: Layout) -> Layout:
    """Copies of `block`, side by side."""
    return make_layout(*(make_layout(inner, outer) for inner, outer in _repeats(block, pattern)))


def raked_product(block: Layout, pattern: Layout) -> Layout:
    """Copies of `block`, interleaved."""
    return make_layout(*(make_layout(outer, inner) for inner, outer in _repeats(block, pattern)))
