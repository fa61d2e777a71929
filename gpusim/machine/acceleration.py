"""All that the machine knows of the native path. Without an accelerator, NumPy runs everything."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpusim.gpus import TensorCore
from gpusim.numerics import tensor_core
from gpusim.numerics.formats import Array, Format

if TYPE_CHECKING:
    from gpusim.machine.decode import Op
    from gpusim.machine.frames import LaneGroup
    from gpusim.machine.scheduler import Scheduler


class Restart(Exception):
    """Raised by an accelerator: undo the launch, and run it again in another way."""


class Accelerator:
    """This one does nothing faster. Any other must give the same bits."""

    batch_scale = 1
    """How many times larger than usual a batch may be, if no result depends on that."""

    def __init__(self) -> None:
        self.functions: dict[Op, Callable[..., Any]] = {}
        """Quicker equivalents of some pure instructions' functions."""

    def advance(self, scheduler: Scheduler, group: LaneGroup, keep: int) -> list[Op]:
        """The instructions that NumPy is to run next for a group. Empty, if this has run the lanes and resumed them.

        `keep` has a bit for each register that other lanes still need.
        """
        return group.frame.routine.stretches[group.pc]

    def multiply_accumulate(
        self, core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None, b_fmt: Format | None
    ) -> Array:
        return tensor_core.multiply_accumulate(core, fmt, a, b, c, block, b_fmt)
