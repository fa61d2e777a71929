"""A warp's load or store: the sectors of global memory that it touches, or the banks of shared memory."""

import numpy as np

from gpusim.analysis import traffic
from gpusim.analysis.recording import RecordedStep
from gpusim.analysis.requests import may_pair
from gpusim.analysis.timeline import Timeline
from gpusim.diagnostics import numbered, plural
from gpusim.gpus import BANK_BYTES, BANK_COUNT, SECTOR_BYTES, WARP_SIZE
from gpusim.machine.allocations import ArrayView
from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array
from gpusim.views.text import ACCENT, BAD, CHOSEN, DIM, STRONG, Lines, line, side_by_side


def _warp(timeline: Timeline, access: Access) -> tuple[Array, Array]:
    return timeline.lanes(access.offset)[None], timeline.lanes(access.mask)[None]


def _cost(timeline: Timeline, event: RecordedStep, access: Access) -> tuple[int, int]:
    """(actual, ideal)"""
    if access.region.space == "shared":
        return traffic.wavefronts(*_warp(timeline, access), access.size, may_pair(event.op.effects, access))
    touched, ideal = traffic.sectors(*_warp(timeline, access), access.size)
    return len(touched), ideal


def summary(timeline: Timeline, group: list[tuple[RecordedStep, Access]], view: ArrayView | None = None) -> str:
    """For example "a[0, 0] to a[0, 31] (2 sectors)". `view` names the elements, in place of their region."""
    region = group[0][1].region
    spans = [(offset[active], access.size) for _, access in group for offset, active in [_warp(timeline, access)]]
    ends = sorted((int(offsets.min()), int(offsets.max()) + size - 1) for offsets, size in spans)
    if len(ends) != 2 or ends[0][1] + 1 >= ends[1][0]:  # Two accesses that lie apart are told apart.
        ends = [(ends[0][0], max(last for _, last in ends))]
    text = " and ".join(" to ".join(dict.fromkeys(map((view or region).element, pair))) for pair in ends)
    if region.space not in ("global", "shared"):
        return text
    actual, ideal = map(sum, zip(*(_cost(timeline, *pair) for pair in group)))
    cost = plural(actual, "sector") if region.space == "global" else f"{actual} pass{'es' * (actual != 1)}"
    cost += f" in {len(group)} accesses" if group[1:] else ""
    return f"{text} ({cost}{f', where {ideal} could do' if ideal < actual else ''})"


def picture(timeline: Timeline, event: RecordedStep, access: Access, lane: int, width: int) -> Lines:
    title = line(
        (f"{access.region.space} {access.kind}", STRONG),
        f", {access.size} B each: ",
        summary(timeline, [(event, access)]),
    )
    if access.region.space == "shared":
        return [title, *_banks(timeline, event, access, lane, width)]
    return [title, *_sectors(timeline, access, lane, width)] if access.region.space == "global" else [title]


def _sectors(timeline: Timeline, access: Access, lane: int, width: int) -> Lines:
    """A row for each 32-byte sector, and a character for every two bytes."""
    (offset,), (active,) = _warp(timeline, access)
    sectors = np.unique(offset[active] // SECTOR_BYTES).tolist()
    names = [access.region.element(sector * SECTOR_BYTES) for sector in sectors]
    rows = []
    for sector, name in zip(sectors, names):
        row = line(f" {name:>{max(map(len, names))}} ")
        for byte in range(sector * SECTOR_BYTES, (sector + 1) * SECTOR_BYTES, 2):
            users = active & (offset <= byte + 1) & (byte < offset + access.size)
            row.append(*(("▓", STRONG) if users[lane] else ("█", ACCENT) if users.any() else ("·", DIM)))
        rows.append(
            row.append(f" {numbered('lane', np.flatnonzero(active & (offset // SECTOR_BYTES == sector)).tolist())}")
        )
    half = (len(rows) + 1) // 2
    return (
        side_by_side(rows[:half], rows[half:], gap=" ")
        if len(rows) > 2 and 2 * max(r.cell_len for r in rows) < width
        else rows
    )


def bank_passes(timeline: Timeline, event: RecordedStep, access: Access) -> list[tuple[bool, list[list[int]]]]:
    """For each pass: whether a conflict made it necessary, and the lanes that each bank serves in it."""
    offset, active = _warp(timeline, access)
    group = int(traffic.group_sizes(offset, active, access.size, may_pair(event.op.effects, access))[0])
    passes: list[tuple[bool, list[list[int]]]] = []
    for first in range(0, WARP_SIZE, group):
        queues: list[dict[int, list[int]]] = [{} for _ in range(BANK_COUNT)]
        for user in (first + np.flatnonzero(active[0, first : first + group])).tolist():
            start = int(offset[0, user])
            for word in range(start // BANK_BYTES, (start + access.size - 1) // BANK_BYTES + 1):
                queues[word % BANK_COUNT].setdefault(word, []).append(user)
        for turn in range(max(map(len, queues))):
            passes.append((turn > 0, [[*queue.values(), *[[]] * (turn + 1)][turn] for queue in queues]))
    return passes


def _banks(timeline: Timeline, event: RecordedStep, access: Access, lane: int, width: int) -> Lines:
    """A column for each bank and a row for each pass. A cell has the first lane that wants that word."""
    passes = bank_passes(timeline, event, access)
    rows, across = [], BANK_COUNT if width >= 20 + 3 * BANK_COUNT else BANK_COUNT // 2
    for banks in (range(first, first + across) for first in range(0, BANK_COUNT, across)):
        shown = [(number, *each) for number, each in enumerate(passes, 1) if any(each[1][bank] for bank in banks)]
        rows += [line(("bank   " + "".join(f"{bank:>3}" for bank in banks), DIM))] * bool(shown)
        for number, conflict, users in shown:
            cells = [
                (f"{users[bank][0]:>3}", CHOSEN if lane in users[bank] else BAD if conflict else ACCENT)
                if users[bank]
                else ("  ·", DIM)
                for bank in banks
            ]
            rows.append(line((f"pass {number:<2}", DIM), *cells, ("  ◀ conflict" * conflict, BAD)))
    return rows
