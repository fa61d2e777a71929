import sys
from contextlib import suppress
from typing import TextIO

import gpusim
from gpusim.cli import output, verdict
from gpusim.cli.output import Gpu, Json, Words
from gpusim.cli.targets import Target, resolve
from gpusim.cli.verdict import Ignore, Strict
from gpusim.diagnostics import Error, plural
from gpusim.runtime import context
from gpusim.runtime.checking import Collector


def command(
    words: Words, gpu: Gpu = "h100", as_json: Json = False, strict: Strict = False, ignore: Ignore = None
) -> int:
    """Look for faults, races, undefined values and divergent barriers, and give hints."""
    found = Collector(ignored_kinds=verdict.kinds(ignore))
    targets: list[Target] = []

    def show_findings(file: TextIO) -> None:
        for finding in (*found.findings, *found.hints):
            output.show_finding(verdict.for_target(finding, words, gpu) if len(targets) == 1 else finding, file)

    try:
        with output.working(as_json), gpusim.options(gpu=gpu), context.changed(collector=found):
            for target in (targets := resolve(words)):
                _check(target, found)
    except (Error, KeyboardInterrupt) as error:  # What was found by then may well be the cause.
        if not (found.findings or found.hints):
            raise
        if as_json:
            raise output.WithReport(error, verdict.as_json(found)) from None
        show_findings(sys.stderr)
        raise
    if as_json:
        output.show_json({"launches": found.launches, **verdict.as_json(found)})
    else:
        file = sys.stderr if targets[0].program else sys.stdout
        show_findings(file)
        _show_verdict(found, targets[0], file)
    return max(target.status for target in targets) or verdict.exit_status(found, strict)


def _check(target: Target, found: Collector) -> None:
    before = len(found.launches), len(found.findings)
    found.kernel = target.kernel
    listeners = (*context.current().listeners, found.run_debug_build)
    # A fault ends a script, and the collector has it already.
    with suppress(gpusim.KernelError), context.changed(check=True, warn=False, debugger=None, listeners=listeners):
        target.host()
    host_code_was_checked = target.program and not target.kernel
    if (len(found.launches), len(found.findings)) == before and not host_code_was_checked:
        raise target.no_launch()


def _show_verdict(found: Collector, target: Target, file: TextIO) -> None:
    count, kernels = len(found.launches), ", ".join(dict.fromkeys(found.launches))
    where = f"{count:,} {'launch' if count == 1 else 'launches'} of {kernels}" if count else "the host code alone"
    amount = plural(len(found.findings), "finding") if found.findings else "No findings"
    print(f"{amount} in {where}{verdict.other_counts(found)}.", file=file)
    if not found.findings:
        print(f"Checked, on these inputs: {verdict.checked_for(bool(target.program))}.", file=file)
    for what in verdict.not_checked(found):
        print(f"Not checked: {what}.", file=file)
    if first := next((finding for finding in found.findings if finding.block is not None), None):
        number = found.launch_numbers[first]
        which = f" --launch {number}" if target.is_script and number > 1 else ""
        print(f"To watch it happen, use `gpusim step{which}` on the same target.", file=file)
