import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import gpusim
from gpusim.cli import output, verdict
from gpusim.cli.output import Gpu, Json, Words
from gpusim.cli.targets import Target, resolve_one
from gpusim.cli.verdict import Ignore, Strict
from gpusim.diagnostics import Error, Finding, InputError, KernelError, KernelWarning, plural
from gpusim.gpus import find_gpu
from gpusim.machine.job import Job
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.checking import Collector
from gpusim.runtime.outcome import Outcome
from gpusim.runtime.saving import replacing
from gpusim.views.text import DIM, STRONG, Lines, decimal, line, paragraph, size

_SHOWN_VALUES, _SHOWN_LAUNCHES = 6, 5


class _Launches:
    """Notes each launch, without the copy of its inputs that `capture` would make."""

    def __init__(self) -> None:
        self.seen: list[dict[str, Any]] = []
        self.written: set[str] = set()
        self._programs: dict[tuple[Program, str], None] = {}

    def add(self, launched: Job, outcome: Outcome) -> None:
        for job in (launched, *outcome.descendants):
            geometry, shared = job.geometry, job.shared_bytes + job.program.static_shared_bytes
            self.seen.append(
                {"kernel": job.name, "grid": geometry.grid, "block": geometry.block, "shared_bytes": shared}
            )
            self._programs[job.program, job.gpu.name] = None
            self.written |= {view.name for _, view, allocation in job.arrays if allocation in outcome.written}

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for program, gpu in self._programs for caveat in program.caveats(gpu)))


def command(
    words: Words,
    gpu: Gpu = "h100",
    check: Annotated[bool, typer.Option(help="Look for races and other hazards.")] = True,
    save: Annotated[Path | None, typer.Option(help="Save the outputs: one as .npy, or several as .npz.")] = None,
    as_json: Json = False,
    strict: Strict = False,
    ignore: Ignore = None,
) -> int:
    """Run a kernel, a script or a CUDA program, and show its launches and results."""
    found, launches = Collector(ignored_kinds=verdict.kinds(ignore)), _Launches()

    def show(finding: Finding) -> None:
        if not as_json:
            output.show_finding(verdict.for_target(finding, words, gpu))

    found.on_new = show
    with context.changed(collector=found):
        target = resolve_one(words)
    found.kernel = target.kernel
    if save and (target.is_script or save.suffix not in (".npy", ".npz")):
        raise InputError(
            "--save takes a .npy or .npz file, and is not for scripts or programs: they save their own arrays"
        )

    try:
        with (
            output.working(as_json),
            gpusim.options(gpu=gpu, check=check),
            context.changed(collector=found, on_outcome=launches.add),
            _kernel_warnings_unprinted(),
        ):
            result = target.host()
    except (Error, KeyboardInterrupt) as problem:
        if as_json and (found.findings or found.hints):
            raise output.WithReport(problem, verdict.as_json(found)) from None
        if isinstance(problem, KernelError) and problem.finding in found.findings:  # It has been shown.
            return output.FINDING
        raise
    if target.kernel and not (found.launches or found.findings):
        raise target.no_launch()

    outputs = (
        {"result": result} if target.example else {n: a for n, a in target.arguments.items() if n in launches.written}
    )
    error = _error(target, result) if target.example and result.size else None
    if save:
        _save(save, outputs)
    if as_json:
        output.show_json(_as_json(gpu, launches, outputs, error, found))
    else:
        file = sys.stderr if target.program else sys.stdout
        saved = _field("saved", str(save)) if save else []
        checks = _verdict(found) if check else _field("checks", "off")
        output.show([*_summary(target, gpu, launches, outputs, error), *checks, *saved], file=file)
    return target.status or verdict.exit_status(found, strict)


