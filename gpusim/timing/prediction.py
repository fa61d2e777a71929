"""A predicted time, and where it goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from gpusim.diagnostics import Place


class Limit(StrEnum):
    """A unit that can be too busy, or something that warps wait for."""

    LAUNCH = "launch overhead"
    DISPATCH = "block dispatch"
    ISSUE = "instruction issue"
    FLOAT = "f32 arithmetic"
    INTEGER = "integer arithmetic"
    DOUBLE = "f64 arithmetic"
    SPECIAL = "special functions"
    TENSOR = "tensor cores"
    L1 = "L1 and shared memory"
    CONSTANT = "the constant cache"
    L2 = "L2 bandwidth"
    DRAM = "DRAM bandwidth"
    ATOMICS = "atomics"
    MEMORY_LATENCY = "memory latency"
    DEPENDENCIES = "instruction latency"
    BARRIERS = "barriers"


class Flaw(StrEnum):
    """What a kernel's author can put right."""

    SCATTERED_LOADS = "scattered loads"
    SCATTERED_STORES = "scattered stores"
    BANK_CONFLICTS = "bank conflicts"
    CONTENDED_ATOMICS = "contended atomics"
    IDLE_LANES = "idle lanes"
    FEW_BLOCKS = "too few blocks"
    SMALL_BLOCKS = "small blocks"
    LOW_OCCUPANCY = "low occupancy"
    LOCAL_MEMORY = "local memory"
    REPEATED_LOADS = "repeated loads"


class Saving(NamedTuple):
    """How much quicker the model makes a launch, once one flaw is taken out of it."""

    flaw: Flaw
    microseconds: float
    place: Place | None
    """The line that has most of the flaw, if it is a matter of lines."""


class Traffic(NamedTuple):
    """The bytes that each level of memory serves, over the whole launch."""

    shared: float
    l1: float
    """What threads ask of global and local memory."""
    l2: float
    dram: float
    footprint: float
    """The distinct bytes that are read, plus those that are written."""


@dataclass(frozen=True)
class Prediction:
    """How long a launch takes in a steady timing loop."""

    microseconds: float
    limit: Limit
    """The unit or wait that matters most."""
    limits: Mapping[Limit, float]
    """The microseconds that each would take by itself, the longest first. They overlap, so they do not add up."""
    lines: Mapping[Place, float]
    """Each source line's share of the time that the kernel runs. These add up to 1."""
    notes: tuple[str, ...]
    """What was scaled up from a sample or from a data sheet, and what the model could not know."""

    _traffic: Traffic = field(repr=False)
    _savings: Callable[[], list[Saving]] = field(repr=False, compare=False)
    """The largest first. Each takes another pass over the sample, so they are worked out on demand."""
