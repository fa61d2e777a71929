"""All that a page's scripts are given, as JSON. Matrices are flat lists, row after row."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, Literal, TypeAlias, TypedDict, TypeVar

Index: TypeAlias = int
"""A position in one of `StepPage`'s tables, which hold each repeated thing once."""

# An MMA


class Fragments(TypedDict):
    """One matrix, as a textbook writes it: A is M x K, B is K x N, and C and D are M x N."""

    letter: str
    rows: int
    columns: int
    threads: list[int] | None
    """Who holds each element. None if the matrix is in shared memory."""
    values: list[int]
    """Which of that thread's values it is."""
    per_register: int | None
    """None if the type is not known."""


class Atom(TypedDict):
    m: int
    n: int
    k: int
    threads: int
    a: Fragments
    b: Fragments
    c: Fragments


class GemvRun(TypedDict):
    results: list[str]
    used: list[bool]
    verdict: str
    reason: str
    measurement: str
    remedy: str


class MmaPage(TypedDict):
    kind: Literal["mma"]
    title: str
    atom: Atom
    facts: list[tuple[str, str]]
    runs: list[GemvRun]
    """For N = 1, 2, and so on. Empty if no GEMV uses this MMA."""
    vectors: int | None
    """With `thread` and `element`, what the page opens at."""
    thread: int | None
    element: tuple[int, int] | None


# A layout


class OffsetsPage(TypedDict):
    kind: Literal["layout"]
    title: str
    text: str
    rows: int
    columns: int
    column_step: int
    offsets: list[int]
    unswizzled: list[int] | None
    swizzle: tuple[int, int] | None
    """The lowest bit that it changes, and how many."""


class PartitionPage(TypedDict):
    kind: Literal["layout"]
    title: str
    text: str
    rows: int
    columns: int
    threads: int
    values: int
    holders: list[list[tuple[int, int]]]
    """Each (thread, value) that holds the element."""
    thread: int | None


# The stepper


class SourceFile(TypedDict):
    name: str
    lines: dict[int, list[tuple[str, str]]]
    """By number, each line's tokens as (kind, text)."""
    flagged: list[int]
    """The lines that have a finding."""


class Variable(TypedDict):
    name: str
    type: str
    register: str | None
    values: Index
    """In `rows`."""
    written: int
    """A bit for each lane that the last assignment reached."""


class Round(TypedDict):
    """A shuffle. If it has an operation, it is a round of a reduction or a scan."""

    name: str
    title: str
    operation: str | None
    sources: list[int | None]
    """The lane that each lane reads; None if it takes no part."""
    combined: int
    """A bit for each lane that uses what it read."""
    combined_at: int | None
    """The event that does so, which may be on a later line."""
    before: Index
    """In `rows`, as is `after`."""
    after: Index
    covers: list[int]
    """For each lane, a bit for each lane whose starting value is now part of its own."""
    previous: Index | None
    """In `rounds`."""


class Mma(TypedDict):
    atom: Index
    values: dict[str, Index]
    """In `rows`, for "a", "b" and "d"."""
    registers: dict[str, list[str]]
    used: list[bool] | None


class ArrayWindow(TypedDict):
    """An array, folded into rows, and the part of it that is drawn."""

    name: str
    space: str
    type: str
    shape: tuple[int, ...]
    row_length: int
    rows: list[int]
    columns: tuple[int, int]
    """The first, and how many."""
    thread: int | None
    """Whose copy it is, if the array is local."""


class ArrayPicture(TypedDict):
    window: Index
    contents: list[Index]
    """In `rows`."""
    reads: Index | None
    """In `touches`, as is `writes`."""
    writes: Index | None
    unseen: int
    """How many touched elements lie outside the window."""


class Traffic(TypedDict):
    """What one access costs: the rows are sectors of global memory, or passes through the banks of shared memory."""

    space: str
    title: str
    summary: str
    names: list[str]
    lanes: list[int]
    """For each cell, a bit for each lane that it serves."""
    conflicts: list[bool]


class Pipeline(TypedDict):
    """The block's asynchronous work."""

    barriers: list[tuple[str, int, str]]
    """Each mbarrier's name, its phase, and what that still waits for."""
    in_flight: list[str]


class Rounding(TypedDict):
    operation: str
    formula: str
    fused: bool
    exact: str
    rounded: str
    bits: tuple[str, str, str]
    ulps: float | None
    error: str
    remark: str


class Moment(TypedDict):
    """One warp, after a source line or after one of its instructions."""

    stack: Index
    """In `stacks`."""
    states: Index
    """In `texts`: each lane's state, with spaces between."""
    sentences: list[Index]
    """In `texts`: one for each lane, or one for all."""
    variables: list[Index]
    changed: list[Index]
    """Those that this moment assigned."""
    newest: Index | None
    """The one for the lanes to show."""
    more_variables: int
    """How many older ones are left out."""
    round: Index | None
    mma: Mma | None
    pipeline: Index | None
    arrays: list[Index]
    """In `pictures`."""
    traffic: list[Index]
    more_close_ups: int
    """How many arrays, and costs of accesses, are left out."""
    roundings: dict[int, Index]
    """By lane, its last one."""
    findings: list[Index]
    event: int
    """The number of its last instruction, among the whole block's."""


class Step(Moment):
    landmark: str | None
    ptx: Index
    """In `texts`: an instruction a line."""
    instructions: list[Moment]
    """Empty if there is only one, or if the recording is long."""


class Warp(TypedDict):
    warp: int
    first: int
    """The number of its first step here, from 0."""
    total: int
    """Its steps in the whole recording."""
    steps: list[Step]


class StepPage(TypedDict):
    kind: Literal["step"]
    title: str
    block: int
    blocks: int
    build: str
    """For C++, which build is shown."""
    build_note: str
    differs: bool
    """Whether its results differ from the optimised build's."""
    warps: list[Warp]
    start: tuple[int, int, int]
    """The (warp, step, lane) that it opens at."""
    cuts: list[str]
    """A sentence on each part of the run that the page lacks."""
    simplified: list[str]
    """A sentence on each detail that it lacks."""
    files: list[SourceFile]
    findings: list[str]
    """As HTML, with the user's text escaped."""
    texts: list[str]
    stacks: list[list[tuple[Index, int, str]]]
    """Each call as (file, line, function), the innermost first."""
    values: list[tuple[str, str, str]]
    """A value in decimal, in short, and its bits in hex. "?" is garbage, and "…" a copy in flight."""
    rows: list[list[Index | None]]
    """Of `values`. None stands for no value."""
    variables: list[Variable]
    rounds: list[Round]
    atoms: list[Atom]
    windows: list[ArrayWindow]
    pictures: list[ArrayPicture]
    touches: list[dict[int, Index]]
    """From an element's row-major index to one of `groups`."""
    groups: list[list[int]]
    """Of threads."""
    traffic: list[Traffic]
    pipelines: list[Pipeline]
    roundings: list[Rounding]


Page: TypeAlias = MmaPage | OffsetsPage | PartitionPage | StepPage

Item = TypeVar("Item")


class Table(Generic[Item]):
    """A list that holds each item once."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.indices: dict[Hashable, Index] = {}

    def add(self, item: Item, key: Hashable = None) -> Index:
        """Items are the same if their keys are; without a key, if they print alike."""
        index = self.indices.setdefault(repr(item) if key is None else key, len(self.items))
        if index == len(self.items):
            self.items.append(item)
        return index
