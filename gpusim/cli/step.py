from typing import Annotated

import typer

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Gpu, Html, Json, Svg, WhichLaunch, Words
from gpusim.cli.targets import resolve_one, take_block_choice
from gpusim.cli.values import whole_numbers
from gpusim.cli.why import take_element
from gpusim.diagnostics import InputError
from gpusim.runtime.inspection import record_writer
from gpusim.runtime.launch import job_of
from gpusim.views import api
from gpusim.views.cursor import Cursor
from gpusim.views.keys import Stepper


def command(
    words: Words,
    at_block: Annotated[
        int | None, typer.Option(help="The block to watch; --block works too, unless there is a --grid.")
    ] = None,
    warp: Annotated[int | None, typer.Option(help="The warp to watch.")] = None,
    lane: Annotated[int | None, typer.Option(help="The lane to follow.")] = None,
    step: Annotated[int | None, typer.Option(min=1, help="Open at this step.")] = None,
    line: Annotated[int | None, typer.Option(min=1, help="Open where this source line first runs.")] = None,
    breakpoint: Annotated[
        str, typer.Option("--break", help='Open where a breakpoint first stops, as in "15 if row == 3 and k > 8".')
    ] = "",
    printed: Annotated[str, typer.Option("--print", help='Show an expression in the lanes, as in "As[ty][k]".')] = "",
    optimised: Annotated[
        bool, typer.Option("--optimised", help="Step the optimised build of C++, not the debug one.")
    ] = False,
    launch: WhichLaunch = 1,
    gpu: Gpu = "h100",
    svg: Svg = None,
    html: Html = None,
    size: Annotated[str, typer.Option(help="Columns and rows of a saved or printed step.")] = "80x24",
    as_json: Json = False,
) -> int:
    """Step through a kernel, forwards and backwards. Without a terminal, print its steps.

    With an element after the target, as in "C[3, 4]", it opens at the step that wrote that last.
    """
    words, element = take_element(words)
    words, at_block = take_block_choice(words, at_block)
    with output.working(as_json), gpusim.options(gpu=gpu):
        target = resolve_one(words, small=True)
        chosen = target.launch(launch)
        if element:
            recording, address = record_writer(job_of(chosen), element, at_block, debug=not optimised)
        else:
            recording = api.recording_of(chosen, at_block, optimised)
    cursor = Cursor(chosen.name if target.is_script else target.label, recording, warp, lane)
    if element:
        cursor.go_to_last_write(address)
    if breakpoint:
        cursor.add_breakpoint(breakpoint, from_the_start=True)
    if element or breakpoint:
        step = step or cursor.step + 1
    if line:
        cursor.go_to_step(len(cursor.timeline.steps))
        if not cursor.go_to_line(line):
            raise InputError(f"this warp never runs line {line}; choose another line, or another --warp")
        step = step or cursor.step + 1
    if step:
        if step > len(cursor.timeline.steps):
            raise InputError(f"there is no step {step}; this warp has steps 1 to {len(cursor.timeline.steps):,}")
        cursor.go_to_step(step - 1)
    if printed:
        cursor.show(printed, is_needed_now=bool(step))
    if html:
        output.save_page(api.page_of(cursor), html)
    if as_json:
        trace = api.Trace(cursor)
        steps = [
            {
                "file": s.file,
                "line": s.line,
                "summary": s.summary,
                "lanes": s.lanes,
                "changed": {n: s.variables[n].astype(object).tolist() for n in s.changed},
                **({"printed": s.variables[printed].astype(object).tolist()} if printed in s.variables else {}),
            }
            for s in (trace[step - 1 : step] if step else trace)
        ]
        output.show_json(
            {"steps": steps, "cut": trace.cut, "findings": [finding.as_dict() for finding in trace.findings]}
        )
    elif svg or (step and not html and not api.has_terminal()):
        columns, rows = whole_numbers("--size", size, (2,))
        if not (40 <= columns <= 400 and 12 <= rows <= 200):
            raise InputError(f"--size must be from 40x12 to 400x200, not {size}")
        output.show(Stepper(cursor).lines(columns, rows), svg, "gpusim step")
    elif not html:
        api.browse(cursor)
    return output.FINDING if recording.fault or recording.findings else 0
