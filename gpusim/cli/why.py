import re
from typing import Annotated

import typer

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Svg, WhichLaunch, Words
from gpusim.cli.targets import resolve_one
from gpusim.diagnostics import InputError
from gpusim.views.text import paragraph


def take_element(words: list[str]) -> tuple[list[str], str]:
    """The other words, and one such as "y[3]" if there is any. Those after `--` are the target's own."""
    ours = words[1 : words.index("--")] if "--" in words else words[1:]
    element = next((word for word in ours if re.fullmatch(r"\s*\w[\w.>-]*\s*\[[^=]*", word)), "")
    at = words.index(element, 1) if element else len(words)
    return words[:at] + words[at + 1 :], element


def command(
    words: Words,
    depth: Annotated[int, typer.Option(min=0, max=40, help="How many levels of branches to unfold.")] = 1,
    at_block: Annotated[int, typer.Option(help="For an element of a shared array, whose it is.")] = 0,
    launch: WhichLaunch = 1,
    gpu: Gpu = "h100",
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Show the loads, shuffles and roundings behind one element, given after the target as in "y[3]"."""
    words, element = take_element(words)
    if not element:
        raise InputError('name an element of an output, in quotes, as in: gpusim why hgemv_k32_f16 "y[3]"')
    with output.working(as_json), gpusim.options(gpu=gpu):
        target = resolve_one(words)
        chosen = target.launch(launch)
        found = gpusim.why(chosen, element, depth=depth, block=at_block)
    if as_json:
        figures = {
            "value": float(found.value),
            "inputs": found.inputs,
            "errors": found.errors,
            "lost_addends": found.lost_addends,
        }
        output.show_json({"element": element, "launch": launch, "kernel": chosen.name, **figures})
    else:
        heading = (
            f"After launch {launch} of {target.label}: {chosen.name}, grid {chosen.grid}, block {chosen.block}. "
            "Choose another with --launch N."
        )
        which = paragraph(heading, output.width()) if target.is_script or launch > 1 else []
        output.show([*which, *found._lines(output.width())], svg, "gpusim why")