def _as_json(
    gpu: str, launches: _Launches, outputs: dict[str, Array], error: dict[str, float] | None, found: Collector
) -> dict[str, object]:
    arrays = {
        name: {"dtype": str(array.dtype), "shape": array.shape, "first": [float(x) for x in array.flat[:_SHOWN_VALUES]]}
        for name, array in outputs.items()
    }
    return {
        "gpu": gpu,
        "launches": launches.seen,
        "outputs": arrays,
        "error": error,
        **verdict.as_json(found),
        "caveats": list(launches.caveats),
    }


@contextmanager
def _kernel_warnings_unprinted() -> Iterator[None]:
    """A script may still catch them. The command shows each finding itself, whatever the script does to warnings."""
    with warnings.catch_warnings():
        show_other = warnings.showwarning

        def show(message: Any, *details: Any) -> None:
            if not isinstance(message, KernelWarning):
                show_other(message, *details)

        warnings.simplefilter("always", KernelWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _verdict(found: Collector) -> Lines:
    amount = f"{plural(len(found.findings), 'finding')}, above"
    none = "no other races" if found.accepted else "no races"
    summary = amount if found.findings else f"{none}, undefined values or divergent barriers"
    left_out = [row for what in verdict.not_checked(found) for row in _field("note", f"not checked: {what}")]
    return [*_field("checks", summary + verdict.other_counts(found)), *left_out]


def _error(target: Target, result: Array) -> dict[str, float]:
    assert target.example
    wide = {name: v.astype(np.float64) if isinstance(v, np.ndarray) else v for name, v in target.arguments.items()}
    with np.errstate(all="ignore"):
        exact = target.example.reference(**wide)
        error = np.abs(result.astype(np.float64) - exact)
        relative = np.sqrt((error**2).sum() / (exact**2).sum()) if error.any() else 0.0
    return {"max_abs": float(error.max()), "relative_rms": float(relative)}


def _save(path: Path, outputs: dict[str, Array]) -> None:
    if path.suffix == ".npy" and len(outputs) != 1:
        raise InputError(
            f"the kernel wrote {plural(len(outputs), 'array')}, and a .npy file holds one; save to a .npz file"
        )
    with replacing(path) as file:
        if path.suffix == ".npy":
            np.save(file, next(iter(outputs.values())))
        else:
            np.savez(file, **outputs)  # type: ignore[arg-type]


def _field(name: str, text: str) -> Lines:
    rows = paragraph(text, output.width(), first=f"{name:<7} ")
    rows[0].stylize(DIM, 0, len(name))
    return rows


def _described(array: Array) -> str:
    return f"{' x '.join(map(str, array.shape))} {array.dtype}"


def _summary(
    target: Target, gpu: str, launches: _Launches, outputs: dict[str, Array], error: dict[str, float] | None
) -> Lines:
    rows = [line((target.label, STRONG), f" on a simulated {find_gpu(gpu).title}")]
    distinct = list({tuple(seen.values()): seen for seen in launches.seen}.values())[:_SHOWN_LAUNCHES]
    for seen in distinct:
        shared = f", {size(seen['shared_bytes'])} of shared memory" * bool(seen["shared_bytes"])
        rows += _field(
            "launch",
            f"{seen['kernel'] + ': ' if target.is_script else ''}grid {seen['grid']}, block {seen['block']}{shared}",
        )
    if not 0 < len(launches.seen) == len(distinct):
        rows += _field("launch", f"{len(launches.seen):,} in all" if launches.seen else "none")
    if inputs := [
        f"{n}: {_described(a)}" for n, a in target.arguments.items() if isinstance(a, np.ndarray) and n not in outputs
    ]:
        rows += _field("inputs", ", ".join(inputs))
    for name, array in outputs.items():
        first = ", ".join(decimal(value, 11) for value in array.flat[:_SHOWN_VALUES]) + ", …" * (
            array.size > _SHOWN_VALUES
        )
        rows += _field(name, f"{_described(array)}: [{first}]")
    if error:
        rows += _field(
            "error", f"against float64: at most {error['max_abs']:.3g}; relative (rms) {error['relative_rms']:.2g}"
        )
    return rows + [row for caveat in launches.caveats for row in _field("note", f"a GPU's bits may differ: {caveat}")]
