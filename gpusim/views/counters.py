"""Profiles: totals side by side, counters by line, the roofline, and how blocks land on SMs."""

import math
from collections.abc import Callable
from pathlib import Path

from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.profile import Measured, share, verdict
from gpusim.diagnostics import plural
from gpusim.gpus import WARP_SIZE
from gpusim.views.text import ACCENT, CHANGED, DIM, STRONG, Lines, fitted, line, paragraph, printable, rule, size, table

Figures = dict[str, float]
"""Counters by name, of a whole launch or of one source line."""
Formatter = Callable[[Figures], str]
"""Gives the text of one cell of a table, or "" if there is nothing to show."""

_MARKS = "●■▲◆"
_KINDS = ("load", "store", "atomic")
_INSTRUCTIONS_PER_TRANSACTION = 8
"""Only for ranking lines: a sector or a wavefront counts as this many instructions."""


def _count(name: str) -> Formatter:
    return lambda figures: f"{figures[name]:,}" if figures[name] else ""


def _bytes(name: str) -> Formatter:
    return lambda figures: size(figures[name]) if figures[name] else ""


def _sectors(*kinds: str) -> Formatter:
    def text(figures: Figures) -> str:
        actual = sum(figures[f"global_{kind}_sectors"] for kind in kinds)
        ideal = sum(figures[f"global_{kind}_sectors_ideal"] for kind in kinds)
        return f"{actual:,} ({ideal:,})" if actual else ""

    return text


def _wavefronts(*kinds: str) -> Formatter:
    def text(figures: Figures) -> str:
        actual = sum(figures[f"shared_{kind}_wavefronts"] for kind in kinds)
        conflicts = sum(figures[f"shared_{kind}_bank_conflicts"] for kind in kinds)
        return f"{actual:,} ({actual - conflicts:,})" if actual else ""

    return text


def _mma(name: str) -> Formatter:
    return lambda figures: share(figures[f"mma_{name}_fraction"]) if figures["mma_instructions"] else ""


def _lanes(figures: Figures) -> str:
    return f"{WARP_SIZE * figures['active_lane_fraction']:.1f}"


def _bank_conflicts(kind: str) -> Formatter:
    """Unlike other counts, 0 is shown if there are any such accesses."""
    return lambda figures: f"{figures[f'shared_{kind}_bank_conflicts']:,}" if figures[f"shared_{kind}_requests"] else ""


def _memory_rows() -> dict[str, Formatter]:
    rows = {}
    for kind in _KINDS:
        rows[f"global {kind} requests"] = _count(f"global_{kind}_requests")
        rows[f"  {kind} sectors (ideal)"] = _sectors(kind)
    for kind in _KINDS:
        rows[f"shared {kind} wavefronts (ideal)"] = _wavefronts(kind)
        rows[f"  {kind} bank conflicts"] = _bank_conflicts(kind)
    return rows


_TOTALS: dict[str, Formatter] = {
    "warp instructions": _count("instructions"),
    "active lanes, of 32": _lanes,
    "divergent branches": lambda f: f"{f['divergent_branches']:,} of {f['branches']:,}",
    **_memory_rows(),
    "  conflicts in ldmatrix": _count("ldmatrix_bank_conflicts"),
    "MMA instructions": _count("mma_instructions"),
    "  useful": _mma("useful"),
    "  idle columns": _mma("idle_column"),
    "  padded rows": _mma("padded_row"),
    "operations": lambda f: f"{f['float_operations'] + f['mma_operations']:,}",
    "traffic: registers": _bytes("register_bytes"),
    "  shared memory": _bytes("shared_bytes"),
    "  local memory": _bytes("local_bytes"),
    "  L2": _bytes("l2_bytes"),
    "  DRAM (estimate)": _bytes("dram_bytes_estimate"),
    "L2 hit rate (estimate)": lambda f: f"{f['l2_hit_rate_estimate']:.0%}",
    "operations for each byte": lambda f: f"{f['arithmetic_intensity']:.3g}",
    "roofline floor": lambda f: f"{f['roofline_floor_us']:.3g} µs",
    "blocks": _count("blocks"),
    "SMs with work": _count("sms_used"),
    "occupancy limit (estimate)": lambda f: f"{f['occupancy_estimate']:.0%}",
    "GPU's warp slots filled": lambda f: f"{f['gpu_fill_fraction']:.1%}",
}
_BY_LINE: dict[str, Formatter] = {
    "instr.": _count("instructions"),
    "lanes": _lanes,
    "diverge": _count("divergent_branches"),
    "sectors (ideal)": _sectors(*_KINDS),
    "wavefronts (ideal)": _wavefronts(*_KINDS),
    "MMA used": _mma("useful"),
}


def totals(profiles: dict[str, Measured], width: int) -> Lines:
    """A table with a column for each profile. If that is too wide, it is split into several."""
    rows = [["", *profiles]]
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


def _cost(figures: Figures) -> float:
    transactions = sum(figures[f"global_{kind}_sectors"] + figures[f"shared_{kind}_wavefronts"] for kind in _KINDS)
    return _INSTRUCTIONS_PER_TRANSACTION * transactions + figures["instructions"]


