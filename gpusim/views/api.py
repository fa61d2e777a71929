"""`gpusim.profile`, `trace`, `step` and `why`, and what they return."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from gpusim.analysis.recording import Recording
from gpusim.diagnostics import Finding
from gpusim.notebook import is_notebook
from gpusim.numerics.formats import FORMATS, Array
from gpusim.runtime import context
from gpusim.runtime.inspection import explain, first_breakpoint, record, record_notable
from gpusim.runtime.launch import Launch, job_of
from gpusim.views import screen
from gpusim.views.cursor import Cursor
from gpusim.views.keys import Stepper
from gpusim.views.moment import Moment
from gpusim.views.page.schema import StepPage
from gpusim.views.sentences import sentence
from gpusim.views.text import Lines, Shown, for_standard_output, plain
from gpusim.views.tree import Tree

if TYPE_CHECKING:
    from gpusim.runtime.profiling import Profiled

MOST_PRINTED_STEPS = 400


class Profile(Shown):
    """A launch's counters, which docs/profile.md lists. It prints with its predicted time, and what to try first."""

    def __init__(self, name: str, profiled: Profiled) -> None:
        self._name, self._profiled, measured = name, profiled, profiled.measured
        self.totals: dict[str, float] = measured.totals
        self.lines: dict[tuple[str, int], dict[str, float]] = {(p.file, p.line): f for p, f in measured.lines.items()}
        """The counts of each (file, line)."""

    @property
    def verdict(self) -> str:
        from gpusim.views.advice import verdict

        return " ".join(verdict(self._profiled))

    def _lines(self, width: int) -> Lines:
        from gpusim.views.profile import Detail, report

        return report({self._name: self._profiled}, width, Detail(counters=True))


def profile(launch: Launch, *, exact: bool = True) -> Profile:
    """Count a launch's instructions, memory traffic and useful MMA work.

    With `exact=False`, a large launch's counts are scaled up from a sample of its blocks and loop trips.
    """
    from gpusim.runtime.profiling import profile_job

    return Profile(launch.name, profile_job(job_of(launch), exact, context.current().observers))


class TraceStep(Shown):
    """One source line, as one warp runs it."""

    def __init__(self, moment: Moment, number: int) -> None:
        self._moment, self._number = moment, number
        self.file, self.line = moment.place.file, moment.place.line

    @property
    def source(self) -> str:
        return self._moment.place.text.strip()

    @property
    def lanes(self) -> list[str]:
        """The state of each lane: "active", "masked", "waiting", "exited" or "absent"."""
        return list(self._moment.states)

    @property
    def variables(self) -> dict[str, Array]:
        """After the step: each variable in the 32 lanes, masked where it has no value or an undefined one.

        A Python `half2` is (32, 2). A C++ struct or local array has an entry for each number, such as "v.x" or "a[2]".
        """
        arrays: dict[str, Array] = {}
        for name, version in self._moment.variables.items():
            values, missing = version.values.copy(), ~version.assigned | version.garbage
            if version.type.endswith("f16x2"):
                values, missing = (
                    values[:, None].view(FORMATS[version.type[:-2]].dtype),
                    np.stack([missing] * 2, axis=1),
                )
            arrays[name] = np.ma.masked_array(values, missing) if missing.any() else values
        return arrays

    @property
    def types(self) -> dict[str, str]:
        """Of every variable in scope, as its source spells them."""
        return {local.name: local.declared for local in self._moment.locals}

    @property
    def stack(self) -> list[tuple[str, int]]:
        """For each function that it is in, from the innermost out: its name, if that is known, and its line."""
        return [(call.function, call.place.line) for call in self._moment.stack]

    @property
    def changed(self) -> list[str]:
        return list(self._moment.changed)

    @property
    def shuffle_sources(self) -> list[int] | None:
        """If the step shuffles, the lane that each lane reads."""
        return None if self._moment.round is None else [int(lane) for lane in self._moment.round.source]

    @property
    def summary(self) -> str:
        return sentence(self._moment)

    def _lines(self, width: int) -> Lines:
        return screen.entry(self._moment, self._number, width)


