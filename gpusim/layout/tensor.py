"""A tensor is storage seen through a layout. The same code serves NumPy arrays on the host and arrays in a kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusim.layout.algebra import Tiler, zipped_divide
from gpusim.layout.core import Basis, Layout, Swizzle, SwizzledLayout, make_layout
from gpusim.layout.tuples import IntTuple, LayoutError, flatten, is_static, known_equal, nest_like


class HostStorage:
    """A NumPy array's memory. A kernel's arrays have these same methods, and emit instructions in them.

    Offsets may be arrays of lanes. A fragment then holds one value for each lane in each of its elements.
    """

    def __init__(self, flat: Any, dtype: Any) -> None:
        self.flat, self.dtype, self.itemsize = flat, dtype, np.dtype(dtype).itemsize

    def load_run(self, offset: Any, count: int, when: Any) -> Sequence[Any]:
        """`count` neighbours from `offset` on. Lanes in which `when` is false get zeros."""
        # Those lanes read element 0 instead, so that their own offset may lie outside.
        offsets = [_where(when, offset + n, 0) for n in range(count)]
        if any(np.any((at < 0) | (at >= len(self.flat))) for at in offsets):
            raise LayoutError(
                f"the tensor reaches outside its {len(self.flat):,} elements; use `copy_if` at a ragged edge"
            )
        return [_where(when, self.flat[at], self.dtype.type(0)) for at in offsets]

    def store_run(self, offset: Any, values: Sequence[Any], when: Any) -> None:
        """Write neighbours from `offset` on, in the lanes in which `when` is true."""
        for n, value in enumerate(values):
            if isinstance(self.flat, list):  # a fragment: every lane has its own copy of the element
                self.flat[offset + n] = np.where(when, value, self.flat[offset + n]).astype(self.dtype)[()]
            else:
                at, value, active = np.broadcast_arrays(offset + n, value, when)
                self.flat[at[active]] = value[active]

    def fragment(self, size: int, dtype: Any) -> HostStorage:
        """New storage that stands for registers. It is a list, so that an element can become an array of lanes."""
        return HostStorage([np.dtype(dtype).type(0)] * size, np.dtype(dtype))

    def recast(self, dtype: Any) -> HostStorage:
        """The same bytes as another type, less any at the end that do not fill an element."""
        flat, itemsize = np.asarray(self.flat), np.dtype(dtype).itemsize
        usable_bytes = flat.nbytes // itemsize * itemsize
        return HostStorage(flat.view(np.uint8)[:usable_bytes].view(dtype), np.dtype(dtype))


def _where(when: Any, value: Any, otherwise: Any) -> Any:
    """`np.where`, except that scalars stay scalars."""
    return value if when is True else np.where(when, value, otherwise)[()]


@dataclass(frozen=True, repr=False)
class Tensor:
    """Storage seen through a layout: the element at a coordinate is data[swizzle(offset + layout(coordinate))].

    Index it like a layout. Leave modes free with `:` to get a smaller tensor, which shares the storage.
    """

    data: Any
    """None for an identity tensor, whose elements are coordinates."""
    layout: Layout
    offset: Any = 0
    swizzle: Swizzle | None = None

    @property
    def shape(self) -> IntTuple:
        return self.layout.shape

    @property
    def size(self) -> Any:
        return self.layout.size

    def _place(self, offset: Any) -> Any:
        """From an offset that the layout gave to an index into `data`."""
        return self.swizzle(self.offset + offset) if self.swizzle else self.offset + offset

    def __getitem__(self, coordinate: IntTuple) -> Any:
        offset, free = self.layout.slice(coordinate)
        if free is not None:
            return replace(self, layout=free, offset=self.offset + offset)
        if self.data is None:  # In an identity tensor the offset is a `Basis`, whose steps are the coordinate.
            return self._place(offset).steps
        return self.data.load_run(self._place(offset), 1, True)[0]

    def __setitem__(self, coordinate: IntTuple, value: Any) -> None:
        """Several elements take a sequence of values, or one value for all."""
        offset, free = self.layout.slice(coordinate)
        if free is None:
            self.data.store_run(self._place(offset), [value], True)
            return
        part = self[coordinate]
        values = tuple(value) if isinstance(value, tuple | list | Tensor) else (value,) * len(part)
        if len(values) != len(part):
            raise LayoutError(f"cannot put {len(values)} values into {len(part)} elements")
        for index, item in enumerate(values):
            part[index] = item

    def __len__(self) -> int:
        if not is_static(self.size):
            raise LayoutError(f"the size of {self} is known only at run time; use `.size`")
        return int(self.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Tensor({self.offset} + {SwizzledLayout(self.swizzle, self.layout) if self.swizzle else self.layout})"


def make_tensor(array: Any, layout: Layout | SwizzledLayout | None = None) -> Tensor:
    """The memory from `array`'s first element on, through `layout`: by default, the array's own shape and strides."""
    if layout is None:
        layout = Layout(tuple(array.shape), tuple(stride // array.itemsize for stride in array.strides))
    if isinstance(array, np.ndarray):
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            raise LayoutError("a tensor needs contiguous memory; pass `np.ascontiguousarray(array)`")
        array = HostStorage(array.ravel("K"), array.dtype)
    if isinstance(layout, SwizzledLayout):
        return Tensor(array, layout.layout, layout.offset, layout.swizzle)
    return Tensor(array, layout)


def make_identity_tensor(shape: IntTuple) -> Tensor:
    """Each element is its own coordinate. Partitioned like another tensor, it tells where that one's elements lie."""
    rank = len(flatten(shape))
    unit_vectors = [Basis(tuple(int(axis == other) for other in range(rank))) for axis in range(rank)]
    origin = Basis((0,) * rank)
    return Tensor(None, Layout(shape, nest_like(shape, unit_vectors)), origin)


