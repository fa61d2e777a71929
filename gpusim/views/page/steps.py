"""The data of the stepper's page: the moments that the terminal draws, for the warps of one block."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from gpusim.analysis.timeline import Timeline, landmark
from gpusim.gpus import WARP_SIZE
from gpusim.ptx.printer import format_instruction
from gpusim.views.cursor import Cursor
from gpusim.views.moment import Moment
from gpusim.views.page import close_ups, schema
from gpusim.views.page.arrays import Arrays
from gpusim.views.page.findings import finding_html
from gpusim.views.page.limits import MOST_ACCESSES, MOST_ARRAYS, Selection, select
from gpusim.views.page.schema import Index, Table
from gpusim.views.page.sources import highlighted
from gpusim.views.page.values import Values
from gpusim.views.page.variables import Variables
from gpusim.views.screen import Panes, build_name, build_note, focus
from gpusim.views.sentences import sentence
from gpusim.views.text import printable


def _seen_from(moment: Moment, lane: int) -> Moment:
    """The same moment from another lane. Its variables are the same, and slow to find, so their caches are copied."""
    other = replace(moment, lane=lane)
    vars(other).update({name: getattr(moment, name) for name in ("locals", "variables", "by_age", "accesses")})
    return other


class _Writer:
    """Turns moments into data, and fills the tables that they refer to."""

    def __init__(self, cursor: Cursor, selection: Selection) -> None:
        self.cursor, self.selection = cursor, selection
        self.findings = cursor.timeline.recording.all_findings
        self.values = Values()
        self.texts: Table[str] = Table()
        self.files: Table[str] = Table()
        self.stacks: Table[list[tuple[Index, int, str]]] = Table()
        self.variables, self.arrays = Variables(self.values), Arrays(self.values)
        self.rounds: Table[schema.Round] = Table()
        self.atoms: Table[schema.Atom] = Table()
        self.traffic: Table[schema.Traffic] = Table()
        self.pipelines: Table[schema.Pipeline] = Table()
        self.roundings: Table[schema.Rounding] = Table()

    def warp(self, timeline: Timeline, numbers: range) -> schema.Warp:
        first = Moment(timeline, range(0), self.cursor.lane, printed=self.cursor.printed)
        steps = [self._step(replace(first, span=timeline.steps[number])) for number in numbers]
        return schema.Warp(warp=timeline.warp, first=numbers.start, total=len(timeline.steps), steps=steps)

    def _step(self, moment: Moment) -> schema.Step:
        positions = moment.span if self.selection.has_instructions and len(moment.span) > 1 else ()
        return schema.Step(
            **self._moment(moment, moment.timeline in self.selection.with_every_lane or moment.round is not None),
            landmark="fault" if moment.fault else next(filter(None, map(landmark, moment.events)), None),
            ptx=self.texts.add("\n".join(format_instruction(event.op.instruction) for event in moment.events)),
            instructions=[self._moment(replace(moment, span=range(at, at + 1)), False) for at in positions],
        )

    def _moment(self, moment: Moment, every_lane: bool) -> schema.Moment:
        timeline, variables = moment.timeline, self.variables.at(moment)
        sentences = [sentence(moment)]
        is_about_a_lane = "lane " in sentences[0].lower() or bool(moment.roundings)
        by_lane = [moment]
        if every_lane and is_about_a_lane:
            by_lane = [_seen_from(moment, lane) for lane in range(WARP_SIZE)]
            sentences = list(map(sentence, by_lane))
        arrays = self.arrays.at(moment)
        costly = [pair for pair in moment.accesses if pair[1].region.space in ("global", "shared")]
        return schema.Moment(
            stack=self._stack(moment),
            states=self.texts.add(" ".join(moment.states)),
            sentences=[self.texts.add(text) for text in (sentences if len(set(sentences)) > 1 else sentences[:1])],
            variables=list(variables.values()),
            changed=[variables[name] for name in moment.changed if name in variables],
            newest=variables.get(focus(moment, Panes()) or ""),
            more_variables=len(moment.variables.keys() - variables.keys()),
            arrays=[self.arrays.picture(moment, array) for array in arrays[:MOST_ARRAYS]],
            more_close_ups=len(arrays[MOST_ARRAYS:]) + len(costly[MOST_ACCESSES:]),
            round=close_ups.round_index(timeline, moment.round, self.rounds, self.values) if moment.round else None,
            mma=close_ups.mma(moment, self.atoms, self.values),
            pipeline=self.pipelines.add(close_ups.pipeline(moment)) if any(moment.events[-1].pending) else None,
            traffic=[self.traffic.add(close_ups.traffic(timeline, *pair)) for pair in costly[:MOST_ACCESSES]],
            roundings={m.lane: self.roundings.add(close_ups.rounded(m.roundings[-1])) for m in by_lane if m.roundings},
            findings=[self.findings.index(each) for each in (*filter(None, [moment.fault]), *moment.findings)],
            event=timeline.numbers[moment.span[-1]],
        )

    def _stack(self, moment: Moment) -> Index:
        calls = [(call.place, call.function) for call in moment.stack] or [(moment.place, "")]
        return self.stacks.add([(self.files.add(place.file), place.line, function) for place, function in calls])

    def source_files(self) -> list[schema.SourceFile]:
        visited: dict[Index, set[int]] = defaultdict(set)
        for stack in self.stacks.items:
            for file, line, _ in stack:
                visited[file].add(line)
        return [
            schema.SourceFile(
                name=printable(Path(file).name),
                lines=highlighted(file, visited[index]),
                flagged=[place.line for finding in self.findings for place in finding.places if place.file == file],
            )
            for index, file in enumerate(self.files.items)
        ]


def page(cursor: Cursor) -> schema.StepPage:
    """The stepper's page, which opens where the cursor is."""
    selection, recording = select(cursor), cursor.timeline.recording
    writer = _Writer(cursor, selection)
    warps = [writer.warp(timeline, numbers) for timeline, numbers in selection.steps.items()]
    return schema.StepPage(
        kind="step",
        title=printable(cursor.name),
        block=recording.block,
        build=build_name(recording),
        blocks=cursor.job.geometry.blocks,
        warps=warps,
        start=(cursor.timeline.warp, cursor.step, cursor.lane),
        build_note=build_note(recording),
        differs=bool(recording.differences),
        cuts=selection.cuts,
        simplified=selection.simplified,
        files=writer.source_files(),
        findings=list(map(finding_html, writer.findings)),
        texts=writer.texts.items,
        stacks=writer.stacks.items,
        values=writer.values.values.items,
        rows=writer.values.rows.items,
        variables=writer.variables.table.items,
        windows=writer.arrays.windows.items,
        pictures=writer.arrays.pictures.items,
        touches=writer.arrays.touches.items,
        groups=writer.arrays.groups.items,
        rounds=writer.rounds.items,
        atoms=writer.atoms.items,
        traffic=writer.traffic.items,
        pipelines=writer.pipelines.items,
        roundings=writer.roundings.items,
    )
