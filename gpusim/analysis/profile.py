"""A launch's counters, and what follows from them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from gpusim.analysis.counters import Counters
from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import Place
from gpusim.gpus import SECTOR_BYTES, WARP_SIZE
from gpusim.machine.job import Job

_KINDS = ("load", "store", "atomic")
_SECTORS_IN_LINE = 4
_COLLIDING = 0.08
"""On an H100, Nsight Compute's readings of launches with several waves give between 0.03 and 0.15."""
COUNTS = (
    *("instructions", "thread_instructions", "branches", "divergent_branches"),
    *(f"global_{kind}_{what}" for kind in _KINDS for what in ("requests", "sectors", "sectors_ideal")),
    *(f"shared_{kind}_{what}" for kind in _KINDS for what in ("requests", "wavefronts", "bank_conflicts")),
    *("ldmatrix_bank_conflicts", "local_load_requests", "local_store_requests"),
    *("register_bytes", "shared_bytes", "local_bytes", "global_bytes", "float_operations", "mma_operations"),
    "mma_instructions",
)


@dataclass(frozen=True)
class Measured:
    """A launch's figures, for the whole and for each source line. docs/profile.md lists their names."""

    totals: dict[str, float]
    lines: dict[Place, dict[str, float]]
    occupancy: Occupancy


def _with_shares(counts: Counter[str]) -> dict[str, float]:
    figures: dict[str, float] = {name: counts[name] for name in COUNTS}
    figures["active_lane_fraction"] = counts["thread_instructions"] / max(WARP_SIZE * counts["instructions"], 1)
    for share, count in (("useful", "useful"), ("idle_column", "idle_columns"), ("padded_row", "padded_rows")):
        figures[f"mma_{share}_fraction"] = 2 * counts[f"mma_{count}"] / max(counts["mma_operations"], 1)
    return figures


def _for_all_mmas(judged: Counter[str], operations: int) -> Counter[str]:
    """A sample's multiply-adds stand for all those of their line."""
    return Counter({name: count * operations // (2 * max(judged.total(), 1)) for name, count in judged.items()})


def _collisions(totals: dict[str, float], occupancy: Occupancy) -> int:
    """The shared stores that need another pass, since L1 is just taking in a line that another block has loaded."""
    chances = min(totals["global_load_sectors"] / _SECTORS_IN_LINE, totals["shared_store_requests"])
    return round(_COLLIDING * chances) if occupancy.waves > 1 else 0


def summarise(job: Job, counters: Counters, useful: UsefulMma, dram_bytes: tuple[int, int] | None = None) -> Measured:
    """From the observers that watched a job.

    If they saw only a sample, `dram_bytes` gives what that cannot show: the least from DRAM, and the likely amount.
    """
    gpu, occupancy = job.gpu, Occupancy.of(job)
    lines = {
        place: counts + _for_all_mmas(useful.lines[place], counts["mma_operations"])
        for place, counts in counters.lines.items()
    }
    totals, l2 = _with_shares(sum(lines.values(), Counter())), counters.l2
    l2_bytes = SECTOR_BYTES * sum(totals[f"global_{kind}_sectors"] for kind in _KINDS)
    counted = l2.distinct_sectors * SECTOR_BYTES, l2.misses * SECTOR_BYTES
    least_bytes, missed_bytes = (min(nbytes, l2_bytes) for nbytes in dram_bytes or counted)

    # The roofline: no run can beat moving each touched sector once, or doing the arithmetic at the peak rate.
    operations = totals["float_operations"] + totals["mma_operations"]
    compute = 1e6 * max(totals["float_operations"] / gpu.f32_flops, totals["mma_operations"] / gpu.tensor_flops)
    memory = 1e6 * least_bytes / gpu.dram_bytes_per_second
    totals |= {
        "shared_store_wavefronts_estimate": totals["shared_store_wavefronts"] + _collisions(totals, occupancy),
        "l2_bytes": l2_bytes,
        "l2_hit_rate_estimate": 1 - missed_bytes / l2_bytes if l2_bytes else 0.0,
        "dram_bytes_estimate": missed_bytes,
        "dram_bytes_least": least_bytes,
        "arithmetic_intensity": operations / max(least_bytes, 1),
        "compute_floor_us": compute,
        "memory_floor_us": memory,
        "roofline_floor_us": max(compute, memory),
        "blocks": occupancy.blocks,
        "sms_used": min(occupancy.blocks, gpu.sms),
        "occupancy_estimate": occupancy.fraction,
        "gpu_fill_fraction": min(occupancy.waves, 1) * occupancy.fraction,
    }
    ordered = sorted(lines, key=lambda place: (place.file, place.line))
    return Measured(totals, {place: _with_shares(lines[place]) for place in ordered}, occupancy)


def share(fraction: float) -> str:
    """As eighths, if it is exactly that."""
    eighths = Fraction(fraction) * 8
    return f"{eighths}/8" if eighths.denominator == 1 and 0 < eighths < 8 else f"{fraction:.1%}".replace(".0%", "%")
