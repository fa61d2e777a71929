"""Every block writes the same elements, as when an index leaves out the block's.

That is a race only if the values differ, so test data such as all ones hides it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.hints.hinter import Hinter
from gpusim.diagnostics import Finding, Label, Place
from gpusim.machine.batch import Batch
from gpusim.machine.job import Job
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array


@dataclass
class _Stores:
    """The stores to one array, for as long as all blocks make the same ones."""

    place: Place
    first_offset: int
    digests: dict[range, int] = field(default_factory=dict)
    """For each batch's blocks, a hash of the offsets that they stored to."""
    is_flag: bool = True
    """Whether it is one element, given a value that no block worked out for itself. That is a common idiom."""


class SameElements(Hinter):
    """Gives `same-elements`."""

    def __init__(self, job: Job, launch_number: int) -> None:
        super().__init__(job, launch_number)
        self._stores: dict[Region, _Stores] = {}
        self._innocent: set[Region] = set()
        self._batches = 0

    @staticmethod
    def applies_to(job: Job) -> bool:
        """Blocks that wait for each other may be taking turns."""
        return job.geometry.blocks > 1 and not job.program.polls

    def on_batch_start(self, batch: Batch) -> None:
        self._batches += 1

    def on_effect(self, step: Step) -> None:
        for access in step.accesses:
            region = access.region
            if access.kind == "load" or region.space != "global" or region in self._innocent:
                continue
            if access.kind == "store" and _same_in_all_blocks(access.mask) and _same_in_all_blocks(access.offset):
                self._note(step, access)
            else:
                self._innocent.add(region)

    def _note(self, step: Step, access: Access) -> None:
        offset, mask = np.broadcast_arrays(access.offset[0], access.mask[0])
        offsets, blocks = offset[mask], step.batch.span
        if not len(offsets) or access.values is None:
            return
        stores = self._stores.setdefault(access.region, _Stores(step.op.instruction.place, int(offsets[0])))
        stores.digests[blocks] = hash((stores.digests.get(blocks, 0), offsets.tobytes()))
        stores.is_flag &= len(access.values) == 1 and bool((offsets == offsets[0]).all())

    def hints(self) -> Iterator[Finding]:
        for region, stores in self._stores.items():
            all_alike = len(stores.digests) == self._batches and len(set(stores.digests.values())) == 1
            if region in self._innocent or stores.is_flag or not all_alike:
                continue
            message = f"all {self.job.geometry.blocks:,} blocks write the same elements of `{region.name}`"
            label = Label(stores.place, f"every block writes `{region.element(stores.first_offset)}`")
            help = (
                "put the block's index into the element's, or combine the blocks' results with an atomic; "
                f"{self.command('tiles')} shows who wrote what"
            )
            yield Finding("same-elements", message, (label,), help=help, is_hint=True)


def _same_in_all_blocks(array: Array) -> bool:
    return len(array) == 1 or bool((array == array[:1]).all())
