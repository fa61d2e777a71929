"""Which lane and register own each element of an MMA's matrices. The machine, the kernels and the pictures share this.

As in CuTe, each matrix has a layout from (lane, value) to its column-major index: A is M x K, B is N x K, C is M x N.
"""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpusim.layout.core import Layout
from gpusim.layout.notation import parse_layout
from gpusim.layout.tuples import LayoutError
from gpusim.notebook import Drawn


@dataclass(frozen=True)
class MmaAtom(Drawn):
    """One tensor-core instruction, D = A B + C: its shape, and how its matrices are spread over the lanes.

    `a`, `b` and `c` are thread-value layouts: from (lane, value) to the element's column-major index. D lies as C does.
    """

    m: int
    n: int
    k: int
    a: Layout
    b: Layout
    c: Layout

    @property
    def name(self) -> str:
        return f"m{self.m}n{self.n}k{self.k}"

    @property
    def threads(self) -> int:
        """How many execute it together: a warp, or for `wgmma` a warpgroup of four."""
        return int(self.c[0].size)

    def extents(self, matrix: str) -> tuple[int, int]:
        """The (rows, columns) of "a", "b" or "c"."""
        return {"a": (self.m, self.k), "b": (self.n, self.k), "c": (self.m, self.n)}[matrix]

    def elements(self, matrix: str) -> NDArray[np.intp]:
        """(threads, values): the column-major index of the element that each lane holds in each value."""
        return _elements(getattr(self, matrix))

    def owners(self, matrix: str) -> NDArray[np.intp]:
        """The inverse of `elements`, shaped (columns, rows): who holds each element, as lane * values + value.

        Where several hold the same element, this is the first of them.
        """
        return _owners(getattr(self, matrix)).reshape(self.extents(matrix)[::-1])


@dataclass(frozen=True)
class _CompressedAtom(MmaAtom):
    """One whose layouts are of what is stored: bytes of several narrow elements, or the half of a sparse A."""

    stored_depths: tuple[int, int]

    def extents(self, matrix: str) -> tuple[int, int]:
        rows, columns = super().extents(matrix)
        return rows, columns if matrix == "c" else self.stored_depths["ab".index(matrix)]


@cache
def _elements(layout: Layout) -> NDArray[np.intp]:
    lanes = np.arange(layout[0].size)[:, None]
    values = np.arange(layout[1].size)
    return np.asarray(layout(lanes, values))


@cache
def _owners(layout: Layout) -> NDArray[np.intp]:
    _, first_holders = np.unique(_elements(layout), return_index=True)  # sorted by element
    return first_holders


def _atom(m: int, n: int, k: int, *texts: str, stored_depths: tuple[int, int] | None = None) -> MmaAtom:
    """`texts` are the layouts of A, B and C."""
    a, b, c = (layout for layout in map(parse_layout, texts) if isinstance(layout, Layout))
    if stored_depths is None or stored_depths == (k, k):
        return MmaAtom(m, n, k, a, b, c)
    return _CompressedAtom(m, n, k, a, b, c, stored_depths)


# The first mode, (4,8), splits a lane into (lane mod 4, lane div 4): the PTX manual's threadID_in_group and groupID.
# The second mode numbers a lane's values. Names give rows x columns, and the bits of an element where that matters.
_16X8 = "((4,8),(2,2)):((32,1),(16,8))"
_16X16 = "((4,8),(2,2,2)):((32,1),(16,8,128))"
_8X16 = "((4,8),(2,2)):((16,1),(8,64))"
_16X8_32BIT = "((4,8),(2,2)):((16,1),(8,64))"
_8X4_32BIT = "((4,8),1):((8,1),0)"
_16X16_8BIT = "((4,8),(4,2)):((64,1),(16,8))"
_8X16_8BIT = "((4,8),4):((32,1),8)"

