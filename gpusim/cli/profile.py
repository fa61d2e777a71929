from typing import Annotated

import typer

import gpusim
from gpusim.analysis.profile import Measured, verdict
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Svg, Words
from gpusim.cli.targets import Target, resolve
from gpusim.machine.job import Job
from gpusim.runtime import context
from gpusim.runtime.inspection import measure
from gpusim.runtime.snapshot import snapshot
from gpusim.views import counters


def _profiles(target: Target) -> dict[str, Measured]:
    """Of a script, the first launch of each kernel in each shape."""
    profiles: dict[str, Measured] = {}
    seen: set[object] = set()

    def add(job: Job) -> None:
        if (key := (job.program, job.geometry)) not in seen:
            seen.add(key)
            name = job.name if target.is_script else target.label
            profiles[f"{name} #{len(seen)}" if name in profiles else name] = measure(
                snapshot(job), context.current().observers
            )

    target.each_job(add)
    return profiles


def command(
    words: Words,
    gpu: Gpu = "h100",
    lines: Annotated[bool, typer.Option("--lines", help="Show every source line, not only the heaviest.")] = False,
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Count instructions, memory traffic and MMA use, and say what limits each target."""
    profiles: dict[str, Measured] = {}
    with output.working(as_json), gpusim.options(gpu=gpu):
        for target in resolve(words):
            profiles |= {
                f"{name} ({target.label})" if name in profiles else name: p for name, p in _profiles(target).items()
            }
    if not as_json:
        output.show(counters.report(profiles, output.width(), None if lines else 8), svg, "gpusim profile")
        return
    output.show_json(
        {
            name: {
                "totals": profile.totals,
                "lines": [
                    {"file": place.file, "line": place.line, **figures} for place, figures in profile.lines.items()
                ],
                "verdict": verdict(profile),
            }
            for name, profile in profiles.items()
        }
    )
