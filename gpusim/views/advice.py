"""A profile in words: what a kernel reaches, what limits it, what to try, and why one kernel beats another."""

import math

from gpusim.analysis.profile import share
from gpusim.diagnostics import plural
from gpusim.gpus import WARP_SIZE
from gpusim.runtime.profiling import Profiled
from gpusim.timing.prediction import Flaw, Limit, Saving
from gpusim.views.text import size

_KINDS = ("load", "store", "atomic")
_LARGE_PART = 0.25
_ALIKE = 1.1
"""The model cannot tell apart two times that are closer than this."""
_REMEDIES = {
    Flaw.SCATTERED_LOADS: "Let neighbouring lanes read neighbouring elements, or stage a tile in shared memory.",
    Flaw.SCATTERED_STORES: "Let neighbouring lanes write neighbouring elements, or stage a tile in shared memory.",
    Flaw.BANK_CONFLICTS: "Pad the rows of the shared array, or swizzle them.",
    Flaw.CONTENDED_ATOMICS: "Combine values within the warp or the block first.",
    Flaw.IDLE_LANES: "Give the work to neighbouring threads, so that whole warps take a branch or skip it.",
    Flaw.FEW_BLOCKS: "Cut the work into more blocks.",
    Flaw.SMALL_BLOCKS: "Use blocks of about 256 threads.",
    Flaw.LOW_OCCUPANCY: "Use less of that, so that more warps hide each other's waits.",
    Flaw.LOCAL_MEMORY: "Index small arrays by constants, and keep fewer values alive at once.",
    Flaw.REPEATED_LOADS: "Keep more of what is used again in shared memory or in registers.",
}
_WITHOUT_A_FLAW = {
    Limit.LAUNCH: "Give each launch more work, or fuse this kernel with another.",
    Limit.DISPATCH: "Give each block more work, in a grid-stride loop.",
    Limit.ISSUE: "Execute fewer instructions: use wider loads, or give each thread more outputs.",
    Limit.FLOAT: "Do less arithmetic, or do it on the tensor cores.",
    Limit.INTEGER: "Do less integer arithmetic: divide by constants, and move indexing out of loops.",
    Limit.DOUBLE: "Use f32 where that is precise enough; a literal such as 0.5 is a double.",
    Limit.SPECIAL: "Use fewer divisions, conversions and functions such as exp.",
    Limit.TENSOR: "Use narrower inputs, or on Hopper `wgmma`.",
    Limit.CONSTANT: "Move the table to shared or global memory. Constant memory serves one address at a time.",
    Limit.L1: "Use each loaded value more often, by giving each thread several outputs.",
    Limit.L2: "Move fewer bytes: use larger tiles or narrower types, or fuse this kernel with another.",
    Limit.DRAM: "Move fewer bytes: use narrower types, or fuse this kernel with another.",
    Limit.ATOMICS: "Use fewer atomics, by combining values first.",
    Limit.MEMORY_LATENCY: "Keep more loads in flight: load wider, or several elements before using any.",
    Limit.DEPENDENCIES: "Break up long chains of arithmetic, as with several partial sums.",
    Limit.BARRIERS: "Do more work between barriers, or use shuffles within a warp.",
}


