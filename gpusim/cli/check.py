import sys
from contextlib import suppress
from typing import TextIO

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
        _show(found, targets[0].is_script, sys.stderr if targets[0].program else sys.stdout)
    return max(target.status for target in targets) or output.exit_status(found, strict)


def _check(target: Target, found: Collector) -> None:
    before = len(found.launches), len(found.findings)
    found.kernel = target.kernel
    # A fault ends a script, and the collector has it already.
    with suppress(gpusim.KernelError), context.changed(collector=found, check=True, warn=False, debugger=None):
        target.host()
    host_code_was_checked = target.program and not target.kernel
    if (len(found.launches), len(found.findings)) == before and not host_code_was_checked:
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


def _show(found: Collector, is_script: bool, file: TextIO) -> None:
    for finding in (*found.findings, *found.hints):
        output.show_finding(finding, file)
    output.show_partly_checked(found, file)
    count, kernels = len(found.launches), ", ".join(dict.fromkeys(found.launches))
    where = f"{count:,} {'launch' if count == 1 else 'launches'} of {kernels}"
    hints = f"; {plural(len(found.hints), 'hint')}" if found.hints else ""
    amount = plural(len(found.findings), "finding") if found.findings else "No findings"
    print(f"{amount} in {where if count else 'the host code; no kernel ran'}{hints}.", file=file)
    if first := next((finding for finding in found.findings if finding.block is not None), None):
        number = found.launch_numbers[first]
        which = f" --launch {number}" if is_script and number > 1 else ""
        print(f"To watch it happen, use `gpusim step{which}` on the same target.", file=file)
