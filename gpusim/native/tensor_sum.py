"""The tensor core's sum, eight columns at a time. `numerics/tensor_core.py` is its definition.

Each number is first split into a significand and an exponent. Then no product can overflow, whatever the format.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from gpusim.gpus import WARP_SIZE, TensorCore
from gpusim.layout.fragments import MmaAtom
from gpusim.machine.decode import Op
from gpusim.machine.instructions.matrix import atom_of, element_type
from gpusim.native.code import DOUBLE, FLOAT, HALF, I32, Code, Value, maximum, minimum, where
from gpusim.native.forms.numbers import exactly_float, is_finite, power_of_two, round_to
from gpusim.native.jit import Compiled
from gpusim.numerics import tensor_core
from gpusim.numerics.formats import F16, F32, FORMAT_OF, FORMATS, TF32, Array, Format

_COLUMNS = 8
_ZERO_EXPONENT = -1000
_PRODUCTS_IN_32_BITS = 16
_TF32_BITS = 0xFFFFE000


class _Sum(NamedTuple):
    core: TensorCore
    a: Format
    b: Format
    output: Format
    block: int


def _power_of_two(exponent: Value) -> Value:
    return (exponent + 127 << 23).view(FLOAT)


def _exponent(x: Value, fmt: Format) -> Value:
    return minimum(maximum((x.bits >> 23 & 0xFF).view(I32) - 127, fmt.min_exponent), 127)


def _split(numbers: Value, exponents: Value, count: Value, fmt: Format) -> None:
    """Each number becomes its significand. An infinity or a NaN stays what it is."""
    with numbers.code.loop(0, count * 4, 4 * _COLUMNS) as at:
        x = (numbers + at).load(FLOAT, count=_COLUMNS)
        x = (x.bits & _TF32_BITS).view(FLOAT) if fmt is TF32 else x
        exponent = _exponent(x, fmt)
        (numbers + at).store(x * _power_of_two(1 - exponent) * 0.5)
        (exponents + at).store(where(x == 0, _ZERO_EXPONENT, exponent))


def _fused_sum(rule: _Sum, products: list[Value], exponents: list[Value], c: Value) -> Value:
    """Align the products and C to the largest exponent, truncate each, add them exactly, and round the sum."""
    core, output = rule.core, rule.output
    largest = where(c == 0, _ZERO_EXPONENT, _exponent(c, output))
    largest = maximum(largest, core.floor_f16 if output is F16 else core.floor_f32)
    for exponent in exponents:
        largest = maximum(largest, exponent)
    shift = core.fraction_bits - largest
    units = (c.astype(DOUBLE) * power_of_two(shift)).intrinsic("trunc")
    for first in range(0, len(products), _PRODUCTS_IN_32_BITS):
        whole, some = largest.like(0), slice(first, first + _PRODUCTS_IN_32_BITS)
        # A product is below 4, so scaled by 2**-2 or less it truncates to 0.
        for product, exponent in zip(products[some], exponents[some]):
            whole += (product * _power_of_two(maximum(exponent + shift, -2))).truncated()
        units += whole
    total = units * power_of_two(-shift)

    if output is F16:
        result = round_to(HALF, total).astype(FLOAT)
    else:
        nearest, dropped = total.astype(FLOAT), F32.precision - 1 - core.result_bits
        too_large = (abs(nearest.astype(DOUBLE)) > abs(total)) & (abs(total) < 2.0**128)
        result = (nearest.bits - too_large >> dropped << dropped).view(FLOAT)
    ordinary = c
    for product in products:
        ordinary += product
    return where(
        is_finite(ordinary), result + 0.0, where(ordinary.is_nan, c.bits.like(0x7FFFFFFF).view(FLOAT), ordinary)
    )


@cache
def _on_tiles(rule: _Sum) -> Compiled:
    """(a, b, c, scratch, m, n, k, tiles), for tiles of f32 in rows. D replaces C, and A and B are spoilt."""
    code = Code(8)
    all_a, all_b, all_c, a_exponents, m, n, k, tiles = code.arguments
    b_exponents = a_exponents + m * k * 4
    with code.loop(0, tiles) as tile:
        a, b, c = all_a + tile * m * k * 4, all_b + tile * k * n * 4, all_c + tile * m * n * 4
        _split(a, a_exponents, m * k, rule.a)
        _split(b, b_exponents, k * n, rule.b)
        with code.loop(0, k, rule.block) as first, code.loop(0, m) as row, code.loop(0, n, _COLUMNS) as column:
            products, exponents = [], []
            for step in range(rule.block):
                left, right = (row * k + first + step) * 4, ((first + step) * n + column) * 4
                products.append((b + right).load(FLOAT, count=_COLUMNS) * (a + left).load(FLOAT))
                exponents.append((b_exponents + right).load(I32, count=_COLUMNS) + (a_exponents + left).load(I32))
            sums = c + (row * n + column) * 4
            sums.store(_fused_sum(rule, products, exponents, sums.load(FLOAT, count=_COLUMNS)))
    code.finish(0)
    return Compiled(code)


def _rule(core: TensorCore, a: Format, b: Format, output: Format, block: int | None, k: int) -> _Sum:
    return _Sum(core, a, b, output, min(block or core.block * 16 // a.width, k))


def multiply_accumulate(
    core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None, b_fmt: Format | None
) -> Array:
    """The native form of `tensor_core.multiply_accumulate`, which is left any shape that does not fit."""
    (m, n, tiles), k = c.shape, len(a)
    rule = _rule(core, fmt, b_fmt or fmt, FORMAT_OF[c.dtype], block, k)
    if n % _COLUMNS or m * k % _COLUMNS or k % rule.block or (a.shape, b.shape) != ((k, m, tiles), (k, n, tiles)):
        return tensor_core.multiply_accumulate(core, fmt, a, b, c, block, b_fmt)
    matrices = [
        x.astype(np.float32, order="C") for x in (a.transpose(2, 1, 0), b.transpose(2, 0, 1), c.transpose(2, 0, 1))
    ]
    scratch = np.empty((m + n) * k, np.int32)
    _on_tiles(rule).call(*(x.ctypes.data for x in (*matrices, scratch)), m, n, k, tiles)
    d = matrices[2].transpose(1, 2, 0)
    return d if rule.output is F32 else np.where(np.isnan(d), F16.nan, d.astype(np.float16))


def takes_fragments(op: Op) -> bool:
    a, c, d = (element_type(op.form, name) for name in "acd")
    return a in ("f16", "bf16", "tf32") and c == d and "SPARSE" not in op.form


def on_fragments(op: Op, core: TensorCore) -> Compiled:
    """An MMA as a function. It takes the address of each lane's registers of A, B and C, side by side. D replaces C."""
    atom, (inputs, sums) = atom_of(op.form), (FORMATS[element_type(op.form, name)] for name in "ad")
    block = 4 if op.form.opcode == "wmma" and inputs is TF32 else None
    starts = tuple(4 * op.sources_of(name)[0] for name in "abc")
    return _on_fragments(_rule(core, inputs, inputs, sums, block, atom.k), atom, starts, 4 * len(op.sources))[0]