def number(value: float) -> str:
    """To three significant digits, and never with an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(2 - math.floor(math.log10(rounded)), 0)}f}" if rounded > 0 else "0"


def duration(microseconds: float) -> str:
    scale, unit = (1e6, "s") if microseconds >= 1e6 else (1e3, "ms") if microseconds >= 1e3 else (1, "µs")
    return f"{number(microseconds / scale)} {unit}"


def _percent(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"


def operations(profile: Profiled) -> float:
    totals = profile.measured.totals
    return totals["float_operations"] + totals["mma_operations"]


def rates(profile: Profiled) -> list[str]:
    """The bandwidth and the FLOP/s that are reached. A byte counts once if it is read, and once if it is written."""
    gpu, prediction, found = profile.measured.occupancy.gpu, profile.prediction, []
    traffic, seconds = prediction._traffic, prediction.microseconds / 1e6
    if rate := traffic.footprint / seconds:
        cached = ", with its data in L2" if traffic.dram < traffic.footprint / 2 else ""
        peak = gpu.dram_bytes_per_second
        found.append(f"{number(rate / 1e9)} GB/s{cached}: {_percent(rate / peak)} of DRAM's {peak / 1e9:,.0f}")
    if rate := operations(profile) / seconds:
        uses_mma = profile.measured.totals["mma_instructions"]
        peak, kind = (gpu.tensor_flops, "f16 tensor") if uses_mma else (gpu.f32_flops, "f32")
        scale, unit = (1e12, "TFLOP/s") if rate >= 1e12 else (1e9, "GFLOP/s")
        found.append(
            f"{number(rate / scale)} {unit}: {_percent(rate / peak)} of the {kind} peak, {number(peak / 1e12)} TFLOP/s"
        )
    return found


def limits(profile: Profiled) -> str:
    (first, longest), *others = profile.prediction.limits.items()
    following = [f"{limit} ({duration(time)})" for limit, time in others[:2] if time > longest / 4]
    return f"{first} ({duration(longest)} by itself)" + (f"; then {' and '.join(following)}" if following else "")


def _evidence(profile: Profiled, saving: Saving) -> str:
    """The counts that show a flaw: of its line, if it has one."""
    totals, occupancy, traffic = profile.measured.totals, profile.measured.occupancy, profile.prediction._traffic
    counts = profile.measured.lines.get(saving.place, totals) if saving.place else totals
    match saving.flaw:
        case Flaw.SCATTERED_LOADS | Flaw.SCATTERED_STORES:
            name = f"global_{'load' if saving.flaw is Flaw.SCATTERED_LOADS else 'store'}_sectors"
            return f"{counts[name]:,} sectors where {counts[f'{name}_ideal']:,} would hold the same bytes"
        case Flaw.BANK_CONFLICTS:
            repeats, passes = (
                sum(counts[f"shared_{kind}_{n}"] for kind in _KINDS) for n in ("bank_conflicts", "wavefronts")
            )
            return f"{repeats:,} of {passes:,} passes through the banks are repeats"
        case Flaw.CONTENDED_ATOMICS:
            return "updates of the same address take turns"
        case Flaw.IDLE_LANES:
            return f"on average {WARP_SIZE * counts['active_lane_fraction']:.0f} of a warp's 32 are active"
        case Flaw.FEW_BLOCKS:
            warps = f", which fill {_percent(totals['gpu_fill_fraction'])} of their warp slots"
            return f"{plural(occupancy.blocks, 'block')} for {occupancy.gpu.sms} SMs{warps}"
        case Flaw.SMALL_BLOCKS:
            return f"each has only {plural(occupancy.warps_per_block, 'warp')}"
        case Flaw.LOW_OCCUPANCY:
            return f"for lack of {occupancy.limiter}, an SM fills {occupancy.fraction:.0%} of its warp slots"
        case Flaw.LOCAL_MEMORY if saving.place is None:
            return f"with {occupancy.registers} registers, each thread spills {occupancy.spill_bytes[0]:,} bytes"
        case Flaw.LOCAL_MEMORY:
            return f"threads move {size(totals['local_bytes'])} through arrays that are not in registers"
    return f"threads ask for {size(traffic.l1)} of global memory, of which {size(traffic.footprint)} is distinct"


def _where(saving: Saving) -> str:
    return f" at {saving.place.brief}" if saving.place else ""


def advice(profile: Profiled, most: int | None = None) -> list[str]:
    """The costliest flaw first. Each figure is for mending that flaw alone, so they do not add up."""
    found = [
        f"{saving.flaw.capitalize()}{_where(saving)}: {_evidence(profile, saving)}. "
        f"{_REMEDIES[saving.flaw]} That would save about {duration(saving.microseconds)}."
        for saving in profile.savings[:most]
    ]
    prediction, remedy = profile.prediction, _WITHOUT_A_FLAW[profile.prediction.limit]
    if not found:
        return [f"No flaw that the model knows costs much. {remedy}"]
    if profile.savings[0].microseconds < _LARGE_PART * prediction.microseconds:
        found.append(f"Most of the time would remain. {remedy}")
    return found


def mma_use(profile: Profiled) -> str:
    """A sentence on the tensor-core work that is wasted; "" if none is."""
    totals, prediction = profile.measured.totals, profile.prediction
    parts = [
        f"{share(totals[f'mma_{key}_fraction'])} {name}"
        for key, name in (("idle_column", "idle columns"), ("padded_row", "padded rows"))
        if totals[f"mma_{key}_fraction"]
    ]
    if not parts:
        return ""
    busy = prediction.limits.get(Limit.TENSOR, 0) / prediction.microseconds
    cost = "That is spare capacity, not the cause of slowness:" if busy < 0.5 else "That costs time, since"
    return (
        f"Only {share(totals['mma_useful_fraction'])} of the tensor-core work is used ({', '.join(parts)}). "
        f"{cost} the tensor cores are busy for {_percent(busy)} of the launch."
    )


def notes(profile: Profiled) -> list[str]:
    found = list(profile.prediction.notes)
    if not profile.is_exact:
        found.append("The counts are scaled up too; an exact profile (--exact) runs the whole launch.")
    elif not profile.sample.is_exact:
        found.append("Only the time is from that sample; the counts are exact.")
    return found


def verdict(profile: Profiled) -> list[str]:
    """The time, its limit and the advice, as sentences."""
    time, gpu = duration(profile.prediction.microseconds), profile.measured.occupancy.gpu
    first = f"Predicted to take {time} on the {gpu.title}, limited by {limits(profile)}."
    return [first, *advice(profile), *filter(None, [mma_use(profile)])]


def comparison(name: str, faster: Profiled, other: str, slower: Profiled) -> str:
    """The speed-up, the limit that has shrunk most, and the flaws that are gone."""
    ours, theirs = faster.prediction, slower.prediction
    speed_up = theirs.microseconds / ours.microseconds
    if speed_up < _ALIKE:
        return f"{name} and {other} are too close for the model to tell apart."
    # Squares, since limits overlap: the same drop matters more in a longer one.
    limit = max(theirs.limits, key=lambda limit: theirs.limits[limit] ** 2 - ours.limits.get(limit, 0) ** 2)
    before, after = duration(theirs.limits[limit]), duration(ours.limits.get(limit, 0))
    left = {saving.flaw: saving.microseconds for saving in faster.savings}
    gap = theirs.microseconds - ours.microseconds
    gone = [
        each.flaw
        for each in slower.savings
        if each.microseconds - left.get(each.flaw, 0) > max(gap / 4, each.microseconds / 2)
    ]
    flaws = f", which suffers from {' and '.join(dict.fromkeys(gone[:2]))}" if gone else ""
    cause = f"the time for {limit} falls from {before} to {after}"
    return f"{name} is {speed_up:,.1f} times as fast as {other}{flaws}: {cause}."
