"""Profiling a script or a program: the first launch of each kernel in each shape.

Its launches also run, since what it does next may depend on them. But a profile should take seconds, so unless all
are asked for, launches are skipped once they would exceed a budget.
"""

from collections.abc import Hashable

from gpusim.cli.targets import Target
from gpusim.diagnostics import Error, InputError
from gpusim.machine.job import Job
from gpusim.runtime import context
from gpusim.runtime.checking import is_chosen
from gpusim.runtime.launch import LaunchFound
from gpusim.runtime.prediction import sample_job
from gpusim.runtime.profiling import Profiled, profile_job, size_of
from gpusim.runtime.snapshot import snapshot
from gpusim.standins.progress import say

BUDGET = 20_000_000
"""The warp instructions, by `size_of`, that all the launches that run may have together."""
MOST_SKIPS = 2000
"""The script is stopped after so many with no new kernel: a loop that waits for a skipped result would never end."""


class ScriptProfiler:
    def __init__(self, target: Target, kernels: list[str], exact: bool, run_all: bool = False) -> None:
        """With no `kernels` named, all are wanted."""
        self._target, self._kernels, self._is_exact = target, kernels, exact
        self._runs_all = exact or run_all
        self._profiles: dict[str, Profiled] = {}
        self._sizes: dict[Hashable, float] = {}
        self._budget: float = BUDGET
        self._has_skipped, self._skips = False, 0
        self._unseen = list(kernels)

    def run(self) -> dict[str, Profiled]:
        target, skips = self._target, None if self._runs_all else self._should_skip
        try:
            with context.changed(listeners=(self._listen,), skips=skips, check=False, debugger=None):
                target.host()
        except LaunchFound:
            say(f"{target.label} was stopped after {MOST_SKIPS:,} skipped launches with no new kernel among them")
        except Error as error:
            if not (self._has_skipped and self._profiles):
                raise
            say(f"{target.label} ended early, perhaps for lack of those results: {str(error).strip()}")
        if self._has_skipped and target.status:
            say(
                f"{target.label} exited with {target.status}, perhaps for lack of those results, "
                "so any kernel that it would have launched later is missing; try --run-all"
            )
        if self._unseen and self._has_skipped:
            raise InputError(
                f"{target.label} launched no kernel `{self._unseen[0]}` while launches were skipped; "
                "check the name, or give --run-all"
            )
        if self._unseen or not self._profiles:
            target.kernel = next(iter(self._unseen), None)
            raise target.no_launch()
        return self._profiles

    def _listen(self, job: Job) -> None:
        if (key := (job.program, job.geometry)) in self._sizes:
            return
        self._unseen = [name for name in self._unseen if not is_chosen(job, name)]
        is_wanted = not self._kernels or any(is_chosen(job, name) for name in self._kernels)
        job = snapshot(job) if is_wanted else job
        sample = None if self._is_exact else sample_job(job)
        self._sizes[key], self._skips = size_of(sample) if sample else 0, 0
        if is_wanted:
            name = f"{job.name} #{len(self._profiles) + 1}" if job.name in self._profiles else job.name
            self._profiles[name] = profile_job(job, self._is_exact, context.current().observers, sample)

    def _should_skip(self, job: Job) -> bool:
        if (size := self._sizes[job.program, job.geometry]) <= self._budget:
            self._budget -= size
            return False
        if not self._has_skipped:
            say(
                f"to save time, `{job.name}` and other large launches are sampled and not run from here on, "
                f"so the results that {self._target.label} sees are wrong; --run-all runs them"
            )
        self._has_skipped, self._skips = True, self._skips + 1
        if self._skips > MOST_SKIPS:
            raise LaunchFound
        return True