@cache
def _on_fragments(rule: _Sum, atom: MmaAtom, starts: tuple[int, ...], lane_bytes: int) -> tuple[Compiled, list[Array]]:
    """The function, and the tables of offsets that it reads, which must live as long as it does."""
    code = Code(1)
    [fragments], tiles, tables = code.arguments, [], []
    for name, fmt, start in zip("abc", (rule.a, rule.b, rule.output), starts):
        owners = atom.owners(name) if name == "b" else atom.owners(name).T
        lane, value = np.divmod(owners.reshape(-1), atom.elements(name).shape[1])
        assert lane.max() < WARP_SIZE
        tables.append(np.asarray(lane * lane_bytes + start + value * fmt.dtype.itemsize, np.int64))
        tiles.append(code.buffer(4 * owners.size))
        with code.loop(0, owners.size) as element:
            item = (fragments + element.like(tables[-1].ctypes.data).field(element)).load(fmt.dtype)
            (tiles[-1] + element * 4).store(exactly_float(item))
    scratch = code.buffer(4 * (atom.m + atom.n) * atom.k)
    code.call(_on_tiles(rule).address, *tiles, scratch, atom.m, atom.n, atom.k, 1)
    with code.loop(0, atom.m * atom.n) as element:
        d = (tiles[2] + element * 4).load(FLOAT)
        d = d if rule.output is F32 else where(d.is_nan, 0x7FFF, d.astype(HALF).bits)
        (fragments + element.like(tables[2].ctypes.data).field(element)).store(d)
    code.finish(0)
    return Compiled(code), tables
