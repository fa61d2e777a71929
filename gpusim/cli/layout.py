"""`gpusim layout`: a CuTe layout as a table."""

from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.cli.output import Html, Svg
from gpusim.cli.values import whole_numbers
from gpusim.diagnostics import InputError
from gpusim.layout import parse_layout
from gpusim.views import layouts
from gpusim.views.page import layouts as pages


def command(
    text: Annotated[
        str, typer.Argument(metavar="LAYOUT", help='Such as "(4,8):(8,1)" or "Sw<3,3,3> o (8,64):(64,1)".')
    ],
    tile: Annotated[
        str | None, typer.Option(metavar="ROWS,COLUMNS", help="Read it as (thread, value) over a tile.")
    ] = None,
    thread: Annotated[int | None, typer.Option(help="With --tile, pick out one thread's values.")] = None,
    svg: Svg = None,
    html: Html = None,
) -> None:
    """Draw a CuTe layout, a swizzle, or a thread-value partition."""
    layout = parse_layout(text)
    if tile:
        rows, columns = whole_numbers("--tile", tile, (2,))
        picture = layouts.partition(layout, rows, columns, thread, output.width())
        if html:
            output.save_page(pages.partition_page(layout, rows, columns, thread), html)
    elif thread is not None:
        raise InputError("--thread needs --tile, the shape that the threads share")
    else:
        picture = layouts.offsets(layout, output.width())
        if html:
            output.save_page(pages.offsets_page(layout), html)
    if svg or not html:
        output.show(picture, svg, "gpusim layout")
