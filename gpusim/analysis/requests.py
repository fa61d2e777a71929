"""The requests that a GPU makes of memory, which are not always the accesses that the PTX spells out.

The assembler merges neighbouring shared accesses (`merging.py`), and has its own ways of moving a whole matrix.
"""

from typing import NamedTuple

import numpy as np

from gpusim.analysis.merging import merges_of
from gpusim.gpus import WARP_SIZE
from gpusim.machine import addressing
from gpusim.machine.decode import Op
from gpusim.machine.instructions.matrix import wmma_lines, wmma_stride
from gpusim.machine.lanes import both
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.machine.program import Program
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects, Operation, Wait

_TILE_LINES, _TILE_LINE_BYTES = 8, 16
"""Matrices move in tiles of this shape: 8 x 8 halves."""
_TILES_AT_ONCE = WARP_SIZE // _TILE_LINES


class Request(NamedTuple):
    """One machine instruction's touch of one region: `size` bytes for each lane of `mask`."""

    region: Region
    kind: str
    """load, store or atomic."""
    size: int
    offset: Array
    """In bytes. It and `mask` broadcast to (blocks, threads)."""
    mask: Array
    may_pair: bool
    """Whether neighbouring lanes that ask for the same address can share a pass through the banks."""
    number: int = 0
    """Those of a step that have the same number and kind are one request, whose lanes use different arrays."""


def merged_into(program: Program) -> dict[Op, Op]:
    """From each load or store that the assembler absorbs into an earlier one, to that one."""
    return {op: merge.first for op, merge in merges_of(program).items() if op is not merge.first}


def may_pair(effects: Effects, access: Access) -> bool:
    """Lanes cannot pair in stores, nor where a matrix is loaded row by row."""
    return access.kind == "load" and effects.operation is not Operation.LOAD_MATRIX


def requests_of(step: Step) -> list[Request]:
    effects = step.op.effects
    # Passing parameters is no memory traffic on a GPU, and a copy that lands made its requests when it was issued.
    if not step.accesses or effects.space == "param" or not effects.touches_memory:
        return []
    is_copy = effects.loads_from and effects.stores_to  # as of a tensor map, a word for each lane
    if effects.waits_for is Wait.WHOLE_WARP and effects.operation is not Operation.LOAD_MATRIX and not is_copy:
        return _wmma(step) if "MATRIX" in step.op.form else _stmatrix(step)
    requests = [_as_it_is(step, access) for access in step.accesses]
    if merge := merges_of(step.batch.run.job.program).get(step.op):
        if step.op is not merge.first:
            return []
        return [request._replace(size=merge.size, offset=request.offset + merge.shift) for request in requests]
    if step.accesses[-1].copied_from and not effects.completes_by:
        # However few of its bytes `cp.async` reads, it makes one request for them.
        return [request._replace(size=step.accesses[-1].size) for request in requests if request.number == 0]
    return requests


def _as_it_is(step: Step, access: Access) -> Request:
    pairs = may_pair(step.op.effects, access)
    return Request(access.region, access.kind, access.size, access.offset, access.mask, pairs, access.position)


def _requests_at(step: Step, at: Location, size: int, lanes: int = WARP_SIZE, number: int = 0) -> list[Request]:
    """For the first `lanes` lanes of each warp. Their addresses all differ, so none pair."""
    kind, mask = step.accesses[0].kind, both(step.mask, step.batch.geometry.lane_ids < lanes)
    accesses = addressing.locate(step, kind, at, size, mask)
    return [Request(access.region, kind, size, access.offset, access.mask, False, number) for access in accesses]


def _stmatrix(step: Step) -> list[Request]:
    """As in `ldmatrix`, each of the first lanes stands for a row of a tile."""
    at, tiles = step.op.arguments(step.inputs)
    return _requests_at(step, at, _TILE_LINE_BYTES, _TILE_LINES * len(tiles))


def _wmma(step: Step) -> list[Request]:
    """A matrix moves tile by tile if its elements are halves, or bytes packed as the tensor core wants them."""
    form, piece = step.op.form, step.accesses[0]
    lines, length, element_bytes = wmma_lines(form)
    if element_bytes != 2 and element_bytes == piece.size:
        return _element_by_element(step)
    at = step.op.arguments(step.inputs)[0]
    given = next((step.inputs[source] for source in step.op.sources_of("stride")), None)
    stride = wmma_stride(form, given) * element_bytes
    across = length * element_bytes // _TILE_LINE_BYTES
    tiles, lane = lines // _TILE_LINES * across, step.batch.geometry.lane_ids

    def start(tile: Array | int, line: Array, byte: Array | int = 0) -> Location:
        down, along = divmod(tile % tiles, across)
        offset = (down * _TILE_LINES + line) * stride + along * _TILE_LINE_BYTES + byte
        return Location(at.base + offset, at.displacement)

    requests = []
    if step.op.effects.space == "shared" and form["MATRIX"] in "ab":  # These become `ldmatrix`.
        for tile in range(0, tiles, _TILES_AT_ONCE):
            rows = start(tile + lane // _TILE_LINES, lane % _TILE_LINES)
            requests += _requests_at(step, rows, _TILE_LINE_BYTES, _TILE_LINES * (tiles - tile), tile)
    else:  # Each lane moves one word of a tile.
        for tile in range(tiles):
            requests += _requests_at(step, start(tile, lane // 4, 4 * (lane % 4)), 4, number=tile)
    return requests


def _element_by_element(step: Step) -> list[Request]:
    """Where a lane's sums lie side by side in memory, two move at once."""
    requests = [_as_it_is(step, access) for access in step.accesses]
    first, size = requests[0], requests[0].size
    second = next((request for request in requests if request.number == size and request.region is first.region), None)
    if second and size >= 4 and np.all((second.offset == first.offset + size) | ~first.mask):
        return [request._replace(size=2 * size) for request in requests if request.number % (2 * size) == 0]
    return requests
