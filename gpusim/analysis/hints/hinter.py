"""What the observers that give hints have in common."""

from collections.abc import Callable, Iterable

from gpusim.diagnostics import Finding
from gpusim.machine.allocations import Allocation, ArrayView
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer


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

    def argument_in(self, allocation: Allocation | None) -> ArrayView | None:
        """The array argument in an allocation, unless there is none or there are several."""
        views = [array.view for array in self.job.arrays if array.allocation is allocation]
        return views[0] if len(views) == 1 else None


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
