"""`gpusim crosscheck` and `gpusim bench`, which plug into the command line."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from cuda_backend import checks, driver, timing
from cuda_backend.cases import cases
from cuda_backend.recordings import StaleRecording
from cuda_backend.twins import TWINS, port_and_twin
from gpusim import InputError
from gpusim.cli import output
from gpusim.cli.output import Json
from gpusim.cli.targets import Target, examples, resolve
from gpusim.views.text import BAD, CHANGED, DIM, STRONG, line, paragraph, table

Words = Annotated[list[str] | None, typer.Argument(metavar="[TARGET [ITS OPTIONS]]", help="As for `gpusim run`.")]
Check = Callable[[Path | None], checks.Report]

_GEMVS = ("hgemv_k32_f16", "hgemv_k128_f16x4", "hgemv_f16_cute", "hgemv_f16x8_cute", "hgemv_tensor_core_cute")
_BENCH_SIZES = ((1024, 128), (1024, 1024), (4096, 4096), (16384, 128))
_MATMUL = "torch.matmul"


def _checks(words: list[str]) -> Iterator[tuple[str, Check]]:
    """A port named with no options gets all of its cases, as does every port if none is named."""
    if all(word in TWINS for word in words):
        for case in cases():
            if case.kernel in (words or TWINS):
                yield f"{case.kernel} {case.label}", partial(checks.compare_port, case.kernel, (), case.arguments)
        return
    for target in resolve(words):
        if target.example and target.example.name in TWINS:
            yield _label(target), partial(checks.compare_port, target.example.name, (), target.arguments)
            continue
        launches = target.launches()
        yield from (
            (f"{target.label} launch {n}", partial(checks.compare_launch, launch))
            for n, launch in enumerate(launches, 1)
        )


def _label(target: Target) -> str:
    shapes = ("x".join(map(str, value.shape)) for value in target.arguments.values() if hasattr(value, "shape"))
    return " ".join([target.label, *shapes])


def _file_name(label: str) -> str:
    safe = re.sub(r"[^a-z0-9_.-]+", "-", label)
    return (
        safe[:100]
        + ("" if safe[:100] == label.replace(" ", "-") else f"-{hashlib.sha256(label.encode()).hexdigest()[:8]}")
        + ".gpurec"
    )


def crosscheck(
    words: Words = None,
    recordings: Annotated[
        Path | None, typer.Option(help="A folder: a GPU's outputs are saved there, or read from there.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Compare the simulator with a real GPU, bit for bit. With no target: every port and its CUDA twin."""
    results: list[dict[str, Any]] = []
    with output.working(as_json):
        for label, check in _checks(words or []):
            try:
                report = check(recordings and recordings / _file_name(label))
                results.append({"case": label, "equal": True, **asdict(report)})
                rows = [line(("equal  ", CHANGED), f"{label:<43} ", (" = ".join(report.compared), DIM))]
                rows += [line(f"       but {caveat}") for caveat in report.caveats]
                if report.other_code:
                    rows.append(line(("       recorded from other code, with the same results", DIM)))
            except (checks.Mismatch, StaleRecording) as failure:
                results.append({"case": label, "equal": False, "problem": str(failure)})
                word = "STALE  " if isinstance(failure, StaleRecording) else "DIFFER "
                rows = [line((word, BAD), label), *(line(f"       {row}") for row in str(failure).split("\n"))]
            if not as_json:
                output.show(rows)
    equal = [result for result in results if result["equal"]]
    if as_json:
        output.show_json(results)
    else:
        replayed, unchecked = sum(r["replayed"] for r in equal), sum(not r["gpu"] for r in equal)
        text = f"{len(equal)} of {len(results)} equal in every bit."
        text += f" No GPU here could run {replayed}: they were checked against recordings of one." * bool(replayed)
        text += (
            f" {unchecked} NOT checked on a GPU: none here can run them, and no recording (see --recordings)."
            * bool(unchecked)
        )
        output.show(paragraph(text, output.width(), STRONG))
    return 0 if len(equal) == len(results) else output.FINDING


