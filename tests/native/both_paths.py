"""Running one launch on both paths."""

import gpusim
from gpusim.runtime import context
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import job_of
from gpusim.runtime.pace import history_of


def forced():
    return context.changed(native=True, forces_native=True, reuses=False)


def native_launches(launch):
    return history_of(job_of(launch).program).native_launches


def run_natively(launch):
    """Its arrays afterwards. Fails if NumPy had to take over."""
    before = native_launches(launch)
    with forced():
        arrays = launch.run()
    assert native_launches(launch) == before + 1
    return arrays


def all_that_shows(launch, check, hints):
    printed = []
    outcome = run_job(job_of(launch), check=check, hints=hints, output=printed.append)
    written = {allocation.address: data.tobytes() for allocation, data in outcome.written.items()}
    return [*outcome.hints, *outcome.findings], "".join(printed), written


def same_on_both_paths(launch, check=True, hints=True):
    """Asserts that its findings, its prints and its bits are. Returns the kinds of the findings."""
    with gpusim.options(native=False):
        expected = all_that_shows(launch, check, hints)
    with forced():
        found = all_that_shows(launch, check, hints)
    assert list(map(str, found[0])) == list(map(str, expected[0]))
    assert found[1] == expected[1]
    assert [address for address, data in expected[2].items() if found[2][address] != data] == []
    return [finding.kind for finding in expected[0]]
