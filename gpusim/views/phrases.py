"""The subjects of the stepper's sentences."""

import numpy as np

from gpusim.diagnostics import numbered
from gpusim.numerics.formats import Array


def who(mask: Array) -> str:
    return "all 32 lanes" if mask.all() else numbered("lane", np.flatnonzero(mask).tolist())


def agreeing(mask: Array, plural: str, singular: str = "") -> str:
    """The form of a verb for these lanes."""
    return singular or f"{plural}s" if np.count_nonzero(mask) == 1 else plural


def verb(mask: Array, plural: str, singular: str = "") -> str:
    """Such as "lane 3 waits" or "lanes 0-15 wait"."""
    return f"{who(mask)} {agreeing(mask, plural, singular)}"