# The shapes of `mma.sync`, by the bits in an element of A and B.
_MMA = {
    16: (_atom(16, 8, 16, _16X16, _8X16, _16X8), _atom(16, 8, 8, _16X8, "((4,8),2):((16,1),8)", _16X8)),
    32: (
        _atom(16, 8, 8, _16X8_32BIT, "((4,8),2):((8,1),32)", _16X8),
        _atom(16, 8, 4, "((4,8),2):((16,1),8)", _8X4_32BIT, _16X8),
    ),
    8: (
        _atom(16, 8, 32, "((4,8),(4,2,2)):((64,1),(16,8,256))", "((4,8),(4,2)):((32,1),(8,128))", _16X8),
        _atom(16, 8, 16, _16X16_8BIT, _8X16_8BIT, _16X8),
        _atom(8, 8, 16, _8X16_8BIT, _8X16_8BIT, "((4,8),2):((16,1),8)"),
    ),
}
_BITS = {"f16": 16, "bf16": 16, "tf32": 32, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8}

# PTX leaves the `wmma` layouts unspecified; these were read off an H100. f16 fragments repeat to fill 8 registers.
_32X16 = "((4,8),(2,2,2,2)):((64,1),(32,8,256,16))"
_32X16_8BIT = "((4,8),(4,2,2)):((128,1),(32,8,16))"
_32X8 = "((4,8),(2,2,2)):((64,1),(32,8,16))"
_8X32 = "((4,8),(2,2,2)):((2,8),(1,64,128))"
_8X16_REPEATED = "((4,8),(2,2,4)):((16,1),(8,64,0))"
_WMMA = {
    "f16": (
        _atom(16, 16, 16, "((4,8),(2,2,2,2)):((32,1),(16,8,128,0))", "((4,8),(2,2,2,2)):((32,1),(16,128,8,0))", _16X16),
        _atom(32, 8, 16, _32X16, _8X16_REPEATED, _32X8),
        _atom(8, 32, 16, _8X16_REPEATED, _32X16, _8X32),
    ),
    "bf16": (
        _atom(16, 16, 16, _16X16, "((4,8),(2,2,2)):((32,1),(16,128,8))", _16X16),
        _atom(32, 8, 16, _32X16, _8X16, _32X8),
        _atom(8, 32, 16, _8X16, _32X16, _8X32),
    ),
    "tf32": (_atom(16, 16, 8, _16X8_32BIT, "((4,8),(2,2)):((16,1),(64,8))", _16X16),),
    "s8": (
        _atom(16, 16, 16, _16X16_8BIT, _16X16_8BIT, _16X16),
        _atom(32, 8, 16, _32X16_8BIT, _8X16_8BIT, _32X8),
        _atom(8, 32, 16, _8X16_8BIT, _32X16_8BIT, _8X32),
    ),
}


def mma_atoms(inputs: str) -> tuple[MmaAtom, ...]:
    """Every `mma.sync` shape for an input type, the deepest first."""
    if inputs not in _BITS:
        raise LayoutError(f"no MMA takes {inputs} inputs here; choose one of {', '.join(_BITS)}")
    return _MMA[_BITS[inputs]][: 2 if inputs.startswith("e") else None]


def mma_atom(shape: str = "m16n8k16", inputs: str = "f16") -> MmaAtom:
    """The `mma.sync` instruction of this shape, for A and B of type f16, bf16, tf32, e4m3, e5m2, s8 or u8."""
    return _named(shape, inputs, mma_atoms(inputs))


def wmma_atom(shape: str, inputs: str) -> MmaAtom:
    """The same for `wmma`, the older instructions behind C++'s `nvcuda::wmma`."""
    return _named(shape, inputs, _WMMA["s8" if inputs == "u8" else inputs])


def _fragment(rows: int, columns: int, together: int, warps: int = 1) -> str:
    """The rule behind every table of `mma.sync` above, for one warp's `rows` or for several warps'.

    Four neighbouring lanes hold a piece of a row, `together` elements each, and the warp holds eight such rows. Further
    registers go down the matrix, and then across.
    """
    height = rows * warps
    shape = f"((4,8,{warps}),({together},{rows // 8},{columns // (4 * together)}))"
    return f"{shape}:(({together * height},1,{rows}),({height},8,{4 * together * height}))"


