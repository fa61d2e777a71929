"""The predicted times of the launches between events. A timing loop's launches share one prediction."""

from collections.abc import Hashable
from typing import NamedTuple

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.occupancy import Occupancy
from gpusim.diagnostics import KernelError
from gpusim.machine.allocations import MemoryKind
from gpusim.machine.decode import Op
from gpusim.machine.job import Job, PlacedArray
from gpusim.machine.program import Program
from gpusim.ptx.effects import Control
from gpusim.runtime.prediction import predict_job
from gpusim.runtime.schedule import Engine, Schedule, Task
from gpusim.timing.prediction import Limit, Prediction

_MOST_REMEMBERED = 256
_CACHE_LINE_BYTES = 128
_SAMPLED_BYTES = 1024
_WHOLE_GPU = (Limit.L2, Limit.DRAM, Limit.ATOMICS)
_IN_EACH_SM = (Limit.ISSUE, Limit.FLOAT, Limit.INTEGER, Limit.DOUBLE, Limit.SPECIAL, Limit.TENSOR, Limit.L1)


class _Influences(NamedTuple):
    """What can change a kernel's addresses or its path, and so its time."""

    names: set[str]
    """Of parameters and variables."""
    has_data: bool
    """Whether values that it loads can."""


@once_per_program
def _influences(program: Program) -> _Influences:
    """A backward slice from every address and branch. Device functions are not looked into."""
    entry = program.entry
    if len(program.routines) > 1:
        return _Influences(set(entry.variables), True)
    writers: dict[int, list[Op]] = {}
    pending = []
    for op in entry.ops:
        for slot in op.targets:
            writers.setdefault(slot, []).append(op)
        pending += [] if op.guard is None else [op.guard]
        if op.effects.control is not Control.NEXT or (op.effects.touches_memory and op.effects.space != "param"):
            pending += [slot for (slot, _), role in zip(op.sources, op.roles) if role != op.effects.stored]
    reached, has_data = set(), False
    while pending:
        if (slot := pending.pop()) not in reached:
            reached.add(slot)
            for op in writers.get(slot, ()):
                has_data |= op.effects.touches_memory and op.effects.space != "param"
                pending += [source.slot for source in op.sources]
    return _Influences({symbol.name for symbol, (slot, _) in entry.symbols.items() if slot in reached}, has_data)


@once_per_program
def _remembered(program: Program) -> dict[Hashable, Task]:
    return {}


def _likeness(job: Job) -> Hashable:
    """Launches of a kernel that agree in this take the same time."""
    influences, allocations = _influences(job.program), job.argument_allocations

    def of_array(array: PlacedArray) -> Hashable:
        # An array that the kernel writes is taken to stay alike, or no launch of a loop would match the last.
        is_input = influences.has_data and array.parameter not in job.stored_through
        data = array.allocation.data[array.view.offset :]
        sample = data[:: len(data) // _SAMPLED_BYTES | 1].tobytes() if is_input else b""
        return (
            allocations.index(array.allocation),
            array.allocation.nbytes,
            array.view.offset % _CACHE_LINE_BYTES,
            sample,
        )

    arrays = {array.parameter: of_array(array) for array in job.arrays}
    parameters = tuple(
        arrays.get(index, value if declared.name in influences.names else None)
        for index, (declared, value) in enumerate(zip(job.program.entry.function.params, job.parameters))
    )
    variables = [each.data[:_SAMPLED_BYTES].tobytes() for each in job.variables.values() if not each.writable]
    shape = job.geometry.grid, job.geometry.block, job.geometry.cluster_blocks
    return job.gpu, shape, job.shared_bytes, parameters, *(variables if influences.has_data else ())


def launch_task(job: Job, schedule: Schedule) -> Task | None:
    """Call it before the job runs. None if it cannot be predicted, as when it is about to fault."""
    if job.program.has_children:
        schedule.remark(f"the time of `{job.name}` leaves out the grids that it launches")
    if any(allocation.kind is MemoryKind.MANAGED for allocation in job.argument_allocations):
        schedule.remark("the times leave out the moving of managed memory between the host and the GPU")
    is_cold = schedule.finds_l2_cold({allocation.address for allocation in job.argument_allocations})
    remembered, likeness = _remembered(job.program), (_likeness(job), is_cold)
    if likeness not in remembered:
        try:
            prediction = predict_job(job, is_cold)
        except KernelError:
            schedule.remark(f"the times leave out `{job.name}`, since a run of some of its blocks faults")
            return None
        if len(remembered) == _MOST_REMEMBERED:
            del remembered[next(iter(remembered))]
        remembered[likeness] = Task(prediction.microseconds, {Engine.SMS: _busy_time(job, prediction)})
    return remembered[likeness]


def _busy_time(job: Job, prediction: Prediction) -> float:
    """Kernels of other streams can use the block slots and the throughput that this one leaves."""
    occupancy, limits = Occupancy.of(job), prediction.limits
    running = prediction.microseconds - limits.get(Limit.LAUNCH, 0)
    sms_used = min(occupancy.blocks / job.gpu.sms, 1)
    demands = (
        running * min(occupancy.waves, 1),
        *(limits.get(limit, 0) for limit in _WHOLE_GPU),
        *(limits.get(limit, 0) * sms_used for limit in _IN_EACH_SM),
    )
    return min(max(demands), running)
