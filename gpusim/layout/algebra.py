"""CuTe's layout algebra. Each public function's docstring states the law that defines it.

A *leaf* is an innermost mode, as a pair (extent, stride). "a o b" is the composition of a and b.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, overload

from gpusim.layout.core import Layout, Swizzle, SwizzledLayout, make_layout
from gpusim.layout.tuples import LayoutError, ceil_div, compact_strides, flatten, is_static, known_equal

Tiler: TypeAlias = Any
"""A layout; an integer n, short for n:1; or a tuple of tilers, one for each mode."""


def _from_leaves(leaves: list[tuple[Any, Any]]) -> Layout:
    """The flat layout with these modes. With none it is 1:0, a single element."""
    if len(leaves) > 1:
        return Layout(*zip(*leaves))
    return Layout(*leaves[0]) if leaves else Layout(1, 0)


def _merged(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Join each mode to the one before, if it starts where that one ends: (2,4):(1,2) is 8:1."""
    merged: list[tuple[Any, Any]] = []
    for extent, stride in leaves:
        if merged:
            last_extent, last_stride = merged[-1]
            if is_static(last_extent) and is_static(last_stride) and known_equal(last_extent * last_stride, stride):
                merged[-1] = (last_extent * extent, last_stride)
                continue
        merged.append((extent, stride))
    return merged