def _timings(target: Target) -> Iterator[dict[str, Any]]:
    if not target.example:
        launches = target.launches()
        distinct = {(launch.name, launch.grid, launch.block): launch for launch in launches}
        yield from (
            {"kernel": n, "size": f"grid {g}", "microseconds": timing.microseconds(x)}
            for (n, g, _), x in distinct.items()
        )
        return
    name, arrays = target.example.name, [target.arguments[key] for key in target.example.arrays]
    size = " by ".join(" x ".join(map(str, array.shape)) for array in arrays[: 1 + (arrays[-1].ndim > 1)])
    launch = port_and_twin(name, **target.arguments)[1] if name in TWINS else target.launch()
    yield {"kernel": target.label, "size": size, "microseconds": timing.microseconds(launch)}
    if "a" in target.example.arrays:
        a, b = (x.T if target.arguments.get(f"transpose_{key}") else x for key, x in zip("ab", arrays))
        if (matmul := timing.matmul_microseconds(a, b)) is not None:
            yield {"kernel": _MATMUL, "size": size, "microseconds": matmul}


def _measured(targets: Iterable[Target]) -> dict[str, Any]:
    """An old GPU may be able to run only some of the targets."""
    timings: list[dict[str, Any]] = []
    not_timed = {}
    for target in targets:
        try:
            timings += _timings(target)
        except driver.NoGpu as reason:
            not_timed[target.label] = str(reason)
    if not_timed and not timings:
        raise driver.NoGpu(f"this GPU cannot run {'; '.join(f'{name}: {why}' for name, why in not_timed.items())}")
    return {"timings": timings, "not_timed": not_timed}


def _recorded(words: list[str], reason: str) -> dict[str, Any]:
    figures = timing.recorded()
    named = [word for word in words if word in examples()]
    rows = [row for row in figures["timings"] if row["kernel"] in (*named, _MATMUL) or not words]
    if all(row["kernel"] == _MATMUL for row in rows):
        raise InputError(
            f"{reason}, and recorded figures exist only for {', '.join(_GEMVS)}; run it where there is a GPU"
        )
    return figures | {"recorded": True, "timings": rows}


def bench(words: Words = None, as_json: Json = False) -> None:
    """Time kernels on a real GPU, beside torch.matmul. Without a GPU, show figures recorded on an H100."""
    try:
        figures: dict[str, Any] = {"gpu": driver.device().name, "recorded": False}
    except driver.NoGpu as reason:
        figures = _recorded(words or [], str(reason))
    else:
        requests = [words] if words else [[*_GEMVS, "--m", str(m), "--k", str(k)] for m, k in _BENCH_SIZES]
        with output.working(as_json):
            figures |= _measured(target for request in requests for target in resolve(request))
    if as_json:
        output.show_json(figures)
        return
    times = {(row["kernel"], row["size"]): f"{row['microseconds']:.2f}" for row in figures["timings"]}
    kernels, sizes = (list(dict.fromkeys(key[part] for key in times)) for part in (0, 1))
    rows = [["", *sizes]] + [
        [k, *(times.get((k, size), "") for size in sizes)] for k in sorted(kernels, key=_MATMUL.__eq__)
    ]
    source = (
        f"RECORDED on an {figures['gpu']}, not measured here (no GPU was found)"
        if figures["recorded"]
        else f"Measured on this {figures['gpu']}"
    )
    method = (
        f"Microseconds a launch: the median of {timing.REPLAYS} replays of a graph of "
        f"{timing.LAUNCHES} launches. A port's time is its CUDA twin's."
    )
    output.show([*paragraph(source, output.width(), STRONG), *table(rows), *paragraph(method, output.width(), DIM)])
    for kernel, why in figures.get("not_timed", {}).items():
        output.show(paragraph(f"This GPU cannot run {kernel}: {why}", output.width()))
