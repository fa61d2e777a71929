"""For users' test suites: the `gpu_check` fixture and the `gpu` marker."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cuda_backend import Report
    from gpusim import Launch

_FOLDER = "gpu_recordings"
_REPLAYED, _OTHER_CODE = "gpusim replayed", "gpusim replayed other code"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--gpu-record", action="store_true", help="save the GPU's outputs for each gpu_check, to replay without one"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, or if it uses gpu_check a recording; skipped otherwise")
    if config.getoption("gpu_record") and (reason := _why_no_gpu()):
        raise pytest.UsageError(f"--gpu-record needs a GPU to record: {reason}")


def _why_no_gpu() -> str | None:
    from cuda_backend import driver

    try:
        driver.device()
    except driver.NoGpu as reason:
        return str(reason)
    return None


def _recording(test: pytest.Item, number: int) -> Path:
    name = test.nodeid.partition("::")[2]
    safe = re.sub(r"[^a-z0-9_.-]+", "-", name)[:80]  # lower case only: some file systems ignore case
    safe += "" if safe == name else f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return test.path.parent / _FOLDER / test.path.stem / f"{safe}.{number}.gpurec"


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()) and not _recording(item, 1).exists():
        pytest.skip(f"{reason}, and there is no recording")


@pytest.fixture
def gpu_check(request: pytest.FixtureRequest) -> Callable[[Launch], Report]:
    """`gpu_check(launch)` is `assert_matches_gpu`, with a recording kept beside the test."""
    import cuda_backend

    numbers = itertools.count(1)

    def check(launch: Launch) -> Report:
        __tracebackhide__ = True
        path = _recording(request.node, next(numbers))
        use_file = request.config.getoption("gpu_record") or not cuda_backend.available()
        try:
            report = cuda_backend.assert_matches_gpu(launch, recording=path if use_file else None)
        except cuda_backend.NoGpu as reason:
            pytest.skip(f"{reason}, with `pytest --gpu-record`")
        if report.replayed:
            request.node.user_properties.append((_REPLAYED, report.gpu))
        if report.other_code:
            request.node.user_properties.append((_OTHER_CODE, report.kernel))
        return report

    return check


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = terminalreporter.stats.get("passed", [])
    if gpus := [value for report in reports for key, value in report.user_properties if key == _REPLAYED]:
        terminalreporter.write_line(
            f"gpusim: no GPU here; {len(gpus)} checked against recordings of {', '.join(sorted(set(gpus)))}"
        )
    if kernels := [value for report in reports for key, value in report.user_properties if key == _OTHER_CODE]:
        terminalreporter.write_line(
            f"gpusim: {len(kernels)} of those were recorded from other code, with the same results"
        )