def _fragment_layout(layout: Layout) -> Layout:
    """Compact. Mode 0, which an atom moves at once, is fastest; the others follow in the order of their strides."""
    if layout.rank == 1:
        return Layout(layout.shape)
    leaves, in_first_mode = layout.leaves, len(layout[0].leaves)

    def order(leaf: int) -> tuple[bool, int]:
        stride = leaves[leaf][1]
        return (False, stride) if is_static(stride) else (True, leaf)  # a run-time stride is taken to be large

    strides, covered = [0] * len(leaves), 1
    for leaf in (*range(in_first_mode), *sorted(range(in_first_mode, len(leaves)), key=order)):
        extent, stride = leaves[leaf]
        is_broadcast = leaf < in_first_mode and known_equal(stride, 0)
        if extent != 1 and not is_broadcast:
            strides[leaf] = covered
            covered *= extent
    return Layout(layout.shape, nest_like(layout.shape, strides))


def make_fragment_like(tensor: Tensor, dtype: Any = None) -> Tensor:
    """A compact tensor of the same shape, in registers, filled with zeros."""
    if not is_static(tensor.size):
        raise LayoutError(f"the size of {tensor} is known only at run time, but registers are counted at compile time")
    layout = _fragment_layout(tensor.layout)
    registers = tensor.data.fragment(layout.cosize, tensor.data.dtype if dtype is None else dtype)
    fragment = Tensor(registers, layout)
    fragment[:] = 0
    return fragment


def local_tile(tensor: Tensor, tiler: Tiler, coordinate: IntTuple) -> Tensor:
    """Cut into tiles, and pick one. A `None` in the coordinate keeps all tiles along that mode, as a further mode."""
    tile, rest = zipped_divide(tensor.layout, tiler)  # `tile` runs within a tile, and `rest` from tile to tile
    if isinstance(coordinate, tuple):
        coordinate += (None,) * (rest.rank - len(coordinate))  # modes that it leaves out are kept whole
    offset, free = rest.slice(coordinate)
    return replace(tensor, layout=make_layout(*tile, *(free or ())), offset=tensor.offset + offset)


