"""Putting a prediction together, with what the model could not know."""

from collections.abc import Iterator
from functools import cache, partial

from gpusim.timing.flaws import savings
from gpusim.timing.model import Model
from gpusim.timing.prediction import Prediction
from gpusim.timing.sampling import Sample


def estimate(sample: Sample) -> Prediction:
    model = Model.of(sample)
    limits, notes = model.limits, (*sample.notes, *_doubts(model))
    on_demand = cache(partial(savings, model))
    return Prediction(model.microseconds(), next(iter(limits)), limits, model.lines, notes, model.memory.traffic, on_demand)


def _doubts(model: Model) -> Iterator[str]:
    yield from ()
