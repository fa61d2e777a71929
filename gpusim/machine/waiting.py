"""The one way in which lanes wait, whatever they wait for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from gpusim.machine.frames import LaneGroup, LaneGroups
from gpusim.machine.lanes import split
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.scheduler import Scheduler


class WaitCondition(ABC):
    """Holds the lanes of one batch that wait for one kind of thing, and hands them back when it has happened.

    Collectives, barriers and polling loops are among its kinds. An instruction gives its lanes to one through
    `scheduler.condition(Kind)`. If lanes still wait when nothing else can run, that is a deadlock.
    """

    turn = 0
    """When nothing can run, conditions are asked in this order. Those that time out or poll again come last."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.batch = scheduler, scheduler.batch

    @abstractmethod
    def waiting(self) -> list[LaneGroup]: ...

    @abstractmethod
    def describe(self, group: LaneGroup) -> str:
        """What a group is doing, for the report of a deadlock."""

    @abstractmethod
    def release(self) -> None:
        """Resume the lanes whose wait is over. The scheduler calls this when it has nothing else to run."""

    @property
    def waits_for_other_blocks(self) -> bool:
        """Whether a block of another batch could end the wait. If so, the grid runs those before it gives up."""
        return False

    @property
    def is_stuck(self) -> bool:
        """Whether `release` is sure to resume nobody, until another batch does something."""
        return True


class GroupsWait(WaitCondition):
    """A condition that needs to know nothing of its lanes but where they are."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._groups = LaneGroups()

    def waiting(self) -> list[LaneGroup]:
        return list(self._groups.values())

    def _take_out(self, group: LaneGroup, lanes: Array) -> Array | None:
        """Those of a group's lanes that are among `lanes` wait no longer. Returns them; None if there are none."""
        going, staying = (group.mask, None) if lanes is group.mask else split(group.mask, lanes)
        del self._groups[group.position]
        if staying is not None:
            self._groups.add(group.only(staying))
        return going
