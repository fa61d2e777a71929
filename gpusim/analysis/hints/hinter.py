"""What the observers that give hints have in common."""

from collections.abc import Callable, Iterable

import numpy as np

from gpusim.diagnostics import Finding
from gpusim.machine.allocations import ArrayView
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer
from gpusim.numerics.formats import Array


class Hinter(Observer):
    """Watches a run, and is asked for its hints if the run finishes."""

    def __init__(self, job: Job, launch_number: int = 1) -> None:
        self.job, self._launch_number = job, launch_number
        self.unchecked: list[str] = []
        """What it had to give up on, as phrases."""

    @staticmethod
    def applies_to(job: Job) -> bool:
        return bool(job.arrays)

    def hints(self) -> Iterable[Finding]:
        raise NotImplementedError

    def command(self, name: str, arguments: str = "") -> str:
        """The command line that shows more of this launch."""
        launch = f"--launch {self._launch_number}" if self._launch_number > 1 else ""
        return f"`{' '.join(filter(None, ('gpusim', name, 'TARGET', arguments, launch)))}`"

    def argument_in(self, region: Region) -> ArrayView | None:
        """The array argument in a region, unless there is none or there are several."""
        views = [array.view for array in self.job.arrays if array.allocation is region.allocation]
        return views[0] if len(views) == 1 else None


class ElementFlags:
    """A flag for each element of an array argument."""

    def __init__(self, region: Region, view: ArrayView) -> None:
        self._view, self._size = view, view.dtype.itemsize
        self._flags = np.zeros(region.nbytes // self._size + 1, bool)

    def mark(self, access: Access, lanes: Array) -> None:
        offset = access.offset
        if lanes is not ALL:
            offset, lanes = np.broadcast_arrays(offset, lanes)
            offset = offset[lanes]
        first = offset // self._size
        for element in range(max(access.size // self._size, 1)):
            self._flags[element:][first] = True

    @property
    def shaped(self) -> Array:
        """In the shape of the array."""
        view, size = self._view, self._size
        strides = [stride // size for stride in view.byte_strides]
        return np.ndarray(view.shape, bool, self._flags, view.offset // size, strides)


def first_element(view: ArrayView, flags: Array) -> str:
    """The name of the first element whose flag is set."""
    index = np.unravel_index(int(flags.argmax()), view.shape)
    return f"{view.name}[{', '.join(map(str, index))}]"


def integer_arguments(job: Job) -> set[int]:
    """The scalar arguments that could be sizes or offsets."""
    params = job.program.entry.function.params
    parts_of_arrays = {array.parameter for array in job.arrays}
    for pointer, view, _ in job.arrays:  # The Python compiler passes an array's extents and strides after its pointer.
        following = range(pointer + 1, min(pointer + 1 + 2 * view.rank, len(params)))
        parts = (f"{view.name}_extent", f"{view.name}_stride")
        parts_of_arrays.update(index for index in following if any(part in params[index].name for part in parts))
    return {
        int.from_bytes(value, "little", signed=True)
        for index, (param, value) in enumerate(zip(params, job.parameters))
        if index not in parts_of_arrays and len(value) in (4, 8) and param.type[0] != "f"
    }


def derived_slots(ops: list[Op], is_source: Callable[[Op], bool]) -> set[int]:
    """The registers that may hold a result of certain instructions, or anything computed from one."""
    slots = {slot for op in ops if is_source(op) for slot in op.targets}
    computing = [op for op in ops if not op.effects.touches_memory]
    before = 0
    while before < len(slots):
        before = len(slots)
        for op in computing:
            if any(slot in slots for slot, _ in op.sources):
                slots.update(op.targets)
    return slots
