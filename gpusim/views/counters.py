"""Profiles: totals side by side, counters by line, and how blocks land on SMs."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.profile import Measured, share
from gpusim.diagnostics import Place, plural
from gpusim.gpus import WARP_SIZE
from gpusim.views.advice import number
from gpusim.views.text import ACCENT, CHANGED, DIM, Lines, fitted, line, paragraph, printable, size, table

Figures = dict[str, float]
"""Counters by name, of a whole launch or of one source line."""
Formatter = Callable[[Figures], str]
"""Gives the text of one cell of a table, or "" if there is nothing to show."""

_KINDS = ("load", "store", "atomic")
_LEAST_CODE_WIDTH = 16


def _amount(count: float) -> str:
    """From ten million on, three digits and a prefix."""
    prefixes = [
        (10**power, prefix) for power, prefix in ((15, "P"), (12, "T"), (9, "G"), (6, "M")) if count >= 10**power
    ]
    return f"{number(count / prefixes[0][0])} {prefixes[0][1]}" if count >= 1e7 else f"{count:,}"


def _count(name: str) -> Formatter:
    return lambda figures: _amount(figures[name]) if figures[name] else ""


def _bytes(name: str) -> Formatter:
    return lambda figures: size(figures[name]) if figures[name] else ""


def _sectors(*kinds: str) -> Formatter:
    def text(figures: Figures) -> str:
        actual = sum(figures[f"global_{kind}_sectors"] for kind in kinds)
        ideal = sum(figures[f"global_{kind}_sectors_ideal"] for kind in kinds)
        return f"{_amount(actual)} ({_amount(ideal)})" if actual else ""

    return text


def _wavefronts(*kinds: str) -> Formatter:
    def text(figures: Figures) -> str:
        actual = sum(figures[f"shared_{kind}_wavefronts"] for kind in kinds)
        conflicts = sum(figures[f"shared_{kind}_bank_conflicts"] for kind in kinds)
        return f"{_amount(actual)} ({_amount(actual - conflicts)})" if actual else ""

    return text


def _mma(name: str) -> Formatter:
    return lambda figures: share(figures[f"mma_{name}_fraction"]) if figures["mma_instructions"] else ""


def _lanes(figures: Figures) -> str:
    return f"{WARP_SIZE * figures['active_lane_fraction']:.1f}"


def _bank_conflicts(kind: str) -> Formatter:
    """Unlike other counts, 0 is shown if there are any such accesses."""
    return lambda figures: (
        _amount(figures[f"shared_{kind}_bank_conflicts"]) if figures[f"shared_{kind}_requests"] else ""
    )


def _with_collisions(figures: Figures) -> str:
    estimate = figures["shared_store_wavefronts_estimate"]
    return _amount(estimate) if estimate > figures["shared_store_wavefronts"] else ""


def _memory_rows() -> dict[str, Formatter]:
    rows = {}
    for kind in _KINDS:
        rows[f"global {kind} requests"] = _count(f"global_{kind}_requests")
        rows[f"  {kind} sectors (ideal)"] = _sectors(kind)
    for kind in _KINDS:
        rows[f"shared {kind} wavefronts (ideal)"] = _wavefronts(kind)
        rows[f"  {kind} bank conflicts"] = _bank_conflicts(kind)
        if kind == "store":
            rows["  wavefronts on a busy SM, about"] = _with_collisions
    return rows


_TOTALS: dict[str, Formatter] = {
    "warp instructions": _count("instructions"),
    "active lanes, of 32": _lanes,
    "divergent branches": lambda f: f"{_amount(f['divergent_branches'])} of {_amount(f['branches'])}",
    **_memory_rows(),
    "  conflicts in ldmatrix": _count("ldmatrix_bank_conflicts"),
    "MMA instructions": _count("mma_instructions"),
    "  useful": _mma("useful"),
    "  idle columns": _mma("idle_column"),
    "  padded rows": _mma("padded_row"),
    "operations": lambda f: _amount(f["float_operations"] + f["mma_operations"]),
    "traffic: registers": _bytes("register_bytes"),
    "  shared memory": _bytes("shared_bytes"),
    "  local memory": _bytes("local_bytes"),
    "  global memory": _bytes("global_bytes"),
    "  its sectors": _bytes("l2_bytes"),
    "  distinct sectors": _bytes("dram_bytes_least"),
    "blocks": _count("blocks"),
    "SMs with work": _count("sms_used"),
    "occupancy limit": lambda f: f"{f['occupancy_estimate']:.0%}",
    "GPU's warp slots filled": lambda f: f"{f['gpu_fill_fraction']:.1%}",
}
_BY_LINE: dict[str, Formatter] = {
    "instr.": _count("instructions"),
    "lanes": _lanes,
    "diverge": _count("divergent_branches"),
    "sectors (ideal)": _sectors(*_KINDS),
    "wavefronts (ideal)": _wavefronts(*_KINDS),
    "MMA": _mma("useful"),
}


def totals(profiles: dict[str, Measured], width: int) -> Lines:
    """A table with a column for each profile. If that is too wide, it is split into several."""
    rows = [["", *map(printable, profiles)]]
    for label, formatter in _TOTALS.items():
        cells = [formatter(profile.totals) for profile in profiles.values()]
        if any(cells):
            rows.append([label, *(cell or "–" for cell in cells)])
    lines = table(rows)
    if max(row.cell_len for row in lines) <= width or len(profiles) == 1:
        return lines
    items = list(profiles.items())
    half = (len(items) + 1) // 2
    return [*totals(dict(items[:half]), width), line(), *totals(dict(items[half:]), width)]


def by_line(profile: Measured, time_shares: Mapping[Place, float], width: int) -> Lines:
    """Each source line's share of the time and its counters, followed by its code."""
    places = list(profile.lines)
    columns = {name: text for name, text in _BY_LINE.items() if any(text(profile.lines[place]) for place in places)}
    cells = [
        [
            str(place.line),
            f"{time_shares.get(place, 0):.0%}",
            *(text(profile.lines[place]) for text in columns.values()),
        ]
        for place in places
    ]
    rows = table([["line", "time", *columns], *cells], left=0)
    table_width = max(row.cell_len for row in rows)

    lines = [rows[0]]
    file = ""
    for place, row in zip(places, rows[1:]):
        if place.file != file:
            file = place.file
            lines.append(line((printable(Path(file).name), ACCENT)))
        code = (printable(place.text.strip()), DIM)
        if width - table_width >= _LEAST_CODE_WIDTH:
            lines.append(fitted(line(fitted(row, table_width), "  ", code), width))
        else:
            lines += [row, fitted(line("      ", code), width)]
    return lines


