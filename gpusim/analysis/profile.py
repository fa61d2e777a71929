"""A launch's counters, what follows from them, and a verdict in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from gpusim.analysis.counters import Counters
from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import Place, plural
from gpusim.gpus import SECTOR_BYTES, WARP_SIZE
from gpusim.machine.job import Job

_KINDS = ("load", "store", "atomic")
COUNTS = (
    *("instructions", "thread_instructions", "branches", "divergent_branches"),
    *(f"global_{kind}_{what}" for kind in _KINDS for what in ("requests", "sectors", "sectors_ideal")),
    *(f"shared_{kind}_{what}" for kind in _KINDS for what in ("requests", "wavefronts", "bank_conflicts")),
    *("ldmatrix_bank_conflicts", "local_load_requests", "local_store_requests"),
    *("register_bytes", "shared_bytes", "local_bytes", "global_bytes", "float_operations", "mma_operations"),
    "mma_instructions",
)
_LAUNCH_MICROSECONDS = 1.5
"""About what the smallest kernel takes on an H100."""


@dataclass(frozen=True)
class Measured:
    """A launch's figures, for the whole and for each source line. docs/findings.md lists their names."""

    totals: dict[str, float]
    lines: dict[Place, dict[str, float]]
    occupancy: Occupancy


def _with_shares(counts: Counter[str]) -> dict[str, float]:
    figures: dict[str, float] = {name: counts[name] for name in COUNTS}
    figures["active_lane_fraction"] = counts["thread_instructions"] / max(WARP_SIZE * counts["instructions"], 1)
    for share, count in (("useful", "useful"), ("idle_column", "idle_columns"), ("padded_row", "padded_rows")):
        figures[f"mma_{share}_fraction"] = 2 * counts[f"mma_{count}"] / max(counts["mma_operations"], 1)
    return figures


def summarise(job: Job, counters: Counters, useful: UsefulMma) -> Measured:
    """From the observers that watched a job."""
    gpu, occupancy = job.gpu, Occupancy.of(job)
    lines = {place: counts + useful.lines[place] for place, counts in counters.lines.items()}
    totals, l2 = _with_shares(sum(lines.values(), Counter())), counters.l2

    # The roofline: no run can beat moving each touched sector once, or doing the arithmetic at the peak rate.
    operations, least_bytes = totals["float_operations"] + totals["mma_operations"], l2.distinct_sectors * SECTOR_BYTES
    compute = 1e6 * max(totals["float_operations"] / gpu.f32_flops, totals["mma_operations"] / gpu.tensor_flops)
    memory = 1e6 * least_bytes / gpu.dram_bytes_per_second
    totals |= {
        "l2_bytes": l2.requests * SECTOR_BYTES,
        "l2_hit_rate_estimate": 1 - l2.misses / l2.requests if l2.requests else 0.0,
        "dram_bytes_estimate": l2.misses * SECTOR_BYTES,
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


def verdict(measured: Measured) -> list[str]:
    """What limits the kernel, the likeliest cause first."""
    totals, occupancy = measured.totals, measured.occupancy
    gpu, sentences = occupancy.gpu, list(_wastes(measured))
    if occupancy.blocks < gpu.sms:
        idle = 1 - occupancy.blocks / gpu.sms
        sentences.insert(
            0,
            f"Too few blocks: {plural(occupancy.blocks, 'block')} for {gpu.sms} SMs, "
            f"so {idle:.0%} of the GPU has nothing to do.",
        )
    elif totals["gpu_fill_fraction"] < 0.25 and occupancy.waves >= 1:
        sentences.insert(
            0, f"Few warps to hide latency: {occupancy.limiter} hold each SM to {occupancy.fraction:.0%} occupancy."
        )
    memory_bound = totals["memory_floor_us"] >= totals["compute_floor_us"]
    if totals["mma_instructions"] and totals["mma_useful_fraction"] < 1:
        parts = [
            f"{share(totals[f'mma_{key}_fraction'])} {name}"
            for key, name in (("idle_column", "idle columns"), ("padded_row", "padded rows"))
            if totals[f"mma_{key}_fraction"]
        ]
        cost = " That is spare capacity, not the cause of slowness: memory sets the floor." if memory_bound else ""
        sentences.append(
            f"Only {share(totals['mma_useful_fraction'])} of the tensor-core work is used ({', '.join(parts)}).{cost}"
        )
    floor = totals["roofline_floor_us"]
    small = " That is less than a launch itself takes." if floor < _LAUNCH_MICROSECONDS else ""
    bound = "memory bandwidth" if memory_bound else "arithmetic"
    return [*sentences, f"At best it is bound by {bound}: no less than {floor:.3g} µs on the {gpu.title}.{small}"]


def _wastes(measured: Measured) -> Iterator[str]:
    totals = measured.totals

    def worst(name: str, less: str = "") -> str:
        return max(
            measured.lines, key=lambda place: measured.lines[place][name] - measured.lines[place].get(less, 0)
        ).brief

    all_ideal = sum(totals[f"global_{kind}_sectors_ideal"] for kind in _KINDS)
    for kind in _KINDS:
        name = f"global_{kind}_sectors"
        actual, ideal = totals[name], totals[f"{name}_ideal"]
        if actual - ideal > all_ideal / 4:
            yield (
                f"Scattered {kind}s: {actual:,} sectors where {ideal:,} would hold the same bytes, "
                f"most at {worst(name, f'{name}_ideal')}."
            )
    for kind in _KINDS:
        name = f"shared_{kind}_bank_conflicts"
        if totals[name] > totals[f"shared_{kind}_wavefronts"] / 10:
            yield (
                f"Bank conflicts: {totals[name]:,} of the {totals[f'shared_{kind}_wavefronts']:,} passes "
                f"of shared {kind}s are repeats, most at {worst(name)}."
            )
    if totals["active_lane_fraction"] < 0.7:
        yield f"Idle lanes: on average only {WARP_SIZE * totals['active_lane_fraction']:.0f} of a warp's 32 are active."
