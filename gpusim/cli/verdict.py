"""What `run` and `check` say at the end: what was found, what was accepted, and what was not checked."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from typing import Annotated, Any

import typer

from gpusim.cli.output import FINDING
from gpusim.diagnostics import Finding, plural
from gpusim.runtime.checking import Collector

Strict = Annotated[bool, typer.Option("--strict", help="Let hints fail too, as a grader would want.")]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="KIND", help="Accept the hazards or hints of this kind, such as race.")
]


def kinds(ignore: list[str] | None) -> frozenset[str]:
    return frozenset(kind.strip() for given in ignore or () for kind in given.split(","))


def exit_status(found: Collector, strict: bool = False) -> int:
    return FINDING if found.findings or (strict and found.hints) else 0


def for_target(finding: Finding, words: list[str], gpu: str) -> Finding:
    """Fill in the command that a hint ends with, so that it can be pasted. `words` name the target."""
    end = words.index("--") if "--" in words else len(words)
    ours = shlex.join([*words[:end], *(("--gpu", gpu) if gpu != "h100" else ())])
    its_own = f" {shlex.join(words[end:])}" if words[end:] else ""
    help = re.sub(r"(`gpusim \w+) TARGET([^`]*)", lambda found: f"{found[1]} {ours}{found[2]}{its_own}", finding.help)
    return replace(finding, help=help)


def checked_for(is_program: bool) -> str:
    return "faults, races, undefined values, divergent barriers" + ", mistakes of the host code" * is_program


def other_counts(found: Collector) -> str:
    """To follow the number of findings."""
    hints = f"; {plural(len(found.hints), 'hint')}" if found.hints else ""
    return f"{hints}; {len(found.accepted):,} accepted" if found.accepted else hints


def not_checked(found: Collector) -> list[str]:
    arrays = (
        f"races between all the accesses to `{name}`, which are too many" for name in sorted(found.partly_checked)
    )
    return [*found.unchecked, *arrays]


def as_json(found: Collector) -> dict[str, Any]:
    def described(findings: list[Finding]) -> list[dict[str, object]]:
        return [finding.as_dict() | {"launch": found.launch_numbers[finding]} for finding in findings]

    return {
        "findings": described(found.findings),
        "hints": described(found.hints),
        "accepted": [finding.as_dict() for finding in found.accepted],
        "partly_checked": sorted(found.partly_checked),
        "not_checked": not_checked(found),
    }
