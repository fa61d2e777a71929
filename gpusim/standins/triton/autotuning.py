"""`triton.autotune` chooses by predicted times. The configurations that it tries are sampled, and not run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from triton.runtime.autotuner import Autotuner

import gpusim
from gpusim import cache
from gpusim.analysis.pointers import allocations_from, pointer_flow
from gpusim.diagnostics import Finding, Label
from gpusim.machine.job import Job
from gpusim.runtime import context
from gpusim.runtime.callers import user_place
from gpusim.runtime.execution import note_unchecked, report, run_job
from gpusim.standins.patches import Patches
from gpusim.standins.progress import showing
from gpusim.standins.triton import arguments
from gpusim.standins.triton.launcher import Call, on_call

_is_repeating: ContextVar[bool] = ContextVar("gpusim.triton.is_repeating", default=False)
"""Whether a trial really runs, to see whether running the kernel again changes its results."""


@contextmanager
def _set_temporarily(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _trial(kernel_call: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    """Stands for the autotuner's benchmark. `kernel_call` runs the program's hooks around one launch."""
    microseconds: list[float] = []

    def try_out(call: Call) -> None:
        if _is_repeating.get():
            run_job(call.job)
        else:
            note_unchecked("the configurations that `autotune` tried and did not choose")
            microseconds.append(_predicted_microseconds(call))

    with _set_temporarily(on_call, try_out):
        kernel_call()
    return [sum(microseconds) / 1000] * len(quantiles)


def _predicted_microseconds(call: Call) -> float:
    """With a cold L2, as `do_bench` times it. It is kept on disk, since every command tunes the script again."""
    from gpusim.runtime.prediction import predict_job
    from gpusim.timing.constants import constants_of

    model = [file.stat().st_mtime_ns for file in sorted(Path(gpusim.__file__).with_name("timing").glob("*.*"))]
    launch = [call.function.ptx, repr(call.geometry), *map(arguments.fingerprint, call.arguments)]
    gpu = context.current_gpu()
    key = ["autotune", gpusim.__version__, model, gpu.name, repr(constants_of(gpu)), launch]
    if (microseconds := cache.read(key)) is None:
        cache.write(key, microseconds := float(predict_job(call.job, cold=True).microseconds))
    return float(microseconds)


def _changed_by_repeating(job: Job, repeat: Callable[[], object]) -> list[str]:
    """The names of the arrays that one more trial would change, now that the launch has run. They are restored."""
    flow = pointer_flow(job.program)
    updated = allocations_from(job, flow.read) & allocations_from(job, flow.written)
    if not updated:
        return []
    before = {allocation: allocation.data.copy() for allocation in job.argument_allocations}
    try:
        with _set_temporarily(_is_repeating, True):
            repeat()
        changed = {each for each in updated if each in before and not np.array_equal(before[each], each.data)}
        return [view.name for _, view, allocation in job.arrays if allocation in changed]
    finally:
        for allocation, data in before.items():
            allocation.data[:] = data


def _repeated_update(job: Job, names: list[str]) -> Finding:
    return Finding(
        "repeated-update",
        f"`autotune` runs `{job.name}` many times on a GPU, and each run changes `{names[0]}` further",
        (Label(user_place(), "the first launch for a new key is tuned"),),
        ("here the trials left it alone, so this result is right and a GPU's is not",),
        f"give `autotune` `restore_value={names}`, or `reset_to_zero={names}` if it starts as zeros",
    )


def apply(patches: Patches) -> None:
    def run(tuner: Any, *args: Any, **keywords: Any) -> Any:
        def launch_and_note(call: Call) -> None:
            outer(call)
            launched.append(call)

        def repeat() -> None:
            tuner.nargs = dict(zip(tuner.arg_names, args))
            own_bench(tuner, *args, config=tuner.best_config, **keywords)
            tuner.nargs = None

        launched: list[Call] = []
        outer, keys_tuned = on_call.get(Call.launch), len(tuner.cache)
        with _set_temporarily(on_call, launch_and_note):
            result = own_run(tuner, *args, **keywords)
        settings = context.current()
        is_wanted = len(tuner.cache) > keys_tuned and launched and settings.check and not settings.skips
        if is_wanted and (names := _changed_by_repeating(launched[-1].job, repeat)):
            report(_repeated_update(launched[-1].job, names))
        return result

    def bench(tuner: Any, *args: Any, config: Any, **keywords: Any) -> Any:
        with showing(f"Tuning {tuner.base_fn.__name__}, which has {len(tuner.configs)} configurations: {config}"):
            return own_bench(tuner, *args, config=config, **keywords)

    own_run = patches.replace(Autotuner, "run", run)
    own_bench = patches.replace(Autotuner, "_bench", bench)
    patches.replace(Autotuner, "do_bench", property(lambda _: _trial))
    # A predicted time must not reach Triton's cache on disk, where a real GPU's run would find it.
    patches.replace(Autotuner, "check_disk_cache", lambda tuner, key, configs, tune: tune())
