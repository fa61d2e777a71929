import re
from typing import Annotated

import typer

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Gpu, Json, Svg, WhichLaunch, Words
from gpusim.cli.targets import resolve_one
from gpusim.diagnostics import InputError
from gpusim.views.text import paragraph


def command(
    words: Words,
    depth: Annotated[int, typer.Option(min=0, max=40, help="How many levels of branches to unfold.")] = 1,
    launch: WhichLaunch = 1,
    gpu: Gpu = "h100",
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Show the loads, shuffles and roundings behind one output, given after the target as in "y[3]"."""
    if not (elements := [word for word in words[1:] if re.fullmatch(r"\s*\w[\w.>-]*\s*\[[^=]*", word)]):
        raise InputError('name an element of an output, in quotes, as in: gpusim why hgemv_k32_f16 "y[3]"')
    with output.working(as_json), gpusim.options(gpu=gpu):
        target = resolve_one([word for word in words if word != elements[0]])
        chosen = target.launch(launch)
        found = gpusim.why(chosen, elements[0], depth=depth)
    if as_json:
        figures = {
            "value": float(found.value),
            "inputs": found.inputs,
            "errors": found.errors,
            "lost_addends": found.lost_addends,
        }
        output.show_json({"element": elements[0], "launch": launch, "kernel": chosen.name, **figures})
    else:
        heading = (
            f"After launch {launch} of {target.label}: {chosen.name}, grid {chosen.grid}, block {chosen.block}. "
            "Choose another with --launch N."
        )
        which = paragraph(heading, output.width()) if target.is_script or launch > 1 else []
        output.show([*which, *found._lines(output.width())], svg, "gpusim why")
