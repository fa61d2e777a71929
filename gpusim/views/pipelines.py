"""Pictures of asynchronous work: mbarriers, the copies and MMAs in flight, and a swizzled tile."""

from __future__ import annotations

import numpy as np

from gpusim.analysis.pending import BarrierState, Extent, Transfer
from gpusim.diagnostics import plural
from gpusim.machine.boxes import swizzled
from gpusim.machine.memory import Access
from gpusim.machine.tensor_map import CHUNK
from gpusim.ptx.effects import Completion
from gpusim.views.moment import Moment
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, SECOND, STRONG, Lines, line, printable

_PATTERN_ROWS = 8


def of_block(rank: int | None) -> str:
    return "" if rank is None else f" of the cluster's block {rank}"


def barrier_name(barrier: BarrierState) -> str:
    return f"`{barrier.name}`{of_block(barrier.rank)}"


def needs(barrier: BarrierState) -> str:
    """What its phase still waits for, such as "1 arrival and 4,096 bytes"."""
    parts = [plural(barrier.pending, "arrival")] * (barrier.pending > 0)
    parts += [plural(barrier.pending_bytes, "byte")] * (barrier.pending_bytes > 0)
    parts += [f"{plural(-barrier.pending_bytes, 'byte')} to be announced"] * (barrier.pending_bytes < 0)
    return " and ".join(parts) or "nothing"


def where(moment: Moment, extents: tuple[Extent, ...]) -> str:
    """Such as "a[0, 0] to a[63, 63]"."""
    texts = []
    for region, first, last in extents:
        view = moment.view_at(region, first)
        ends = (view.element(first), (view if view.holds(last) else moment.view_at(region, last)).element(last))
        texts.append(" to ".join(dict.fromkeys(ends)))
    return " and ".join(texts)


def transfer_text(moment: Moment, transfer: Transfer) -> str:
    if transfer.op and transfer.op.effects.completes_by is Completion.MMA_GROUP:
        return f"wgmma of line {transfer.op.instruction.place.line} reads {where(moment, transfer.sources)}"
    if not transfer.targets:
        return f"an arrival at {transfer.barrier}, once the `cp.async`s before it have landed"
    signal = f", signals {transfer.barrier}" if transfer.barrier else ""
    sender = "" if transfer.sender is None else f", from block {transfer.sender}"
    return f"{transfer.nbytes:,} B to {where(moment, transfer.targets)}{of_block(transfer.rank)}{signal}{sender}"


def pending(moment: Moment) -> Lines:
    """The mbarriers and what is in flight, as they are after the step. The barriers that it uses come first."""
    barriers, transfers = moment.events[-1].pending
    used = {
        use.barrier.name
        for event in moment.events
        for use in event.barrier_uses
        if use.barrier and use.barrier.rank is None
    }
    names = max((len(barrier.name) for barrier in barriers), default=0)
    rows = {}
    for barrier in barriers:
        rows[barrier.name] = line(
            (f"{printable(barrier.name):<{names}}", CHANGED if barrier.name in used else STRONG),
            (f"  phase {barrier.phase} (parity {barrier.phase % 2})", ACCENT),
            (f"  waits for {needs(barrier)}", BAD if barrier.pending_bytes < 0 else ""),
            (f"  ({plural(barrier.expected, 'arrival')} a phase)", DIM),
        )
    flying = [line(("in flight  ", SECOND), printable(transfer_text(moment, each))) for each in reversed(transfers)]
    first = [rows.pop(name) for name in list(rows) if name in used]
    return [*first, *flying[:2], *rows.values(), *flying[2:]] if first else [*flying, *rows.values()]


def swizzled_accesses(moment: Moment) -> list[Access]:
    """The shared side of the step's first tensor copy that has a swizzle."""
    found = [
        access
        for _, access in moment.bulk_accesses
        if access.region.space == "shared" and access.operation and access.operation.swizzle
    ]
    return [access for access in found if access.operation is found[0].operation]


def swizzle(moment: Moment, accesses: list[Access], height: int) -> Lines:
    """A row for each row of the box. Each cell is 16 bytes of shared memory, and says which of that row's it holds."""
    assert accesses[0].operation
    span, region = accesses[0].operation.swizzle, accesses[0].region
    offsets = np.concatenate(
        [np.broadcast_arrays(a.offset, a.mask)[0][np.broadcast_arrays(a.offset, a.mask)[1]] for a in accesses]
    )
    chunks = set((offsets - offsets % CHUNK + region.address).tolist())
    starts = sorted({address - address % span for address in chunks})[: max(height - 1, _PATTERN_ROWS)]
    labels = [moment.view_at(region, start - region.address).element(start - region.address) for start in starts]
    rows = [line((f"{span}-byte swizzle: which {CHUNK} bytes of its row each place holds", DIM))]
    for start, label in zip(starts, labels):
        places = np.arange(start, start + span, CHUNK)
        row = line((f"{printable(label):>{max(map(len, labels))}} ", DIM))
        for place, number in zip(places.tolist(), (swizzled(places, span) % span // CHUNK).tolist()):
            row.append(
                *((f" {number} " if number else "[0]", "" if number else CHANGED) if place in chunks else (" · ", DIM))
            )
        rows.append(row)
    return rows
