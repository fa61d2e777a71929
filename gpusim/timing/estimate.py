"""Putting a prediction together, with what the model could not know."""

from collections.abc import Iterator
from functools import cache, partial

from gpusim.timing.flaws import savings
from gpusim.timing.loops import loops_of
from gpusim.timing.model import Model
from gpusim.timing.prediction import Prediction
from gpusim.timing.sampling import Sample

_UNTIMED = {"vprintf": "printf", "malloc": "malloc", "__cuda_syscall_aligned_malloc": "malloc", "free": "malloc"}
"""The functions of the device's runtime whose time is left out, with the name that the user knows."""
_NEARLY = 0.9


def estimate(sample: Sample, cold: bool = False) -> Prediction:
    model = Model.of(sample, cold)
    limits, notes = model.limits, (*sample.notes, *_caveats(model, cold))
    on_demand = cache(partial(savings, model))
    return Prediction(
        model.microseconds(), next(iter(limits)), limits, model.lines, notes, model.memory.traffic, on_demand
    )


def _walks_through_constants(sample: Sample, cache_bytes: float) -> bool:
    """Whether a loop reads a constant array that its cache cannot hold."""
    trace, in_loops = sample.trace, {op for loop in loops_of(sample.job.program) for op in loop.body}
    regions = (
        request.region for step, made in trace.requests.items() if trace.ops[step] in in_loops for request in made
    )
    return any(region.space == "const" and region.nbytes > cache_bytes for region in regions)


def _caveats(model: Model, cold: bool) -> Iterator[str]:
    job, gpu = model.sample.job, model.gpu
    program = job.program
    if gpu.source:
        yield gpu.source
    if not cold and _NEARLY * gpu.l2_fits_bytes < model.memory.working_set < gpu.l2_overflows_bytes:
        yield "Its data only just fits in L2, or only just does not, so the time is less sure than usual."
    if _walks_through_constants(model.sample, gpu.constant_cache_bytes):
        yield "Its constant array overflows the constant cache. That is erratic, so the time can be far off either way."
    if ("local" in model.memory.spaces and model.occupancy.has_local_memory) or any(model.occupancy.spill_bytes):
        yield "With heavy use of local memory, the time can be off by a factor of 2 or more."
    if not job.ptx.is_optimised and model.assembly.unrolled:
        yield "Loops are timed as NVIDIA's compiler would unroll them, in CUDA C++ or Numba."
    if model.occupancy.is_estimate:
        yield "Registers were estimated and spills are unknown, since NVIDIA's assembler was not asked."
    if program.has_children:
        yield "The grids and copies that this kernel starts are not timed."
    if untimed := sorted({_UNTIMED[name] for name in program.system_calls if name in _UNTIMED}):
        yield f"The time of {' and '.join(untimed)} is left out, and can be far more than all the rest."
    if any(op.instruction.opcode == "nanosleep" for op in program.ops):
        yield "The time that threads sleep is left out."
