"""The wording of a race."""

from gpusim.analysis.conflicts import LoggedAccess
from gpusim.diagnostics import Finding, Label, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.job import Job
from gpusim.ptx.effects import MemoryOrder

AccessPair = tuple[LoggedAccess, LoggedAccess]


def describe(job: Job, space: str, element: str, pair: AccessPair, lanes: list[tuple[int, int]]) -> Finding:
    """`lanes` has the (block, thread) of each access."""
    geometry = job.geometry
    (first_block, first_thread), (block, thread) = lanes
    one_block, one_warp = first_block == block, first_thread // WARP_SIZE == thread // WARP_SIZE
    threads = [geometry.thread_name(lane[1]) if one_block else geometry.who(*lane) for lane in lanes]
    labels = tuple(Label(entry.op.instruction.place, f"{who} {_verb(entry)}") for entry, who in zip(pair, threads))
    if all(entry.writes for entry in pair):
        done = "written twice"
    else:
        done = " and ".join("written" if entry.writes else "read" for entry in pair)
    missing = "barrier between" if one_block else "order between the blocks"
    notes = [f"in {space} memory" + (f", in {geometry.block_name(block)}" if one_block else "")]
    if _is_volatile(pair):
        notes.append("`volatile` orders nothing, and the lanes of a warp need not run in step")
    return Finding(
        "race",
        f"`{element}` is {done} with no {missing}",
        labels,
        tuple(notes),
        _remedy(pair, one_block, one_warp, job.program.polls),
        block,
        thread,
    )


def _is_volatile(pair: AccessPair) -> bool:
    return any(entry.op.effects.order is MemoryOrder.VOLATILE for entry in pair)


def _verb(entry: LoggedAccess) -> str:
    if not entry.writes:
        return "reads"
    return "updates it atomically" if entry.atomic else "writes"


def _where_paths_part(*places: Place) -> tuple[Place, Place]:
    """For accesses in device functions, the two lines of the one function that a barrier must come between."""
    chains = [[place] for place in places]
    for chain in chains:
        while chain[0].caller:
            chain.insert(0, chain[0].caller)
    pairs = list(zip(*chains))
    return next((pair for pair in pairs if pair[0].whole_line != pair[1].whole_line), pairs[-1])


def _remedy(pair: AccessPair, one_block: bool, one_warp: bool, may_lock: bool) -> str:
    first, second = _where_paths_part(*(entry.op.instruction.place for entry in pair))
    python = not first.file.endswith((".cu", ".cuh", ".h", ".hpp", ".cpp", ".ptx"))
    barrier, warp, fence = (
        f"`{'cuda.' if python else '__'}{name}()`" for name in ("syncthreads", "syncwarp", "threadfence")
    )
    if may_lock and not _is_volatile(pair):
        return f"if a lock or a flag guards this, call {fence} before the atomic that releases it"
    if not one_block:
        return f"no barrier joins blocks: use an atomic, a second launch, or {fence} before an atomic flag"
    if pair[0].atomic != pair[1].atomic:
        return f"use atomics for both accesses, or put {barrier} between them"
    if first.whole_line == second.whole_line and all(entry.writes for entry in pair):
        return "give each thread its own element, let just one thread write, or use an atomic"
    if first.whole_line == second.whole_line:
        return f"to accumulate, use an atomic; otherwise read into a variable, call {barrier}, and then write"
    within = f" ({warp} will do if only lanes of one warp share it)" if one_warp else ""
    earlier, later = sorted((first.line, second.line))
    # If the later line ran first, either a branch ran out of order or a loop came round again.
    again = f"; in a loop, also after line {later}" if first.line == later else ""
    return f"all threads must call {barrier} between lines {earlier} and {later}{again}{within}"
