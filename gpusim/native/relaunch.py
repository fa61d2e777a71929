"""The short way for a small launch that is made again and again, on the same arrays with new data.

If one call of native code ran a whole launch, the next launch needs no scheduler and no new windows. It clears the
screens and makes the same call. At anything unexpected it puts memory back, and the launch is run in the usual way.
"""

from __future__ import annotations

import time
from collections.abc import Hashable
from typing import NamedTuple

from gpusim.analysis.footprint import Touch
from gpusim.analysis.hints.coverage import Coverage
from gpusim.machine.acceleration import Restart
from gpusim.machine.allocations import Allocation
from gpusim.machine.job import Job
from gpusim.machine.memory import Region
from gpusim.machine.undo import Journal, restore
from gpusim.native.hint_screens import all_blocks_may_store_alike, coverage_is_silent
from gpusim.native.interface import Argument
from gpusim.native.translation import Translation
from gpusim.native.windows import Watched, address_of
from gpusim.numerics.formats import Array

MOST_BYTES = 2**23
"""That one relaunch may keep."""


def allocations_of(job: Job) -> list[Allocation]:
    return list(dict.fromkeys([*(array.allocation for array in job.arrays), *job.variables.values()]))


def setting_of(job: Job, allocations: list[Allocation], contents: list[Array]) -> Hashable:
    """All that the windows and the tables of a launch depend on. The numbers among its arguments are no part of it."""
    places = [
        (
            each.address,
            address_of(data),
            len(data),
            each.writable,
            each.exposed,
            each.defined is None or address_of(each.defined),
        )
        for each, data in zip(allocations, contents)
    ]
    return job.geometry, job.shared_bytes, job.gpu.name, *places, *[array[:2] for array in job.arrays]


def pack_parameters(job: Job, packed: Array) -> None:
    memory = packed.data
    for start, value in zip(job.program.parameter_offsets, job.parameters):
        memory[start : start + len(value)] = value


class WholeCall(NamedTuple):
    """The call that ran a whole launch, with the arrays that its arguments point to."""

    translation: Translation
    arguments: Array
    parameters: Array
    totals: Array
    restored: list[tuple[Array, Array]]
    cleared: list[Array]
    """Before the next call, some get their first values again, and some zeros."""
    others: tuple[object, ...]


def _give_up() -> None:
    raise Restart


class Relaunch:
    """It refers to none of the user's arrays, so that they can die."""

    def __init__(self, job: Job, call: WholeCall, watched: dict[Region, Watched]) -> None:
        numbers = {allocation: number for number, allocation in enumerate(allocations_of(job))}
        self._call, self._address = call, address_of(call.arguments)
        call.arguments[Argument.CALLBACK] = id(_give_up)
        self._watched = {numbers[region.allocation]: each for region, each in watched.items() if region.allocation}
        for each in self._watched.values():
            call.cleared.extend(each.marks(call.translation.screens.global_granule))
            each.data = each.defined = None
        self._hinted_at = job.parameters, self._furthest()
        """Given these, the hints' screens have nothing to say."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._call.cleared)

    def _furthest(self) -> list[int]:
        return [at.item() for each in self._watched.values() for at in each.furthest.values()]

    def run(self, job: Job, allocations: list[Allocation], contents: list[Array]) -> dict[Allocation, Array] | None:
        """The bytes of each allocation that was stored to. None if the launch has to be run in the usual way."""
        translation, journal, written = self._call.translation, Journal(), {}
        for number, each in self._watched.items():
            if each.saved:
                allocation, part = allocations[number], slice(each.saved.start, each.saved.stop)
                written[allocation] = contents[number]
                arrays = [contents[number]] if allocation.defined is None else [contents[number], allocation.defined]
                journal += [(array[part], array[part].copy()) for array in arrays]
        for array, first in self._call.restored:
            array[...] = first
        for array in self._call.cleared:
            array.fill(0)
        pack_parameters(job, self._call.parameters)
        function, start, is_done = translation.compiled(), time.perf_counter(), False
        try:
            is_done = not function.call(self._address) and self._all_exited() and self._gives_no_hint(job, allocations)
        except Restart:
            pass
        finally:
            translation.seconds += time.perf_counter() - start
            if not is_done:
                restore(journal)
        return written if is_done else None

    def _all_exited(self) -> bool:
        sections = self._call.translation.sections
        return self._call.totals.nonzero()[0].tolist() == [sections.numbers[sections.exit]]

    def _gives_no_hint(self, job: Job, allocations: list[Allocation]) -> bool:
        translation = self._call.translation
        if not translation.screens.settings.hints:
            return True
        watched_for_flags = self._watched.values() if translation.flag_stores and job.geometry.blocks > 1 else ()
        if any(all_blocks_may_store_alike(translation.screens, each) for each in watched_for_flags):
            return False
        if (job.parameters, self._furthest()) == self._hinted_at:
            return True
        watched = {allocations[number]: each for number, each in self._watched.items()}
        return not translation.hints.has_signatures and (
            not job.arrays or coverage_is_silent(Coverage(job, 1), watched)
        )

    def touches(self, allocations: list[Allocation]) -> list[Touch]:
        return [touch for number, each in self._watched.items() for touch in each.touches(allocations[number])]