def by_line(profile: Measured, width: int, most: int | None = None) -> Lines:
    """The counters of the `most` costliest source lines, each followed by its code."""
    costliest = set(sorted(profile.lines, key=lambda place: -_cost(profile.lines[place]))[:most])
    places = [place for place in profile.lines if place in costliest]
    columns = {name: text for name, text in _BY_LINE.items() if any(text(profile.lines[place]) for place in places)}
    cells = [[str(place.line), *(text(profile.lines[place]) for text in columns.values())] for place in places]
    rows = table([["line", *columns], *cells], left=0)
    table_width = max(row.cell_len for row in rows)

    lines = [rows[0]]
    file = ""
    for place, row in zip(places, rows[1:]):
        if place.file != file:
            file = place.file
            lines.append(line((printable(Path(file).name), ACCENT)))
        code = (printable(place.text.strip()), DIM)
        lines.append(fitted(line(fitted(row, table_width), "  ", code), max(width, table_width)))
    if left_out := len(profile.lines) - len(places):
        lines.append(line((f"and {left_out} lighter lines; --lines shows them all", DIM)))
    return lines


def roofline(profiles: dict[str, Measured]) -> Lines:
    """Log-log: what the GPU can do at each intensity, and where each kernel would stand at best."""
    gpu = next(iter(profiles.values())).occupancy.gpu
    # Across: `decades` powers of ten of operations per byte, starting from 10**low.
    columns, decades, low = 60, 5, -1.0
    # Down: from 10**top to 10**bottom operations a second, with two rows for each power of ten.
    top, bottom = math.ceil(math.log10(gpu.tensor_flops)), 11
    cells = [[(" ", "")] * columns for _ in range(2 * (top - bottom) + 1)]

    def plot(intensity: float, rate: float, mark: tuple[str, str]) -> None:
        x = round((math.log10(max(intensity, 1e-9)) - low) / decades * (columns - 1))
        y = round(2 * (top - math.log10(max(rate, 1))))
        cells[min(max(y, 0), len(cells) - 1)][min(max(x, 0), columns - 1)] = mark

    for x in range(columns):
        intensity = 10 ** (low + decades * x / (columns - 1))
        for peak in (gpu.tensor_flops, gpu.f32_flops):
            rate = intensity * gpu.dram_bytes_per_second
            plot(intensity, min(rate, peak), ("·" if rate < peak else "─", DIM))
    legend = []
    for index, (name, profile) in enumerate(profiles.items()):
        figures = profile.totals
        mark = (_MARKS[index % len(_MARKS)], CHANGED)
        operations = figures["float_operations"] + figures["mma_operations"]
        rate = 1e6 * operations / max(figures["roofline_floor_us"], 1e-12)
        plot(figures["arithmetic_intensity"], rate, mark)
        legend.append(line(" " * 7, mark, f" {name}: at most {rate / 1e12:.3g} TFLOP/s"))
    labels = {
        round(2 * (top - math.log10(peak))): name
        for peak, name in ((gpu.tensor_flops, " tensor"), (gpu.f32_flops, " f32"))
    }
    rows = [
        line((f"{10 ** (top - y / 2 - 12):>6g}┤" if y % 2 == 0 else "      │", DIM), *row, (labels.get(y, ""), DIM))
        for y, row in enumerate(cells)
    ]
    axis = "".join(f"{10 ** (low + n):<12g}" for n in range(decades))
    return [
        line(("TFLOP/s", DIM)),
        *rows,
        line(("      └" + "─" * columns, DIM)),
        line((f"      {axis}ops/byte", DIM)),
        *legend,
    ]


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
    text = (
        f"{plural(occupancy.blocks, 'block')} of {plural(occupancy.warps_per_block, 'warp')} "
        f"on {gpu.sms} SMs. An SM holds "
        f"{occupancy.blocks_per_sm} at once, limited by {occupancy.limiter} (about "
        f"{occupancy.registers} registers a thread), "
        f"so that is {occupancy.waves:.3g} waves. Blocks on each SM at first:"
    )
    rows = paragraph(text, width)
    for first in range(0, gpu.sms, across):
        rows.append(line("  ", *map(_block_count, counts[first : first + across])))
    for number, warps in enumerate(occupancy.schedulers(0)):
        names = " ".join(f"b{block}.w{warp}" for block, warp in warps) or "idle"
        rows.append(fitted(line((f"  {'SM 0' if not number else '':<5}scheduler {number}: ", DIM), names), width))
    return rows


def report(profiles: dict[str, Measured], width: int, most_lines: int | None = 12) -> Lines:
    """All that `gpusim profile` prints."""
    gpu = next(iter(profiles.values())).occupancy.gpu
    lines = [rule(f"Totals on the {gpu.title}", width), *totals(profiles, width)]
    for name, profile in profiles.items():
        lines += [line(), rule(f"{name}: by line", width), *by_line(profile, width, most_lines)]
        lines += [line(), rule(f"{name}: on the SMs", width), *placement(profile.occupancy, width)]
    lines += [line(), rule("Roofline", width), *roofline(profiles), line(), rule("Verdict", width)]
    for name, profile in profiles.items():
        lines += [
            line((name, STRONG)),
            *(row for text in verdict(profile) for row in paragraph(text, width, first="  • ")),
        ]
    return lines
