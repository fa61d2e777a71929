"""For users' test suites: `--gpusim`, the `gpu_check` fixture and the `gpu` marker.

pytest imports this in every project of the environment. So it lies outside the packages, whose names a project may
use for its own modules, and it imports them only for a test that uses gpusim.
"""

from __future__ import annotations

import hashlib
import importlib.util
import itertools
import linecache
import re
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cuda_backend import Report
    from gpusim import Launch

_FOLDER = "gpu_recordings"
_REPLAYED, _OTHER_CODE = "gpusim replayed", "gpusim replayed other code"
_WHY_NOT = "gpusim could not use the GPU"
_SKIP = pytest.StashKey[str]()
"""Of a test that has `gpu_check`: why it is to be skipped, or "" while it is not."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--gpu-record", action="store_true", help="save the GPU's outputs for each gpu_check, to replay without one"
    )
    parser.addoption(
        "--gpusim", action="store_true", help="run Numba's, Triton's, PyTorch's and CuPy's GPU code on the simulator"
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may ask at once whether there is a GPU."""
    if early_config.known_args_namespace.gpusim:
        _apply_standins(early_config)


def _apply_standins(config: pytest.Config) -> None:
    import gpusim

    stack = ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(gpusim.standins())


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU; without one, a test that uses gpusim is skipped")
    if config.getoption("gpusim"):
        _apply_standins(config)  # again, in case it was a `conftest.py` that loaded this plugin
        # A hazard fails its test. The project's own filters come later, and so prevail.
        config.getini("filterwarnings").insert(0, "error::gpusim.KernelWarning")
    if config.getoption("gpu_record") and (reason := _why_no_gpu()):
        raise pytest.UsageError(f"--gpu-record needs a GPU to record: {reason}")


def pytest_report_header(config: pytest.Config) -> list[str]:
    return ["gpusim: GPU code runs on the simulator"] if config.getoption("gpusim") else []


def _require_our_backend() -> None:
    if not _is_ours("cuda_backend"):
        raise pytest.UsageError("this project's own `cuda_backend` hides gpusim's, which runs the check; rename it")


def _why_no_gpu() -> str | None:
    _require_our_backend()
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


def _is_ours(module: object) -> bool:
    """Whether this names one of gpusim's modules. A project may have a `cuda_backend` of its own."""
    package = module.partition(".")[0] if isinstance(module, str) else ""
    if package not in ("cuda_backend", "kernels_py"):
        return package == "gpusim"
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a test has put a stand-in there
        return False
    folders = spec.submodule_search_locations if spec else None
    return any(Path(folder).with_name("pytest_gpusim.py").exists() for folder in folders or ())


def _uses_gpusim(test: pytest.Item) -> bool:
    """Whether the test's file imports gpusim, or holds something of gpusim's, such as a kernel."""
    if not isinstance(test, pytest.Function):
        return False
    modules = re.findall(r"^\s*(?:from|import)\s+(\w+)", "".join(linecache.getlines(str(test.path))), re.MULTILINE)
    for value in vars(test.module).values():
        # Only types are asked, since another project's objects may do anything when an attribute is read.
        kind = type(value)
        modules.append(value.__name__ if kind is ModuleType else kind.__module__)
    return any(map(_is_ours, modules))


def pytest_runtest_setup(item: pytest.Item) -> None:
    """A test that has `gpu_check` is not skipped yet, because its launches can still be simulated."""
    if not item.get_closest_marker("gpu") or "gpu_check" in getattr(item, "fixturenames", ()):
        return
    if item.config.getoption("gpusim"):
        return
    if _uses_gpusim(item) and _is_ours("cuda_backend") and (reason := _why_no_gpu()):
        pytest.skip(f"{reason}, and there is no recording")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Skip a test only at its end, so that each of its launches is simulated, and not just the first."""
    __tracebackhide__ = True
    try:
        yield
    except Exception as error:
        if _SKIP not in item.stash:
            raise
        from cuda_backend import NoGpu
        from gpusim import Error

        if isinstance(error, NoGpu) and item.get_closest_marker("gpu"):
            pytest.skip(str(error))
        # Once a check has had no GPU, the test's own code may well fail for want of one. What gpusim finds stands.
        if isinstance(error, Error) or not item.stash[_SKIP]:
            raise
    if reason := item.stash.get(_SKIP, ""):
        pytest.skip(reason)


def _require_no_findings(launch: Launch) -> None:
    __tracebackhide__ = True
    import gpusim
    from gpusim.runtime import context

    findings = gpusim.check(launch) if context.current().check else []
    if findings and findings[-1].level == "fault":
        raise gpusim.KernelError(findings[-1])
    if findings:
        pytest.fail("\n\n".join(map(str, findings)), pytrace=False)


@pytest.fixture
def gpu_check(request: pytest.FixtureRequest) -> Callable[[Launch], Report]:
    """`gpu_check(launch)` fails on any hazard, and is then `assert_matches_gpu` with a recording beside the test."""
    _require_our_backend()
    from cuda_backend import NoGpu, Report, available
    from cuda_backend.checks import compare_launch

    test, numbers = request.node, itertools.count(1)
    test.stash[_SKIP] = ""

    def check(launch: Launch) -> Report:
        __tracebackhide__ = True
        path = _recording(test, next(numbers))
        _require_no_findings(launch)
        try:
            report = compare_launch(launch, path, save=request.config.getoption("gpu_record"))
        except NoGpu as reason:
            test.stash[_SKIP] = test.stash[_SKIP] or f"{reason}, with `pytest --gpu-record`"
            return Report(launch.name, ("simulator",), gpu=None, replayed=False)
        if report.replayed:
            print(report)
            test.user_properties.append((_REPLAYED, report.gpu))
            if available():
                test.user_properties.append((_WHY_NOT, report.caveats[-1]))
        if report.other_code:
            test.user_properties.append((_OTHER_CODE, report.kernel))
        return report

    return check


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    properties = [pair for report in terminalreporter.stats.get("passed", []) for pair in report.user_properties]
    gpus, reasons, other_code = (
        [value for key, value in properties if key == wanted] for wanted in (_REPLAYED, _WHY_NOT, _OTHER_CODE)
    )
    for reason in dict.fromkeys(reasons):
        terminalreporter.write_line(f"gpusim: {reason}")
    if gpus:
        why = "" if reasons else "no GPU here; "
        terminalreporter.write_line(
            f"gpusim: {why}{len(gpus)} checked against recordings of {', '.join(sorted(set(gpus)))}"
        )
    if other_code:
        terminalreporter.write_line(
            f"gpusim: {len(other_code)} of those were recorded from other code, with the same results"
        )
