"""How much of a recording goes into a page, and the sentences that say what does not."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate

from gpusim.analysis.timeline import Timeline
from gpusim.diagnostics import numbered
from gpusim.views.cursor import Cursor
from gpusim.views.screen import CUT

# Steps and instructions are counted over all the page's warps.
MOST_STEPS, MOST_INSTRUCTIONS = 3_000, 20_000
MOST_STEPS_FOR_EVERY_LANE = 300
MOST_INSTRUCTIONS_TO_STEP_BY = 2_000
MOST_VARIABLES = 100
MOST_ARRAYS = 6
MOST_CELLS, MOST_COLUMNS = 2_048, 64
"""Of an array that is drawn whole."""
MOST_ACCESSES = 4
"""Of one step, whose sectors or banks are drawn."""


@dataclass
class Selection:
    steps: dict[Timeline, range]
    """The numbers of the steps that are kept, for each warp that is."""
    with_every_lane: list[Timeline] = field(default_factory=list)
    """The warps that have a sentence for each lane at each step."""
    cuts: list[str] = field(default_factory=list)
    simplified: list[str] = field(default_factory=list)

    @property
    def step_count(self) -> int:
        return sum(map(len, self.steps.values()))

    @property
    def instruction_count(self) -> int:
        return sum(warp.steps[kept[-1]].stop - warp.steps[kept[0]].start for warp, kept in self.steps.items())

    @property
    def fits(self) -> bool:
        return self.step_count <= MOST_STEPS and self.instruction_count <= MOST_INSTRUCTIONS

    @property
    def has_instructions(self) -> bool:
        return self.instruction_count <= MOST_INSTRUCTIONS_TO_STEP_BY


def _around(timeline: Timeline, step: int) -> range:
    """As many steps as fit, growing outwards from that one."""
    kept = range(step, step + 1)
    while True:
        wider = range(max(kept.start - 1, 0), min(kept.stop + 1, len(timeline.steps)))
        if wider == kept or not Selection({timeline: wider}).fits:
            return kept
        kept = wider


def _fitting(cursor: Cursor) -> tuple[dict[Timeline, range], list[int]]:
    """The cursor's warp, or as much of it as fits; and then the other warps in turn, for as long as they fit whole.

    Also returns the warps that are left out.
    """
    mine, warps = cursor.timeline, cursor.job.geometry.warps
    steps = {mine: _around(mine, cursor.step)}
    left_out = [(mine.warp + offset) % warps for offset in range(1, warps)]
    while len(steps[mine]) == len(mine.steps) and left_out:
        other = Timeline(mine.recording, left_out[0], mine.history)
        more = steps | {other: range(len(other.steps))} if other.steps else steps
        if not Selection(more).fits:
            break
        steps, left_out = more, left_out[1:]
    return steps, left_out


def select(cursor: Cursor) -> Selection:
    mine, (steps, left_out) = cursor.timeline, _fitting(cursor)
    selection = Selection(dict(sorted(steps.items(), key=lambda item: item[0].warp)))
    limit = f"A page holds up to {MOST_STEPS:,} steps or {MOST_INSTRUCTIONS:,} instructions"
    if len(steps[mine]) < len(mine.steps):
        kept = f"steps {steps[mine].start + 1:,} to {steps[mine].stop:,} of warp {mine.warp}'s {len(mine.steps):,}"
        others = ", and no other warp" if left_out else ""
        selection.cuts.append(f"{limit}, so this one has {kept}{others}. Choose others with `--step` and `--warp`.")
    elif left_out:
        selection.cuts.append(f"{limit}, so this one lacks {numbered('warp', left_out)}. Choose with `--warp`.")
    if mine.recording.cut:
        selection.cuts.append(CUT.replace("here, ", ""))
    counts = accumulate(map(len, steps.values()))
    selection.with_every_lane = [warp for warp, count in zip(steps, counts) if count <= MOST_STEPS_FOR_EVERY_LANE]
    if plainer := [warp.warp for warp in steps if warp not in selection.with_every_lane]:
        selection.simplified.append(
            f"In {numbered('warp', plainer)}, sentences and roundings are lane {cursor.lane}'s, except at shuffles."
        )
    if not selection.has_instructions:
        selection.simplified.append("The recording is too long to step through by instruction.")
    return selection
