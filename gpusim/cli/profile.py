from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Svg, Words
from gpusim.cli.script_profiles import ScriptProfiler
from gpusim.cli.targets import targets_of
from gpusim.cli.variants import kernel_names, variants
from gpusim.cli.words import sort_words
from gpusim.runtime import context
from gpusim.runtime.launch import job_of
from gpusim.runtime.profiling import Profiled, profile_job
from gpusim.views import advice
from gpusim.views.profile import Detail, report
from gpusim.views.text import DIM, line, paragraph


class _Found(NamedTuple):
    name: str
    origin: str
    """Its file or target, which is added to a name that is not unique."""
    profile: Profiled


def _profiles(words: list[str], exact: bool, run_all: bool) -> dict[str, Profiled]:
    found = []
    for request, label in variants(sort_words(words)):
        for target in targets_of(request):
            if target.is_script:
                named = ScriptProfiler(target, kernel_names(request), exact, run_all).run()
            else:
                named = {target.label: profile_job(job_of(target.launch()), exact, context.current().observers)}
            origin = Path(request.targets[0]).name if target.file_kernel else target.label
            found += [_Found(f"{name} {label}".strip(), origin, profile) for name, profile in named.items()]
    uses, profiles = Counter(each.name for each in found), dict[str, Profiled]()
    for name, origin, profile in found:
        name = f"{name} ({origin})" if uses[name] > 1 else name
        profiles[f"{name} #{len(profiles) + 1}" if name in profiles else name] = profile
    return profiles


def _as_json(profile: Profiled) -> dict[str, Any]:
    prediction = profile.prediction
    return {
        "microseconds": prediction.microseconds,
        "limit": prediction.limit,
        "exact": profile.is_exact,
        "notes": advice.notes(profile),
        "totals": profile.measured.totals,
        "lines": [
            {"file": place.file, "line": place.line, "time_fraction": prediction.lines.get(place, 0), **figures}
            for place, figures in profile.measured.lines.items()
        ],
        "verdict": advice.verdict(profile),
    }


def command(
    words: Words,
    run_all: Annotated[
        bool, typer.Option("--run-all", help="Run even a program's large launches, so that it sees right results.")
    ] = False,
    gpu: Gpu = "h100",
    counters: Annotated[bool, typer.Option("--counters", help="Show the launch's counters.")] = False,
    lines: Annotated[bool, typer.Option("--lines", help="Show every source line's time and counters.")] = False,
    sms: Annotated[bool, typer.Option("--sms", help="Show how the blocks land on the SMs.")] = False,
    exact: Annotated[bool, typer.Option("--exact", help="Run and count all of a large launch, not a sample.")] = False,
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Predict each target's time, and say what limits it and what to try first.

    Several targets are ranked. To compare variants, repeat --kernel, -D NAME=VALUE, or --grid and --block.
    """
    with output.working(as_json), gpusim.options(gpu=gpu):
        profiles = _profiles(words, exact, run_all)
    if as_json:
        output.show_json({name: _as_json(profile) for name, profile in profiles.items()})
        return
    detail = Detail(counters, lines, sms)
    more = [] if any(detail) else [line(), *paragraph("More: --counters, --lines, --sms.", output.width(), DIM)]
    output.show([*report(profiles, output.width(), detail), *more], svg, "gpusim profile")
