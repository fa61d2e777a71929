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
from gpusim.views.text import Lines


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
    close_up: Annotated[
        str, typer.Option(help="The close-up on top in a saved or printed step, such as sectors.")
    ] = "",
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
    _go_to(cursor, line, step)
    is_placed = bool(element or breakpoint or line or step)
    if printed:
        cursor.show(printed, is_needed_now=is_placed)
    if html:
        output.save_page(api.page_of(cursor), html)
    if as_json:
        output.show_json(_as_data(cursor, only_this_step=is_placed))
    elif svg or (is_placed and not html and not api.has_terminal()):
        output.show(_one_screen(cursor, size, close_up), svg, "gpusim step")
    elif not html:
        api.browse(cursor)
    return output.FINDING if recording.fault or recording.findings else 0


def _go_to(cursor: Cursor, line: int | None, step: int | None) -> None:
    count = len(cursor.timeline.steps)
    if line:
        cursor.go_to_step(count)
        if not cursor.go_to_line(line):
            raise InputError(f"this warp never runs line {line}; choose another line, or another --warp")
    if step:
        if step > count:
            raise InputError(f"there is no step {step}; this warp has steps 1 to {count:,}")
        cursor.go_to_step(step - 1)


def _as_data(cursor: Cursor, only_this_step: bool) -> dict[str, object]:
    trace, printed = api.Trace(cursor), cursor.printed
    steps = []
    for step in [trace[cursor.step]] if only_this_step else trace:
        values = {
            name: array.astype(object).tolist()
            for name, array in step.variables.items()
            if name in (*step.changed, printed)
        }
        data = {"file": step.file, "line": step.line, "summary": step.summary, "lanes": step.lanes}
        data["changed"] = {name: values[name] for name in step.changed}
        steps.append(data | {"printed": values[printed]} if printed in values else data)
    return {"steps": steps, "cut": trace.cut, "findings": [finding.as_dict() for finding in trace.findings]}


def _one_screen(cursor: Cursor, size: str, close_up: str) -> Lines:
    columns, rows = whole_numbers("--size", size, (2,))
    if not (40 <= columns <= 400 and 12 <= rows <= 200):
        raise InputError(f"--size must be from 40x12 to 400x200, not {size}")
    stepper = Stepper(cursor)
    if close_up:
        stepper.choose_close_up(close_up)
    return stepper.lines(columns, rows)
