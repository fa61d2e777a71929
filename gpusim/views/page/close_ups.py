"""The data of a step's close-ups: its shuffle, its MMA, its memory traffic and its roundings."""

from __future__ import annotations

import numpy as np

from gpusim.analysis import exact, timeline
from gpusim.analysis.contents import CellState
from gpusim.analysis.recording import OUTPUTS, RecordedStep
from gpusim.gpus import SECTOR_BYTES, WARP_SIZE
from gpusim.machine.instructions import matrix
from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array
from gpusim.views import accesses, fragments, pipelines, rounding, shuffles
from gpusim.views.moment import Moment, round_values
from gpusim.views.page.mma import atom_data
from gpusim.views.page.schema import Atom, Index, Mma, Pipeline, Round, Rounding, Table, Traffic
from gpusim.views.page.values import Values, lane_bits, register_names
from gpusim.views.text import decimal

_MOST_ROUNDS = 8
_CELL_BYTES = 2
"""A sector is drawn as 16 cells."""


def _garbage(warp: timeline.Timeline, event: RecordedStep, output: int = 0) -> Array:
    """The lanes in which an instruction's result was made from an undefined value."""
    garbage = event.garbage.get(output)
    return np.zeros(WARP_SIZE, bool) if garbage is None else np.asarray(warp.lanes(garbage).any(axis=1))


def _offers_garbage(warp: timeline.Timeline, shuffle: RecordedStep) -> Array:
    """The lanes that give a shuffle an undefined value."""
    producers, found = warp.lanes(shuffle.producers[0]), np.zeros(WARP_SIZE, bool)
    for producer in np.unique(producers[producers >= 0]).tolist():
        number, output = divmod(producer, OUTPUTS)
        found |= (producers == producer) & _garbage(warp, warp.recording.events[number], output)
    return found


def round_index(
    warp: timeline.Timeline, round: timeline.Round, rounds: Table[Round], values: Values, depth: int = _MOST_ROUNDS
) -> Index:
    """Add a shuffle's round to `rounds`, after the earlier ones of its reduction, and return its index."""
    if (known := rounds.indices.get(round)) is not None:
        return known

    def row(raw: Array, is_garbage: Array) -> Index:
        states = np.where(round.active, is_garbage * CellState.GARBAGE, CellState.UNWRITTEN)
        return values.row(*round_values(round, raw), states)

    shuffle = warp.events[next(position for position, each in warp.rounds.items() if each is round)]
    got_garbage = _garbage(warp, shuffle)
    had_garbage = _offers_garbage(warp, shuffle) | np.isin(range(WARP_SIZE), round.source[got_garbage & round.active])
    if round.after is None or round.combined is None:
        after = row(round.received, got_garbage)
    else:
        after = row(round.after, np.where(round.combined, _garbage(warp, warp.events[round.combined_at]), had_garbage))
    data = Round(
        name=round.name,
        title=shuffles.title(round),
        operation=round.operation,
        sources=[int(source) if active else None for source, active in zip(round.source, round.active)],
        combined=lane_bits(round.active if round.combined is None else round.combined),
        combined_at=warp.numbers[round.combined_at] if round.operation else None,
        before=row(round.sent, had_garbage),
        after=after,
        covers=round.covers.tolist(),
        previous=round_index(warp, round.earlier[-1], rounds, values, depth - 1) if round.earlier and depth else None,
    )
    return rounds.add(data, round)


def mma(moment: Moment, atoms: Table[Atom], values: Values) -> Mma | None:
    event, warp = moment.landmark("mma"), moment.timeline
    if event is None or not event.outputs:
        return None
    op, atom = event.op, matrix.atom_of(event.op.form)
    sizes = [matrix.element_dtype(op.form, name).itemsize for name in "ad"]
    names = register_names(event.frame.routine)
    slots = {name: [op.sources[index].slot for index in op.sources_of(name)] for name in "ab"} | {"d": op.targets}
    used = warp.recording.mma_used.get(event.time)
    key = atom, *sizes, bool(slots["a"])
    if key not in atoms.indices:
        data = atom_data(atom, *sizes)
        if not slots["a"]:  # `wgmma` takes it from shared memory.
            data["a"]["threads"] = None
        atoms.add(data, key)
    return Mma(
        atom=atoms.indices[key],
        values={name: values.row(fragments.values_of(warp, event, name), "f32") for name in "abd"},
        registers={name: [names.get(slot, "a constant") for slot in slots[name]] for name in "abd"},
        used=None if used is None or used[warp.warp].all() else used[warp.warp].ravel().tolist(),
    )


def traffic(warp: timeline.Timeline, event: RecordedStep, access: Access) -> Traffic:
    region = access.region
    if region.space == "shared":
        passes = accesses.bank_passes(warp, event, access)
        names, conflicts = [f"pass {number + 1}" for number in range(len(passes))], [each for each, _ in passes]
        lanes = [sum(1 << lane for lane in users) for _, banks in passes for users in banks]
    else:
        offset, active = warp.lanes(access.offset).astype(np.int64), warp.lanes(access.mask)
        starts = np.unique(offset[active] // SECTOR_BYTES) * SECTOR_BYTES
        names, conflicts = [region.element(start) for start in starts.tolist()], []
        cells = np.add.outer(starts, np.arange(0, SECTOR_BYTES, _CELL_BYTES)).reshape(-1, 1)
        users = active & (offset < cells + _CELL_BYTES) & (cells < offset + access.size)
        lanes = np.packbits(users, axis=1, bitorder="little").view("<u4").ravel().tolist()
    return Traffic(
        space=region.space,
        title=f"{region.space} {access.kind}, {access.size} B each",
        summary=accesses.summary(warp, [(event, access)]),
        names=names,
        lanes=lanes,
        conflicts=conflicts,
    )


def pipeline(moment: Moment) -> Pipeline:
    barriers, transfers = moment.events[-1].pending
    return Pipeline(
        barriers=[(barrier.name, barrier.phase, pipelines.needs(barrier)) for barrier in barriers],
        in_flight=[pipelines.transfer_text(moment, transfer) for transfer in reversed(transfers)],
    )


def rounded(each: exact.Rounding) -> Rounding:
    ideal, stored = rounding.exact_and_rounded(each)
    return Rounding(
        operation=f"{each.operation}.{each.format.name}",
        formula=each.formula(decimal),
        fused=each.fused,
        exact=ideal,
        rounded=stored,
        bits=rounding.bit_fields(each),
        ulps=None if each.ulps is None else round(each.ulps, 3),
        error=rounding.error_text(each),
        remark=rounding.remark(each),
    )
