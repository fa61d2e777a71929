import sys
from contextlib import suppress

import gpusim
from gpusim.analysis.hazards import Hazards
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Words
from gpusim.cli.targets import resolve
from gpusim.diagnostics import Finding, plural
from gpusim.runtime import context
from gpusim.runtime.launch import job_of


def command(words: Words, gpu: Gpu = "h100", as_json: Json = False) -> int:
    """Look for faults, races, undefined values and divergent barriers."""
    found: dict[tuple[str, object], tuple[Finding, int]] = {}
    kernels, partly_checked = list[str](), set[str]()

    def check(launch: gpusim.Launch) -> None:
        kernels.append(launch.name)
        hazards = Hazards()
        for finding in hazards.run(job_of(launch), context.current().observers):
            found.setdefault((finding.kind, finding.places), (finding, len(kernels)))
        partly_checked.update(hazards.races.cut)

    with output.working(as_json), gpusim.options(gpu=gpu):
        for target in (targets := resolve(words)):
            with suppress(gpusim.KernelError):  # already found; it ends a script
                target.each_launch(check)
    if as_json:
        findings = [finding.as_dict() | {"launch": number} for finding, number in found.values()]
        output.show_json({"launches": kernels, "findings": findings, "partly_checked": sorted(partly_checked)})
        return output.FINDING if found else 0
    for finding, _ in found.values():
        output.show_finding(finding, sys.stdout)
    for name in sorted(partly_checked):
        print(f"`{name}` had too many accesses to judge at once, so a race in it could be missed; try a smaller size.")
    launches = f"{len(kernels):,} launch{'es' * (len(kernels) != 1)} of {', '.join(dict.fromkeys(kernels))}"
    if not found:
        print(f"No findings in {launches}.")
        return 0
    number = next(iter(found.values()))[1]
    which = f" --launch {number}" if targets[0].is_script and number > 1 else ""
    print(
        f"{plural(len(found), 'finding')} in {launches}.\nTo watch it happen, "
        f"use `gpusim step{which}` on the same target."
    )
    return output.FINDING
