"""The roofline, once for each level of memory: a kernel that reuses data at one level asks less of the next."""

import math
from typing import NamedTuple

from gpusim.gpus import BANK_BYTES, BANK_COUNT, SECTOR_BYTES, Gpu
from gpusim.runtime.profiling import Profiled
from gpusim.timing.constants import constants_of
from gpusim.views.advice import number, operations
from gpusim.views.text import CHANGED, DIM, STRONG, Lines, line, paragraph, side_by_side, size, table

_LOWEST_DECADE, _DECADES = -1, 4
"""Across, from 0.1 to 1,000 operations a byte."""
_ROWS_PER_DECADE, _MOST_DECADES_DOWN = 2, 5
_MARGINS = 14


class _Level(NamedTuple):
    title: str
    field: str
    """Its name in a prediction's traffic."""
    bytes_per_second: float


def _levels(gpu: Gpu) -> list[_Level]:
    constants = constants_of(gpu)
    on_chip = BANK_COUNT * BANK_BYTES * gpu.sms * constants.megahertz * 1e6
    return [
        _Level("shared", "shared", on_chip),
        _Level("L1", "l1", on_chip),
        _Level("L2", "l2", SECTOR_BYTES / constants.l2_read_sector_ps * 1e12),
        _Level("DRAM", "dram", gpu.dram_bytes_per_second),
    ]


def _bytes(profile: Profiled, level: _Level) -> float:
    return float(getattr(profile.prediction._traffic, level.field))


def _rate(profile: Profiled) -> float:
    return 1e6 * operations(profile) / profile.prediction.microseconds


class _Axes(NamedTuple):
    """Both are logarithmic."""

    columns: int
    top: int
    bottom: int
    """The powers of ten of the highest and the lowest rate."""

    @property
    def rows(self) -> int:
        return _ROWS_PER_DECADE * (self.top - self.bottom) + 1

    def row(self, rate: float) -> int:
        return round(_ROWS_PER_DECADE * (self.top - math.log10(rate)))

    def column(self, intensity: float) -> int:
        decades = min(max(math.log10(intensity) - _LOWEST_DECADE, 0), _DECADES)
        return round(decades / _DECADES * (self.columns - 1))


def _panel(level: _Level, marked: dict[str, Profiled], peaks: list[float], axes: _Axes) -> Lines:
    cells = [[(" ", "")] * axes.columns for _ in range(axes.rows)]
    for x in range(axes.columns):
        fed = 10 ** (_LOWEST_DECADE + _DECADES * x / (axes.columns - 1)) * level.bytes_per_second
        for peak in peaks:
            if (y := axes.row(min(fed, peak))) < axes.rows:
                cells[y][x] = ("·" if fed < peak else "─", DIM)
    for mark, profile in marked.items():
        if level.field == "shared" and not _bytes(profile, level):
            continue
        x = axes.column(operations(profile) / max(_bytes(profile, level), 1e-9))
        row = cells[min(max(axes.row(_rate(profile)), 0), axes.rows - 1)]
        row[x] = ("*" if row[x][1] == CHANGED or len(mark) > 1 else mark, CHANGED)
    ticks = "0.1" + "10".center(axes.columns - 6) + " 1k"
    return [
        line((f" {level.title}", STRONG)),
        *(line(("│", DIM), *row) for row in cells),
        line(("└" + "─" * axes.columns, DIM)),
        line((f" {ticks}", DIM)),
    ]


def _served(marked: dict[str, Profiled], levels: list[_Level]) -> Lines:
    def cell(profile: Profiled, level: _Level) -> str:
        nbytes = _bytes(profile, level)
        return f"{size(nbytes)} ({number(operations(profile) / nbytes)})" if nbytes >= 1 else "none"

    rows = [[mark, *(cell(profile, level) for level in levels)] for mark, profile in marked.items()]
    return table([["", *(level.title for level in levels)], *rows])


def roofline(marked: dict[str, Profiled], width: int) -> Lines:
    """`marked` has each profile by the mark that stands for it in the chart. Each must have some arithmetic."""
    profiles, gpu = marked.values(), next(iter(marked.values())).measured.occupancy.gpu
    levels = [level for level in _levels(gpu) if level.field != "shared" or any(_bytes(p, level) for p in profiles)]
    uses_mma = any(profile.measured.totals["mma_instructions"] for profile in profiles)
    peaks = {"f32": gpu.f32_flops} | ({"tensor": gpu.tensor_flops} if uses_mma else {})
    top = math.ceil(math.log10(max(peaks.values())))
    lowest = math.floor(math.log10(min(map(_rate, profiles))))
    axes = _Axes(
        max((width - _MARGINS) // len(levels) - 2, 9), top, max(min(lowest, top - 3), top - _MOST_DECADES_DOWN)
    )

    rates = {axes.row(10**power): f"{10.0 ** (power - 12):g}" for power in range(axes.bottom, top + 1)}
    roofs = {axes.row(peak): name for name, peak in peaks.items()}
    left = [line(("TFLOP/s", DIM)), *(line((rates.get(y, "").rjust(7), DIM)) for y in range(axes.rows))]
    right = [line(), *(line((roofs.get(y, ""), DIM)) for y in range(axes.rows))]
    panels = [_panel(level, marked, list(peaks.values()), axes) for level in levels]
    caption = (
        "Across: operations for each byte that a level serves. Below are those bytes, and that ratio. "
        "L1 serves what threads ask of global memory."
    )
    return [*side_by_side(left, *panels, right, gap=" "), *paragraph(caption, width, DIM), *_served(marked, levels)]