def _without_ones(leaves: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """A mode of extent 1 has only the index 0, so it adds nothing to any offset."""
    return [(extent, stride) for extent, stride in leaves if not known_equal(extent, 1)]


def _static_leaves(layout: Layout, operation: str) -> list[tuple[int, int]]:
    """The leaves, for an operation that sorts or compares them, which cannot be done with run-time values."""
    if not all(map(is_static, flatten((layout.shape, layout.stride)))):
        raise LayoutError(f"{operation} needs a layout of compile-time constants, but got {layout}")
    return layout.leaves


def _by_mode(operation: Callable[[Layout, Tiler], Layout], layout: Layout, tiler: tuple[Tiler, ...]) -> Layout:
    """Apply `operation` to each mode and its own tiler. A mode whose tiler is None, or missing, stays as it is."""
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
    """R(c) = a(b(c)), with b's coordinates. So a tuple drops the modes of `a` that it does not reach."""
    if isinstance(a, Swizzle):
        return SwizzledLayout(a, _as_layout(b))
    if isinstance(a, SwizzledLayout):
        return SwizzledLayout(a.swizzle, composition(a.layout, b), a.offset)
    if isinstance(b, tuple):
        return make_layout(*list(_by_mode(composition, a, b))[: len(b)])
    b = _as_layout(b)
    if isinstance(b.shape, tuple):
        return make_layout(*(composition(a, mode) for mode in b))
    return _compose_leaf(a, b.shape, b.stride)


def _compose_leaf(a: Layout, count: Any, step: Any) -> Layout:
    """a o count:step, which takes `count` elements of `a`, `step` indices apart.

    Go through a's modes, fastest first. Each contributes the elements that the steps land on, and passes what is left
    of `count` and `step` to the next.
    """
    if known_equal(step, 0):
        return Layout(count, 0)
    # The last mode is kept even if its extent is 1, because indices past the end of `a` continue along it.
    *inner, last = a.leaves
    *inner, (_, last_stride) = _merged([*_without_ones(inner), last])
    uneven = LayoutError(f"{a} o {count}:{step} is no layout: the steps do not divide its shape evenly")
    leaves: list[tuple[Any, Any]] = []
    for extent, stride in inner:
        if not (is_static(extent) and is_static(step) and is_static(count)):
            raise LayoutError(f"to compose {a} as a whole its shape must be constant; tile it by mode, with a tuple")
        if (count - 1) * step < extent:  # all the remaining elements lie in this mode
            return _from_leaves([*leaves, (count, step * stride)])
        if extent % step and step % extent:
            raise uneven
        taken = ceil_div(extent, step)  # 1 if a step jumps over the whole mode
        if taken > 1:
            if count % taken:
                raise uneven
            leaves.append((taken, step * stride))
        count //= taken
        step = ceil_div(step, extent)
    return _from_leaves([*leaves, (count, step * last_stride)])


def swizzled_slice(whole: SwizzledLayout, fixed: Any, free: Layout) -> Layout | SwizzledLayout:
    """R(c) = swizzle(fixed + free(c)) - k, for some k: like any slice of a layout, it leaves out where it starts.

    As in CuTe, R is a plain layout unless the free modes reach two bits that the swizzle XORs together.
    """
    swizzle = whole.swizzle
    if not _has_separate_bits(whole):  # sums may carry, so nothing can be moved across the swizzle
        return SwizzledLayout(swizzle, free, whole.offset + fixed)
    low_field = ((1 << swizzle.bits) - 1) << swizzle.base
    fields = low_field | low_field << abs(swizzle.shift)
    start, reached = (whole.offset + fixed) & fields, free(free.size - 1)
    if reached & ~swizzle(reached) or free.size == whole.size:
        return SwizzledLayout(swizzle, free, start)
    # Each bit of an offset now moves the result by a fixed amount. So the swizzle is a layout with a mode for each bit.
    bits = [1 << position for position in range(fields.bit_length())]
    strides = [swizzle(start | bit) - swizzle(start & ~bit) if bit & fields else bit for bit in bits]
    return composition(_from_leaves([*((2, stride) for stride in strides), (1, 1 << len(bits))]), free)


def _has_separate_bits(swizzled: SwizzledLayout) -> bool:
    """Whether each leaf has a field of the offset's bits to itself."""
    numbers = flatten((swizzled.layout.shape, swizzled.layout.stride))
    if not is_static(swizzled.offset) or not all(is_static(n) and n >= 0 and n.bit_count() <= 1 for n in numbers):
        return False
    parts = [swizzled.offset, *((extent - 1) * stride for extent, stride in swizzled.layout.leaves)]
    return bool(sum(part.bit_count() for part in parts) == sum(parts).bit_count())


def complement(layout: Layout, size: Any = None) -> Layout:
    """The layout R, with increasing strides, that fills the gaps: (layout, R) reaches each offset below `size` once."""
    leaves = []
    covered = 1  # the modes so far, with their gaps filled, reach every offset below this
    for stride, extent in sorted((stride, extent) for extent, stride in _static_leaves(layout, "complement")):
        if stride == 0 or extent == 1:
            continue
        if stride < covered:
            raise LayoutError(f"{layout} has no complement: its modes overlap or run backwards")
        leaves.append((stride // covered, covered))  # repeat what is covered, up to this mode's first step
        covered = stride * extent
    wanted = layout.cosize if size is None else size
    leaves.append((ceil_div(wanted, covered), covered))
    return _from_leaves(_merged(_without_ones(leaves)))


def _by_stride(layout: Layout, operation: str) -> list[tuple[int, int, int]]:
    """(stride, extent, index stride) of each leaf that changes the offset, smallest stride first.

    One step along a leaf adds its stride to the offset, and its index stride to the index. An inverse swaps the two.
    """
    index_strides = flatten(compact_strides(layout.shape))
    modes = zip(_static_leaves(layout, operation), index_strides)
    return sorted((stride, extent, index_stride) for (extent, stride), index_stride in modes if stride and extent > 1)


def right_inverse(layout: Layout) -> Layout:
    """The largest R with layout(R(i)) = i."""
    leaves = []
    covered = 1  # the modes so far reach every offset below this
    for stride, extent, index_stride in _by_stride(layout, "right_inverse"):
        if stride == covered:  # any other mode would leave a gap, or repeat an offset
            leaves.append((extent, index_stride))
            covered *= extent
    return _from_leaves(_merged(leaves))


def left_inverse(layout: Layout) -> Layout:
    """An R with R(layout(i)) = i, for a layout that repeats no offset."""
    leaves = []
    # R reads an offset as digits, one for each mode. A digit's range ends at the next mode's stride, so each leaf of R
    # is made one turn late. The first is for the gap below the smallest stride, and adds nothing to the index.
    last_stride, last_extent, last_index_stride = 1, 1, 0
    for stride, extent, index_stride in _by_stride(layout, "left_inverse"):
        if stride % last_stride or stride < last_stride * last_extent:
            raise LayoutError(f"{layout} has no left inverse that is a layout: its modes overlap or interleave")
        leaves.append((stride // last_stride, last_index_stride))
        last_stride, last_extent, last_index_stride = stride, extent, index_stride
    return coalesce(_from_leaves([*leaves, (last_extent, last_index_stride)]))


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
    free_places = complement(layout, layout.size * pattern.cosize)  # the offsets at which a copy can start
    return make_layout(layout, composition(free_places, pattern))


def _zipped(operation: Callable[[Layout, Tiler], Layout], layout: Layout, tiler: Tiler) -> Layout:
    """`operation` splits each mode in two. Regroup ((a0, a1), (b0, b1), c) as ((a0, b0), (a1, b1, c))."""
    if not isinstance(tiler, tuple):
        return operation(layout, tiler)
    modes = list(_by_mode(lambda mode, tile: _zipped(operation, mode, tile), layout, tiler))
    split, untouched = modes[: len(tiler)], modes[len(tiler) :]
    firsts = make_layout(*(mode[0] for mode in split))
    seconds = make_layout(*(mode[1] for mode in split), *untouched)
    return make_layout(firsts, seconds)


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


def _padded(layout: Layout, rank: int) -> Layout:
    """With modes of extent 1 added, up to `rank`."""
    return make_layout(*layout, *[Layout(1, 0)] * (rank - layout.rank))


def _repeats(block: Layout, pattern: Layout) -> list[tuple[Layout, Layout]]:
    """For each axis, a pair: the mode that runs within a block, and the mode that runs from block to block."""
    rank = max(block.rank, pattern.rank)
    within, between = logical_product(_padded(block, rank), _padded(pattern, rank))
    return list(zip(within, between))


def blocked_product(block: Layout, pattern: Layout) -> Layout:
    """Copies of `block` in `pattern`, side by side: along each axis, one copy ends before the next begins."""
    return make_layout(*(make_layout(inner, outer) for inner, outer in _repeats(block, pattern)))


def raked_product(block: Layout, pattern: Layout) -> Layout:
    """Copies of `block` in `pattern`, interleaved: along each axis, neighbours belong to different copies."""
    return make_layout(*(make_layout(outer, inner) for inner, outer in _repeats(block, pattern)))
