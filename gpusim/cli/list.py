"""`gpusim list`: the kernels of the installed packs."""

import inspect

from gpusim.cli import output
from gpusim.cli.output import Json
from gpusim.cli.targets import defaults, examples
from gpusim.views.text import ACCENT, DIM, line, paragraph


def command(as_json: Json = False) -> None:
    """List the kernels that can be named as targets."""
    summaries = {
        name: (inspect.getdoc(example.function) or "").partition("\n")[0] for name, example in examples().items()
    }
    if as_json:
        output.show_json([{"name": n, "summary": summaries[n], "options": defaults(e)} for n, e in examples().items()])
        return
    rows = []
    column = max(map(len, summaries), default=0) + 2
    for name, summary in summaries.items():
        text = paragraph(summary.replace("`", ""), output.width(), first=name.ljust(column)) or [line(name)]
        text[0].stylize(ACCENT, 0, len(name))
        rows += text
    output.show(
        [*rows, line(), line(("Try `gpusim run NAME` or `gpusim step NAME`; sizes go like --m 8 --k 64.", DIM))]
    )
