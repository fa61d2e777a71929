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
        places = [offset + n if when is True else np.where(when, offset + n, 0)[()] for n in range(count)]
        if any(np.any((at < 0) | (at >= len(self.flat))) for at in places):
            raise LayoutError(
                f"the tensor reaches outside its {len(self.flat):,} elements; use `copy_if` at a ragged edge"
            )
        return [
            self.flat[at] if when is True else np.where(when, self.flat[at], self.dtype.type(0))[()] for at in places
        ]

    def store_run(self, offset: Any, values: Sequence[Any], when: Any) -> None:
        for n, value in enumerate(values):
            if isinstance(self.flat, list):
                self.flat[offset + n] = np.where(when, value, self.flat[offset + n]).astype(self.dtype)[()]
            else:
                at, value, active = np.broadcast_arrays(offset + n, value, when)
                self.flat[at[active]] = value[active]

    def fragment(self, size: int, dtype: Any) -> HostStorage:
        return HostStorage([np.dtype(dtype).type(0)] * size, np.dtype(dtype))

    def recast(self, dtype: Any) -> HostStorage:
        flat = np.asarray(self.flat)
        whole = flat.nbytes // np.dtype(dtype).itemsize * np.dtype(dtype).itemsize
        return HostStorage(flat.view(np.uint8)[:whole].view(dtype), np.dtype(dtype))


@dataclass(frozen=True, repr=False)
class Tensor:
    """Index it like a layout. Leave modes free with `:` to get a smaller tensor."""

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
        return self.swizzle(self.offset + offset) if self.swizzle else self.offset + offset

    def __getitem__(self, coordinate: IntTuple) -> Any:
        offset, free = self.layout.slice(coordinate)
        if free is not None:
            return replace(self, layout=free, offset=self.offset + offset)
        return self._place(offset).steps if self.data is None else self.data.load_run(self._place(offset), 1, True)[0]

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
    return (
        Tensor(array, layout.layout, 0, layout.swizzle) if isinstance(layout, SwizzledLayout) else Tensor(array, layout)
    )


def make_identity_tensor(shape: IntTuple) -> Tensor:
    """Each element is its own coordinate. Partitioned like another tensor, it tells where that one's elements lie."""
    rank = len(flatten(shape))
    axes = [Basis(tuple(int(axis == other) for other in range(rank))) for axis in range(rank)]
    return Tensor(None, Layout(shape, nest_like(shape, axes)), Basis((0,) * rank))


def make_fragment_like(tensor: Tensor, dtype: Any = None) -> Tensor:
    """A compact tensor of the same shape, in registers, filled with zeros."""
    fragment = Tensor(
        tensor.data.fragment(len(tensor), tensor.data.dtype if dtype is None else dtype), Layout(tensor.shape)
    )
    fragment[:] = 0
    return fragment


def local_tile(tensor: Tensor, tiler: Tiler, coordinate: IntTuple) -> Tensor:
    """Cut into tiles, and pick one. A `None` in the coordinate keeps all tiles along that mode, as a further mode."""
    tile, rest = zipped_divide(tensor.layout, tiler)
    if isinstance(coordinate, tuple):
        coordinate += (None,) * (rest.rank - len(coordinate))
    offset, free = rest.slice(coordinate)
    return replace(tensor, layout=make_layout(*tile, *(free or ())), offset=tensor.offset + offset)


def local_partition(tensor: Tensor, threads: Layout, thread: Any) -> Tensor:
    """Deal the elements out among a grid of threads, and pick one thread's share."""
    tile, rest = zipped_divide(tensor.layout, tuple(mode.size for mode in threads))
    leaves = [thread // stride % extent if stride else 0 for extent, stride in threads.leaves]
    position = tuple(
        Layout(mode.shape)(at) for mode, at in zip(threads, nest_like(make_layout(*threads).shape, leaves))
    )
    return replace(tensor, layout=rest, offset=tensor.offset + tile(position))


def recast(tensor: Tensor, dtype: Any) -> Tensor:
    """The same bytes as elements of another size. The mode with stride 1 shrinks or grows."""
    data = tensor.data.recast(dtype)
    old, new = tensor.data.itemsize, data.itemsize
    leaves = tensor.layout.leaves
    inner = next(
        (n for n, (extent, stride) in enumerate(leaves) if known_equal(stride, 1) and not known_equal(extent, 1)), None
    )
    scaled = [
        extent if n == inner else stride for n, (extent, stride) in enumerate(leaves) if not known_equal(extent, 1)
    ]
    if old != new and (
        inner is None or tensor.swizzle or any(is_static(x) and x * old % new for x in (*scaled, tensor.offset))
    ):
        raise LayoutError(
            f"{tensor} cannot be regrouped into elements of {new} bytes: they must be whole runs of neighbours"
        )
    leaves = [(e * old // new, 1) if n == inner else (e, s * old // new) for n, (e, s) in enumerate(leaves)]
    shape, stride = (nest_like(tensor.shape, column) for column in zip(*leaves))
    return replace(tensor, data=data, layout=Layout(shape, stride), offset=tensor.offset * old // new)


def elem_less(coordinate: IntTuple, shape: IntTuple) -> Any:
    """Whether a coordinate lies inside a shape."""
    inside: Any = True
    for at, extent in zip(flatten(coordinate), flatten(shape)):
        inside = at < extent if inside is True else inside & (at < extent)
    return inside


def copy_runs(source: Tensor, target: Tensor, run: int, conditions: Sequence[Any]) -> None:
    """Copy `run` neighbours at a time. A run whose condition is false is not read, and is left alone."""
    if len(source) != len(target):
        raise LayoutError(f"cannot copy {len(source)} elements into {len(target)}")
    for first, when in zip(range(0, len(source), run), conditions):
        for tensor in (source, target):
            gaps = (
                [tensor.layout(first + n) - tensor.layout(first) for n in range(1, run)]
                if run > 1 and first == 0
                else []
            )
            if not all(known_equal(gap, n) for n, gap in enumerate(gaps, 1)):
                raise LayoutError(
                    f"a copy atom of {run} values needs them to be neighbours in memory, but got {tensor}"
                )
        values = source.data.load_run(source._place(source.layout(first)), run, when)
        target.data.store_run(target._place(target.layout(first)), values, when)
