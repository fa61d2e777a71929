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
_MARKS = "●■▲◆"


def _count(name: str) -> Callable[[Figures], str]:
    return lambda figures: f"{figures[name]:,}" if figures[name] else ""


def _bytes(name: str) -> Callable[[Figures], str]:
    return lambda figures: size(figures[name]) if figures[name] else ""


def _sectors(*kinds: str) -> Callable[[Figures], str]:
    def text(figures: Figures) -> str:
        actual, ideal = (sum(figures[f"global_{kind}_sectors{suffix}"] for kind in kinds) for suffix in ("", "_ideal"))
        return f"{actual:,} ({ideal:,})" if actual else ""

    return text


def _passes(*kinds: str) -> Callable[[Figures], str]:
    def text(figures: Figures) -> str:
        actual, conflicts = (
            sum(figures[f"shared_{kind}_{name}"] for kind in kinds) for name in ("wavefronts", "bank_conflicts")
        )
        return f"{actual:,} ({actual - conflicts:,})" if actual else ""

    return text


def _mma(name: str) -> Callable[[Figures], str]:
    return lambda figures: share(figures[f"mma_{name}_fraction"]) if figures["mma_instructions"] else ""


def _lanes(figures: Figures) -> str:
    return f"{WARP_SIZE * figures['active_lane_fraction']:.1f}"


_KINDS = ("load", "store", "atomic")
_TOTALS: dict[str, Callable[[Figures], str]] = {
    "warp instructions": _count("instructions"),
    "active lanes, of 32": _lanes,
    "divergent branches": lambda f: f"{f['divergent_branches']:,} of {f['branches']:,}",
    **{
        label: text
        for k in _KINDS
        for label, text in (
            (f"global {k} requests", _count(f"global_{k}_requests")),
            (f"  {k} sectors (ideal)", _sectors(k)),
        )
    },
    **{
        label: text
        for k in _KINDS
        for label, text in (
            (f"shared {k} wavefronts (ideal)", _passes(k)),
            (
                f"  {k} bank conflicts",
                lambda f, k=k: f"{f[f'shared_{k}_bank_conflicts']:,}" if f[f"shared_{k}_requests"] else "",
            ),
        )
    },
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
_BY_LINE: dict[str, Callable[[Figures], str]] = {
    "instr.": _count("instructions"),
    "lanes": _lanes,
    "diverge": _count("divergent_branches"),
    "sectors (ideal)": _sectors(*_KINDS),
    "wavefronts (ideal)": _passes(*_KINDS),
    "MMA used": _mma("useful"),
}


def totals(profiles: dict[str, Measured], width: int) -> Lines:
    """As many side by side as fit."""
    rows = [["", *profiles]] + [
        [label, *(text(p.totals) for p in profiles.values())] for label, text in _TOTALS.items()
    ]
    lines = table([[cell or "–" * bool(n) for n, cell in enumerate(row)] for row in rows if any(row[1:])])
    if max(row.cell_len for row in lines) <= width or len(profiles) == 1:
        return lines
    items, half = list(profiles.items()), (len(profiles) + 1) // 2
    return [*totals(dict(items[:half]), width), line(), *totals(dict(items[half:]), width)]


def by_line(profile: Measured, width: int, most: int | None = None) -> Lines:
    def weight(figures: Figures) -> float:
        return (
            sum(figures[f"{s}_{k}_{w}"] for k in _KINDS for s, w in (("global", "sectors"), ("shared", "wavefronts")))
            * 8
            + figures["instructions"]
        )

    heaviest = set(sorted(profile.lines, key=lambda place: -weight(profile.lines[place]))[:most])
    places = [place for place in profile.lines if place in heaviest]
    columns = {name: text for name, text in _BY_LINE.items() if any(text(profile.lines[place]) for place in places)}
    rows = table(
        [["line", *columns]] + [[str(p.line), *(text(profile.lines[p]) for text in columns.values())] for p in places],
        left=0,
    )
    lines, file, used = [rows[0]], "", max(row.cell_len for row in rows)
    for place, row in zip(places, rows[1:]):
        if place.file != file:
            lines.append(line((printable(Path(file := place.file).name), ACCENT)))
        lines.append(fitted(line(fitted(row, used), "  ", (printable(place.text.strip()), DIM)), max(width, used)))
    return lines + [line((f"and {len(profile.lines) - len(places)} lighter lines; --lines shows them all", DIM))] * (
        len(places) < len(profile.lines)
    )


def roofline(profiles: dict[str, Measured]) -> Lines:
    """Log-log: what the GPU can do at each intensity, and where each kernel would stand at best."""
    gpu, columns, decades = next(iter(profiles.values())).occupancy.gpu, 60, 5
    low, top = -1.0, math.ceil(math.log10(gpu.tensor_flops))
    cells = [[(" ", "")] * columns for _ in range(2 * (top - 11) + 1)]

    def plot(intensity: float, rate: float, mark: tuple[str, str]) -> None:
        x = round((math.log10(max(intensity, 1e-9)) - low) / decades * (columns - 1))
        y = round(2 * (top - math.log10(max(rate, 1))))
        cells[min(max(y, 0), len(cells) - 1)][min(max(x, 0), columns - 1)] = mark

    for x in range(columns):
        intensity = 10 ** (low + decades * x / (columns - 1))
        for peak in (gpu.tensor_flops, gpu.f32_flops):
            rate = intensity * gpu.dram_bytes_per_second
            plot(intensity, min(rate, peak), ("·" if rate < peak else "─", DIM))
    key = []
    for index, (name, profile) in enumerate(profiles.items()):
        figures, mark = profile.totals, (_MARKS[index % len(_MARKS)], CHANGED)
        rate = (
            1e6 * (figures["float_operations"] + figures["mma_operations"]) / max(figures["roofline_floor_us"], 1e-12)
        )
        plot(figures["arithmetic_intensity"], rate, mark)
        key.append(line(" " * 7, mark, f" {name}: at most {rate / 1e12:.3g} TFLOP/s"))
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
        *key,
    ]


def placement(occupancy: Occupancy, width: int) -> Lines:
    gpu = occupancy.gpu
    counts = [len(occupancy.resident_blocks(sm)) for sm in range(gpu.sms)]
    across = -(-gpu.sms // -(-gpu.sms // max(width - 4, 1)))
    text = (
        f"{plural(occupancy.blocks, 'block')} of {plural(occupancy.warps_per_block, 'warp')} "
        f"on {gpu.sms} SMs. An SM holds "
        f"{occupancy.blocks_per_sm} at once, limited by {occupancy.limiter} (about "
        f"{occupancy.registers} registers a thread), "
        f"so that is {occupancy.waves:.3g} waves. Blocks on each SM at first:"
    )
    rows = paragraph(text, width)
    for first in range(0, gpu.sms, across):
        rows.append(
            line(
                "  ",
                *((str(n) if n < 10 else "+", CHANGED) if n else ("·", DIM) for n in counts[first : first + across]),
            )
        )
    for number, warps in enumerate(occupancy.schedulers(0)):
        names = " ".join(f"b{block}.w{warp}" for block, warp in warps) or "idle"
        rows.append(fitted(line((f"  {'SM 0' if not number else '':<5}scheduler {number}: ", DIM), names), width))
    return rows


def report(profiles: dict[str, Measured], width: int, most_lines: int | None = 12) -> Lines:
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