def local_partition(tensor: Tensor, threads: Layout, thread: Any) -> Tensor:
    """One thread's share: repeat a grid of threads over the tensor, and take this thread's element of every repeat.

    `threads` is a layout from a position in the grid to the thread at that position.
    """
    tile, rest = zipped_divide(tensor.layout, tuple(mode.size for mode in threads))
    # Run `threads` backwards: from the thread to its index in each leaf, and from those to its index in each mode.
    leaf_indices = [thread // stride % extent if stride else 0 for extent, stride in threads.leaves]
    mode_coordinates = nest_like(make_layout(*threads).shape, leaf_indices)
    position = tuple(Layout(mode.shape)(at) for mode, at in zip(threads, mode_coordinates))
    return replace(tensor, layout=rest, offset=tensor.offset + tile(position))


def recast(tensor: Tensor, dtype: Any) -> Tensor:
    """The same bytes as elements of another size. The mode with stride 1 shrinks or grows."""
    data = tensor.data.recast(dtype)
    old_bytes, new_bytes = tensor.data.itemsize, data.itemsize

    def converted(elements: Any) -> Any:
        return elements * old_bytes // new_bytes

    leaves = tensor.layout.leaves
    moving = [(n, extent, stride) for n, (extent, stride) in enumerate(leaves) if not known_equal(extent, 1)]
    contiguous = next((n for n, _, stride in moving if known_equal(stride, 1)), None)
    # The contiguous leaf's extent, every other leaf's stride and the offset all count old elements. Each must come to
    # a whole number of new ones; run-time values have to be taken on trust.
    counts = [extent if n == contiguous else stride for n, extent, stride in moving]
    uneven = any(is_static(count) and count * old_bytes % new_bytes for count in (*counts, tensor.offset))
    if old_bytes != new_bytes and (contiguous is None or tensor.swizzle or uneven):
        raise LayoutError(
            f"{tensor} cannot be regrouped into elements of {new_bytes} bytes: they must be whole runs of neighbours"
        )
    leaves = [
        (converted(extent), 1) if n == contiguous else (extent, converted(stride))
        for n, (extent, stride) in enumerate(leaves)
    ]
    extents, strides = zip(*leaves)
    layout = Layout(nest_like(tensor.shape, extents), nest_like(tensor.shape, strides))
    return replace(tensor, data=data, layout=layout, offset=converted(tensor.offset))


def elem_less(coordinate: IntTuple, shape: IntTuple) -> Any:
    """Whether a coordinate lies inside a shape."""
    inside: Any = True
    for at, extent in zip(flatten(coordinate), flatten(shape)):
        inside = at < extent if inside is True else inside & (at < extent)
    return inside


def _require_neighbours(tensor: Tensor, run: int) -> None:
    """One instruction can move a run only if its elements lie one after another in memory."""
    distances = [tensor.layout(n) - tensor.layout(0) for n in range(1, run)]
    if not all(known_equal(distance, n) for n, distance in enumerate(distances, 1)):
        raise LayoutError(f"a copy atom of {run} values needs them to be neighbours in memory, but got {tensor}")


def copy_runs(source: Tensor, target: Tensor, run: int, conditions: Sequence[Any]) -> None:
    """Copy `run` neighbours at a time. A run whose condition is false is not read, and is left alone."""
    if len(source) != len(target):
        raise LayoutError(f"cannot copy {len(source)} elements into {len(target)}")
    for first, when in zip(range(0, len(source), run), conditions):
        if first == 0:  # the other runs are taken to lie as the first does
            _require_neighbours(source, run)
            _require_neighbours(target, run)
        values = source.data.load_run(source._place(source.layout(first)), run, when)
        target.data.store_run(target._place(target.layout(first)), values, when)
