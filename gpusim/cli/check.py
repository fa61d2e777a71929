import sys
from contextlib import suppress

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Strict, Words
from gpusim.cli.targets import Target, resolve
from gpusim.diagnostics import Finding, plural
from gpusim.runtime import context
from gpusim.runtime.checking import Collector


def command(words: Words, gpu: Gpu = "h100", as_json: Json = False, strict: Strict = False) -> int:
    """Look for faults, races, undefined values and divergent barriers, and give hints."""
    found = Collector()
    with output.working(as_json), gpusim.options(gpu=gpu):
        for target in (targets := resolve(words)):
            _check(target, found)
    if as_json:
        _show_json(found)
    else:
        _show(found, targets[0].is_script)
    return output.exit_status(found, strict)


def _check(target: Target, found: Collector) -> None:
    before = len(found.launches), len(found.findings)
    found.kernel = target.kernel
    # A fault ends a script, and the collector has it already.
    with suppress(gpusim.KernelError), context.changed(collector=found, check=True, warn=False, debugger=None):
        target.host()
    if (len(found.launches), len(found.findings)) == before:
        raise target.no_launch()


def _show_json(found: Collector) -> None:
    def described(findings: list[Finding]) -> list[dict[str, object]]:
        return [finding.as_dict() | {"launch": found.launch_numbers[finding]} for finding in findings]

    output.show_json(
        {
            "launches": found.launches,
            "findings": described(found.findings),
            "hints": described(found.hints),
            "partly_checked": sorted(found.partly_checked),
        }
    )


def _show(found: Collector, is_script: bool) -> None:
    for finding in (*found.findings, *found.hints):
        output.show_finding(finding, sys.stdout)
    for name in sorted(found.partly_checked):
        print(f"Not all accesses to `{name}` could be judged at once, so a race could be missed; try a smaller size.")
    count = len(found.launches)
    launches = f"{count:,} {'launch' if count == 1 else 'launches'} of {', '.join(dict.fromkeys(found.launches))}"
    hints = f"; {plural(len(found.hints), 'hint')}" if found.hints else ""
    if not found.findings:
        print(f"No findings in {launches}{hints}.")
        return
    number = found.launch_numbers[found.findings[0]]
    which = f" --launch {number}" if is_script and number > 1 else ""
    print(f"{plural(len(found.findings), 'finding')} in {launches}{hints}.")
    print(f"To watch it happen, use `gpusim step{which}` on the same target.")