def _block_count(count: int) -> tuple[str, str]:
    """One character, and its style."""
    if count == 0:
        return "·", DIM
    return str(count) if count < 10 else "+", CHANGED


def placement(occupancy: Occupancy, width: int) -> Lines:
    """How many blocks each SM starts with, and which warps each scheduler of SM 0 gets."""
    gpu = occupancy.gpu
    counts = [len(occupancy.resident_blocks(sm)) for sm in range(gpu.sms)]
    row_count = math.ceil(gpu.sms / max(width - 4, 1))
    across = math.ceil(gpu.sms / row_count)  # so that the rows are about equally long
    registers = f"about {occupancy.registers}" if occupancy.is_estimate else occupancy.registers
    text = (
        f"{plural(occupancy.blocks, 'block')} of {plural(occupancy.warps_per_block, 'warp')} "
        f"on {gpu.sms} SMs. An SM holds "
        f"{occupancy.blocks_per_sm} at once, limited by {occupancy.limiter} ({registers} registers a thread), "
        f"so that is {occupancy.waves:.3g} waves. Blocks on each SM at first:"
    )
    rows = paragraph(text, width)
    for first in range(0, gpu.sms, across):
        rows.append(line("  ", *map(_block_count, counts[first : first + across])))
    for index, warps in enumerate(occupancy.schedulers(0)):
        names = " ".join(f"b{block}.w{warp}" for block, warp in warps) or "idle"
        rows.append(fitted(line((f"  {'SM 0' if not index else '':<5}scheduler {index}: ", DIM), names), width))
    return rows
