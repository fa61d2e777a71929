"""Asynchronous operations, from their issue until they are known to be over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine.lanes import NONE, split
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Completion

if TYPE_CHECKING:
    from gpusim.machine.decode import Op
    from gpusim.machine.mbarriers import MBarrier
    from gpusim.machine.memory import Access
    from gpusim.machine.observer import Step

_NOTHING = np.zeros((1, 1), np.int64)


@dataclass(eq=False)
class AsyncOperation:
    """A bulk copy, a `wgmma` or the like, as some lanes of a batch issued it. Arrays are over the issuers' blocks."""

    op: Op
    time: int
    lanes: Array
    """Those that issued it. Once it is over for some, only the others."""
    accesses: list[Access]
    nbytes: Array = field(default_factory=lambda: _NOTHING)
    """(blocks, 1): for a copy, how much each block's part moves, and reports to its mbarrier."""
    swizzle: int = 0
    """For a tensor copy, the width in bytes of its tile's swizzle: 32, 64, 128, or 0 for none."""

    group: Array = field(default_factory=lambda: _NOTHING)
    """If it completes with a group: how many groups each lane had committed before."""
    has_been_read: Array = field(default_factory=lambda: NONE)
    """The lanes that have waited until it has read its source."""

    barrier: MBarrier | None = None
    owners: Array = field(default_factory=lambda: _NOTHING)
    """(blocks, 1): the row of the block whose mbarrier each block's part signals."""
    arrivals: Array = field(default_factory=lambda: _NOTHING)
    """(blocks, 1): how often each block's part arrives there."""
    land: Callable[[Step, Array], None] | None = None
    """Makes its stores, for the blocks of a (blocks, 1) mask."""

    @property
    def unread(self) -> Array:
        """The lanes for which it may still be reading."""
        return np.asarray(self.lanes & ~self.has_been_read)


class InFlight:
    """One batch's operations. It ends those that complete in groups; `mbarriers.py` ends those that signal one."""

    def __init__(self) -> None:
        self.operations: list[AsyncOperation] = []
        """Oldest first."""
        self.committed: dict[Completion, Array] = defaultdict(lambda: _NOTHING)
        """How many groups of each kind each lane has committed."""

    def issue(self, step: Step, operation: AsyncOperation) -> None:
        if kind := step.op.effects.completes_by:
            operation.group = self.committed[kind]
        for access in operation.accesses:
            access.operation, access.proxy = operation, step.op.effects.proxy
        self.operations.append(operation)
        step.issued = (*step.issued, operation)

    def follow(self, step: Step) -> None:
        """Account for a step that starts an operation, commits a group, or waits for groups."""
        effects = step.op.effects
        if effects.completes_by and step.accesses and not step.issued:
            self.issue(step, AsyncOperation(step.op, step.batch.run.time, step.mask, step.accesses))
        elif effects.commits:
            self.committed[effects.commits] = self.committed[effects.commits] + step.mask
        elif effects.awaits:
            self._wait(step, effects.awaits)

    def groups_awaited(self, step: Step) -> Array:
        """For a wait, how many of each lane's groups are over after it."""
        assert step.op.effects.awaits
        [newest] = step.op.sources_of("n")
        return np.asarray(self.committed[step.op.effects.awaits] - step.inputs[newest].astype(np.int64))

    def _wait(self, step: Step, kind: Completion) -> None:
        awaited = self.groups_awaited(step)
        for operation in [operation for operation in self.operations if operation.op.effects.completes_by is kind]:
            only_reads = step.op.effects.awaits_only_reads
            over = (operation.unread if only_reads else operation.lanes) & step.mask & (operation.group < awaited)
            if not over.any():
                continue
            step.awaited = (*step.awaited, (operation, over))
            if only_reads:
                operation.has_been_read = operation.has_been_read | over
            else:
                self.end(operation, over)

    def end(self, operation: AsyncOperation, lanes: Array) -> None:
        _, left = split(operation.lanes, lanes)
        if left is None:
            self.operations.remove(operation)
            operation.accesses, operation.land = [], None  # They refer back to it, and hold its data.
        else:
            operation.lanes = left
