"""Putting a prediction together, with what the model could not know."""

from collections.abc import Iterator
from functools import cache, partial

from gpusim.timing.flaws import savings
from gpusim.timing.model import Model
from gpusim.timing.prediction import Prediction
from gpusim.timing.sampling import Sample

_UNTIMED = {"vprintf": "printf", "malloc": "malloc", "__cuda_syscall_aligned_malloc": "malloc", "free": "malloc"}


def estimate(sample: Sample) -> Prediction:
    model = Model.of(sample)
    limits, notes = model.limits, (*sample.notes, *_doubts(model))
    on_demand = cache(partial(savings, model))
    return Prediction(
        model.microseconds(), next(iter(limits)), limits, model.lines, notes, model.memory.traffic, on_demand
    )


def _doubts(model: Model) -> Iterator[str]:
    program = model.sample.job.program
    if model.gpu.source:
        yield model.gpu.source
    if model.occupancy.is_estimate:
        yield "Registers were estimated and spills are unknown, since NVIDIA's assembler was not asked."
    if program.has_children:
        yield "The grids and copies that this kernel starts are not timed."
    if untimed := sorted({_UNTIMED[name] for name in program.system_calls if name in _UNTIMED}):
        yield f"The time of {' and '.join(untimed)} is left out, and can be far more than all the rest."
    if any(op.instruction.opcode == "nanosleep" for op in program.ops):
        yield "The time that threads sleep is left out."
