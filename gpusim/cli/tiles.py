from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.cli.output import Svg, WhichLaunch, Words
from gpusim.cli.targets import resolve
from gpusim.runtime import context
from gpusim.runtime.inspection import find_owners
from gpusim.runtime.launch import job_of
from gpusim.views import tiles
from gpusim.views.text import DIM, STRONG, Lines, line, side_by_side

_SMALL_PICTURE = 25


def command(
    words: Words,
    thread: Annotated[int, typer.Option(min=0, help="The thread whose outputs are picked out.")] = 0,
    at_block: Annotated[int, typer.Option(min=0, help="Its block.")] = 0,
    array: Annotated[str | None, typer.Option(help="The output to draw; by default the last.")] = None,
    launch: WhichLaunch = 1,
    svg: Svg = None,
) -> None:
    """Draw which block, warp and thread wrote each output. Several targets show their warp tiles side by side."""
    pictures: list[Lines] = []
    with output.working():
        for target in (targets := resolve(words)):
            job = job_of(target.launch(launch))
            owners = find_owners(job, context.current().observers)
            name = array or owners.last_written()
            if len(targets) == 1:
                pictures.append(tiles.levels(name, owners.of(name), job.geometry, at_block, thread, output.width()))
            else:
                picture, size = tiles.warp_tiles(owners.of(name), job.geometry, at_block, -1, _SMALL_PICTURE)
                pictures.append(
                    [line((target.label.split(" ", 1)[-1], STRONG)), line((f"each warp has {size}", DIM)), *picture]
                )
    across = max(output.width() // (_SMALL_PICTURE + 1), 1)
    rows = [
        row
        for first in range(0, len(pictures), across)
        for row in side_by_side(*pictures[first : first + across], gap="  ")
    ]
    output.show(rows, svg, "gpusim tiles")