class Trace(Shown, Sequence[TraceStep]):
    """The steps of one warp."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, recording = cursor, cursor.timeline.recording
        self.cut: bool = recording.cut
        """Whether the run was too long, so that the steps stop before its end."""
        self.findings: list[Finding] = recording.all_findings

    def __len__(self) -> int:
        return len(self._cursor.timeline.steps)

    @overload
    def __getitem__(self, index: int) -> TraceStep: ...
    @overload
    def __getitem__(self, index: slice) -> list[TraceStep]: ...
    def __getitem__(self, index: int | slice) -> TraceStep | list[TraceStep]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        timeline = self._cursor.timeline
        return TraceStep(Moment(timeline, timeline.steps[index], printed=self._cursor.printed), index % len(self))

    def _lines(self, width: int) -> Lines:
        return screen.listing(self._cursor, width, MOST_PRINTED_STEPS)


def trace(launch: Launch, block: int = 0, *, warp: int = 0, optimised: bool = False) -> Trace:
    """Record one block, given by its linear index, and return the steps of one of its warps.

    C++ is shown in its debug build, unless `optimised` is set.
    """
    recording = recording_of(launch, block, optimised)
    return Trace(Cursor(launch.name, recording, warp))


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


def page_of(cursor: Cursor) -> StepPage:
    from gpusim.views.page.steps import page

    return page(cursor)


def browse(cursor: Cursor) -> None:
    """The stepper: in a notebook as a page, and with no terminal as text."""
    if is_notebook():
        from gpusim.views.page.notebook import show

        show(page_of(cursor), plain(screen.listing(cursor, 80, MOST_PRINTED_STEPS)))
        return
    if not has_terminal():
        print(for_standard_output(plain(screen.listing(cursor, 80, MOST_PRINTED_STEPS))))
        return
    import asyncio

    from gpusim.views.app import StepperApp

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        cursor.prepare()
        gc.freeze()  # A recording is many small objects, and collecting among them would delay some keys.
        try:
            StepperApp(Stepper(cursor)).run()
        finally:
            gc.unfreeze()
    else:  # The caller's event loop owns this thread.
        print(for_standard_output(plain(screen.listing(cursor, 80, MOST_PRINTED_STEPS))))


def recording_of(launch: Launch, block: int | None, optimised: bool = False) -> Recording:
    job, debug = job_of(launch), not optimised
    return record_notable(job, debug) if block is None else record(job, block, debug)


def step(
    launch: Launch,
    block: int | None = None,
    *,
    warp: int | None = None,
    lane: int | None = None,
    optimised: bool = False,
) -> None:
    """Open the stepper: at the fault if the launch has one, and otherwise at the start of block 0."""
    recording = recording_of(launch, block, optimised)
    browse(Cursor(launch.name, recording, warp, lane))


def stop_at_breakpoint(launch: Launch) -> None:
    """Open the stepper if the launch reaches a `breakpoint()`. `runtime/context.py` names it as the debugger."""
    if (block := first_breakpoint(job_of(launch))) is not None:
        step(launch, block)


class Explanation(Shown):
    """Where one output came from."""

    def __init__(self, tree: Tree, depth: int) -> None:
        self._tree, self._depth = tree, depth
        self.value: Any = tree.root.value
        self.inputs: list[str] = sorted({node.label for node in tree.nodes if node.kind == "input"})
        """The elements and parameters that it depends on."""
        self.errors: list[float] = [float(node.rounding.error or 0) for node in tree.rounded if node.rounding]
        """Of each inexact rounding: the rounded result less the exact one."""
        self.lost_addends = len(tree.lost)

    def _lines(self, width: int) -> Lines:
        return self._tree.lines(width, self._depth)


def why(launch: Launch, element: str, *, depth: int = 1, block: int = 0) -> Explanation:
    """The loads, shuffles and roundings behind an element such as "y[3]". A larger `depth` folds less.

    For an element of a shared array, `block` says whose.
    """
    return Explanation(Tree(explain(job_of(launch), element, block)), depth)
