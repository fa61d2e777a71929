"""Tiled copies and tiled MMAs: one instruction's pattern, spread over many threads and repeated over a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.layout.algebra import composition, raked_product, right_inverse, zipped_divide
from gpusim.layout.core import Layout, make_layout
from gpusim.layout.fragments import MmaAtom
from gpusim.layout.tensor import Tensor, copy_runs
from gpusim.layout.tuples import LayoutError
from gpusim.notebook import Drawn


@dataclass(frozen=True)
class CopyAtom:
    """One load or store of `bits` bits: `CopyAtom(np.float16, 128)` moves eight halves."""

    dtype: Any
    bits: int

    def __post_init__(self) -> None:
        if self.bits not in (8, 16, 32, 64, 128) or not self.values:
            raise LayoutError(
                f"one access moves 8 to 128 bits, a power of two and at least one element; not {self.bits}"
            )

    @property
    def values(self) -> int:
        """How many elements one access moves."""
        return self.bits // (8 * int(np.dtype(self.dtype).itemsize))


def _thread_part(
    tensor: Tensor, tile: Layout, thread_values: Layout, thread: Any, rest: Layout, offset: Any = 0
) -> Tensor:
    """One thread's share of a tensor that has been divided into `tile` and `rest`: (values, rest's modes...)."""
    # `thread_values` gives an index into the tile, and `tile` turns that into an offset. So their composition has
    # two modes: from a thread to the offset of its first value, and from there to its other values.
    threads, values = composition(tile, thread_values)
    return replace(tensor, layout=make_layout(values, *rest), offset=tensor.offset + offset + threads(thread))


@dataclass(frozen=True)
class TiledCopy(Drawn):
    """A copy atom spread over a group of threads, which together cover one tile. `make_tiled_copy` builds it."""

    atom: CopyAtom
    layout_tv: Layout
    """The thread-value layout: from (thread, value) to the column-major index within a tile."""
    tile: tuple[int, ...]

    def partition(self, tensor: Tensor, thread: Any) -> Tensor:
        """One thread's share, shaped (values, tiles down, tiles across, further modes...)."""
        tile, rest = zipped_divide(tensor.layout, self.tile)
        return _thread_part(tensor, tile, self.layout_tv, thread, rest)


def make_tiled_copy(atom: CopyAtom, threads: Layout, values: Layout | None = None) -> TiledCopy:
    """`threads` lays threads over a tile. `values` is each one's patch, by default an atom along the last mode."""
    values = values or Layout((1,) * (threads.rank - 1) + (atom.values,))
    if values.size % atom.values:
        raise LayoutError(f"each thread has {values.size} values, which is no multiple of the atom's {atom.values}")
    # `owners` says who holds each position of the tile, as thread + threads.size * value. A partition needs the
    # opposite: the position of each (thread, value).
    owners = raked_product(threads, values)
    inverse = right_inverse(owners)
    if inverse.size != owners.size:
        raise LayoutError(
            f"threads {threads} and values {values} must each number their places 0, 1, 2... without gaps"
        )
    layout_tv = composition(inverse, Layout((threads.size, values.size)))
    return TiledCopy(atom, layout_tv, tuple(mode.size for mode in owners))


def copy(source: Tensor, target: Tensor, atom: CopyAtom | None = None) -> None:
    """Element by element, or an atom at a time."""
    copy_if([True] * len(source), source, target, atom)


def copy_if(predicate: Sequence[Any], source: Tensor, target: Tensor, atom: CopyAtom | None = None) -> None:
    """Copy the elements whose `predicate` is true, and leave the rest of `target` alone.

    An atom is one instruction, so it is copied whole or not at all: its first element's predicate decides.
    """
    run = atom.values if atom else 1
    conditions = tuple(predicate)
    if len(conditions) != len(source):
        raise LayoutError(f"the predicate has {len(conditions)} values, for {len(source)} elements")
    copy_runs(source, target, run, conditions[::run])


@dataclass(frozen=True)
class TiledMma:
    """An MMA atom, repeated over (m, n, k) warps. As in CuTe, A is M x K, B is N x K and C is M x N."""

    atom: MmaAtom
    warps: tuple[int, int, int] = (1, 1, 1)

    @property
    def threads(self) -> int:
        return WARP_SIZE * self.warps[0] * self.warps[1] * self.warps[2]

    @property
    def tile(self) -> tuple[int, int, int]:
        """The (M, N, K) that the warps cover with one MMA each."""
        return self.atom.m * self.warps[0], self.atom.n * self.warps[1], self.atom.k * self.warps[2]

    def _partition(self, matrix: str, modes: tuple[int, int], tensor: Tensor, thread: Any) -> Tensor:
        """`modes` says which two of (M, N, K) are this matrix's axes."""
        warps_m, warps_n, _ = self.warps
        warp = thread // WARP_SIZE
        warp_mnk = (warp % warps_m, warp // warps_m % warps_n, warp // (warps_m * warps_n))
        # Divide twice: the tensor into atoms, and then the atoms into groups that have one for each warp.
        tile, atoms = zipped_divide(tensor.layout, self.atom.extents(matrix))
        among_warps, rest = zipped_divide(atoms, tuple(self.warps[mode] for mode in modes))
        # Along an axis with one warp the position is a constant 0, which costs a kernel no instructions.
        warp_offset = among_warps(tuple(warp_mnk[mode] if self.warps[mode] > 1 else 0 for mode in modes))
        return _thread_part(tensor, tile, getattr(self.atom, matrix), thread % WARP_SIZE, rest, warp_offset)

    def partition_a(self, tensor: Tensor, thread: Any) -> Tensor:
        """One thread's share, shaped (values, repeats in M, repeats in K, further modes...)."""
        return self._partition("a", (0, 2), tensor, thread)

    def partition_b(self, tensor: Tensor, thread: Any) -> Tensor:
        """One thread's share, shaped (values, repeats in N, repeats in K, further modes...)."""
        return self._partition("b", (1, 2), tensor, thread)

    def partition_c(self, tensor: Tensor, thread: Any) -> Tensor:
        """One thread's share, shaped (values, repeats in M, repeats in N, further modes...)."""
        return self._partition("c", (0, 1), tensor, thread)
