"""Why a matrix times a vector wastes most of a tensor core's MMA, from a run of a real kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpusim.analysis.profile import share
from gpusim.analysis.timeline import Timeline, landmark
from gpusim.diagnostics import plural
from gpusim.gpus import WARP_SIZE
from gpusim.layout.fragments import MmaAtom
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array
from gpusim.runtime.inspection import measure, record
from gpusim.views.fragments import values_of
from gpusim.views.text import CHANGED, DIM, STRONG, Lines, decimal, line, paragraph, side_by_side

_MOST_ROWS = 16


@dataclass(frozen=True)
class Waste:
    """The last MMA of one warp, or warpgroup, of a GEMV, and the share of all the kernel's MMAs that was used."""

    kernel: str
    vectors: int
    atom: MmaAtom
    results: Array
    """D, as (m, n)."""
    used: Array
    """True where an element of D goes on to reach memory."""
    counters: dict[str, float]

    @classmethod
    def measured(cls, kernel: str, job: Job, atom: MmaAtom, vectors: int) -> Waste:
        """The kernel's MMAs are `atom`s. Each warp of a warpgroup has some of D's rows."""
        recording = record(job, 0)
        warps = [Timeline(recording, warp) for warp in range(atom.threads // WARP_SIZE)]
        event = next(event for event in reversed(warps[0].events) if landmark(event) == "mma")
        results = np.concatenate([values_of(warp, event, "d") for warp in warps])
        used = np.concatenate(recording.mma_used[event.time][: len(warps)])
        counters = {name: count for name, count in measure(job).totals.items() if name.startswith("mma_")}
        return cls(kernel, vectors, atom, results, used, counters)

    @property
    def fraction(self) -> float:
        return self.counters["mma_useful_fraction"]

    @property
    def verdict(self) -> str:
        return f"{share(self.fraction)} useful, {share(1 - self.fraction)} wasted."

    @property
    def reason(self) -> str:
        columns, idle = self.atom.n, self.atom.n - self.vectors
        rule = f"A tensor core's MMA instruction always multiplies by {columns} columns"
        if self.atom.threads > WARP_SIZE:
            rule = f"Hopper's wgmma multiplies by {columns} columns or more"
        if not idle:
            return f"{rule}. With N = {self.vectors}, each holds a vector of its own."
        return (
            f"{rule}; it has no narrower form. "
            f"With N = {self.vectors} you have {plural(self.vectors, 'vector')} to put there, "
            f"so the other {plural(idle, 'column')} hold{'s' * (idle == 1)} filler. "
            "Their results are computed all the same, and then thrown away."
        )

    @property
    def measurement(self) -> str:
        done, atom = int(self.counters["mma_operations"]) // 2, self.atom
        return (
            f"{self.kernel} ran {plural(done // (atom.m * atom.n * atom.k), 'MMA')}, which is {done:,} "
            f"multiply-adds. {round(done * self.fraction):,} of them reached y: {share(self.fraction)}."
        )

    def remedy(self, command: str = "") -> str:
        """With a `command`, it also says how to see the other extreme."""
        columns = self.atom.n
        if self.vectors == columns:
            compare = f" Compare `{command} --n 1`." if command else ""
            return f"Nothing: these are the same MMAs that one vector needs.{compare}"
        see = f" See `{command} --n {columns}`." if command else ""
        return (
            f"Batch {columns} vectors, one in each column: the same MMAs and the same reading of A then give "
            f"{columns} results.{see} With only one vector, a plain warp reduction (hgemv_k32_f16) does as well: "
            "GEMV is limited by reading A, so the idle columns cost no time."
        )


def _product(waste: Waste) -> Lines:
    """A × B = D, with a mark for each element that matters."""
    atom, used = waste.atom, waste.used

    def block(title: str, note: str, cells: Array, kept: str, gap: str = " ") -> Lines:
        marks = [
            line(gap).join(line((kept, CHANGED) if cell else ("·", DIM)) for cell in row) for row in cells[:_MOST_ROWS]
        ]
        return [line((title, STRONG)), line((note, DIM)), *marks]

    def sign(text: str) -> Lines:
        return [*[line()] * (atom.k // 2 + 1), line((text, STRONG))]

    columns = "" if waste.vectors == 1 else f", 0:{waste.vectors}"
    rows = side_by_side(
        block(f"A: {atom.m} x {atom.k}", "a matrix tile", np.ones((atom.m, atom.k), bool), "a", ""),
        sign("×"),
        block(f"B: {atom.k} x {atom.n}", "a vector a column", np.broadcast_to(used.any(axis=0), (atom.k, atom.n)), "x"),
        sign("="),
        block(f"D: {atom.m} x {atom.n}", "█ kept · dropped", used, "█"),
        [line(), line(), *(line((f"→ y[{row}{columns}]", DIM)) for row in range(min(atom.m, _MOST_ROWS)))],
        gap=" ",
    )
    if atom.m > _MOST_ROWS:
        rows.append(line((f"⋮  rows {_MOST_ROWS} to {atom.m - 1}, which the warpgroup's other warps hold", DIM)))
    return rows


def picture(waste: Waste, command: str) -> Lines:
    first_row = [
        line((decimal(value, 6), CHANGED) if keep else (f"({decimal(value, 6)})", DIM))
        for value, keep in zip(waste.results[0], waste.used[0])
    ]
    return [
        line((f"Matrix times {plural(waste.vectors, 'vector')} on a tensor core: {waste.verdict}", STRONG)),
        *paragraph(waste.reason, 80),
        line(),
        *_product(waste),
        line(),
        line(("Row 0 of D: ", STRONG), line(" ").join(first_row)),
        *paragraph(waste.measurement, 80, first="Measured:   "),
        *paragraph(waste.remedy(command), 80, first="What to do: "),
    ]