_NARROW_BITS = {"s4": 4, "u4": 4, "b1": 1}
_OTHER_SHAPES = {
    (64, False): "m8n8k4 m16n8k4 m16n8k8 m16n8k16",
    (4, False): "m8n8k32 m16n8k32 m16n8k64",
    (1, False): "m8n8k128 m16n8k128 m16n8k256",
    (32, True): "m16n8k8 m16n8k16",
    (16, True): "m16n8k16 m16n8k32",
    (8, True): "m16n8k32 m16n8k64",
    (4, True): "m16n8k64 m16n8k128",
}
"""By the bits in an element, and whether A is sparse."""


def _bits(inputs: str) -> int:
    return (_BITS | _NARROW_BITS | {"f64": 64})[inputs]


@cache
def any_mma_atom(shape: str, inputs: str, sparse: bool = False) -> MmaAtom:
    """Like `mma_atom`, but also for f64, for elements narrower than a byte, and for a sparse A."""
    bits = _bits(inputs)
    if inputs in _BITS and not sparse:
        return mma_atom(shape, inputs)
    shapes = _OTHER_SHAPES.get((bits, sparse), "").split()[inputs.startswith("e") :]
    if shape not in shapes:
        raise LayoutError(f"there is no {'sparse ' * sparse}{shape} for {inputs} inputs; choose {' or '.join(shapes)}")
    m, n, k = map(int, re.findall(r"\d+", shape))
    depth, together = k * min(bits, 8) // 8, min(max(32 // bits, 1), 4)
    a_depth = depth // 2 if sparse else depth
    layouts = _fragment(m, a_depth, together), _fragment(n, depth, together), _fragment(m, n, 2)
    return _atom(m, n, k, *layouts, stored_depths=(a_depth, depth))


@cache
def wgmma_atom(shape: str = "m64n8k16", inputs: str = "f16", warps: int = 4, sparse: bool = False) -> MmaAtom:
    """Hopper's `wgmma`. Each of a warpgroup's four warps holds 16 rows of A and of C, laid out as for `mma.sync`.

    B is in shared memory, where every thread sees all of it, so its layout has stride 0 from thread to thread. A may
    be there too. `warps=1` gives one warp's share of the instruction: an atom of 16 rows.
    """
    if inputs not in (*_BITS, "b1"):
        raise LayoutError(f"no `wgmma` takes {inputs} inputs; choose one of {', '.join(_BITS)}")
    a_depth = min(256 // _bits(inputs), 32)  # A row of A is always stored in 32 bytes.
    depth, k = a_depth << sparse, 256 // _bits(inputs) << sparse
    step = 16 if inputs in ("s8", "u8", "b1") else 8
    found = re.fullmatch(rf"m64n([1-9]\d{{0,2}})k{k}", shape)
    if not found or (n := int(found[1])) > 256 or n % (step if n > 32 else 8):
        rule = "8, 16, 24 or a multiple of 16" if step == 16 else "a multiple of 8"
        raise LayoutError(f"there is no {shape} for {inputs} inputs; choose m64nNk{k}, where N is {rule} up to 256")
    a, c = _fragment(16, a_depth, a_depth // 8, warps), _fragment(16, n, 2, warps)
    return _atom(16 * warps, n, k, a, f"({32 * warps},({n},{depth})):(0,(1,{n}))", c, stored_depths=(a_depth, depth))


def _named(shape: str, inputs: str, atoms: tuple[MmaAtom, ...]) -> MmaAtom:
    for atom in atoms:
        if atom.name == shape:
            return atom
    raise LayoutError(f"there is no {shape} for {inputs} inputs; choose {' or '.join(atom.name for atom in atoms)}")
