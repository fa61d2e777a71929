"""Pages in a notebook. Each is in a frame of its own, so that its keys and styles do not reach the notebook's."""

import sys
from html import escape

from gpusim.diagnostics import Error, Finding
from gpusim.layout.core import Layout, SwizzledLayout
from gpusim.layout.fragments import MmaAtom
from gpusim.layout.tiled import TiledCopy
from gpusim.layout.tuples import flatten
from gpusim.views.page import layouts, mma
from gpusim.views.page.document import document
from gpusim.views.page.findings import finding_html
from gpusim.views.page.schema import Page

_PAGE_PIXELS = 720
_TEXT_PIXELS, _ROW_PIXELS = 250, 28
"""A layout's frame has room for its text and controls, and for each row."""


def framed(page: Page) -> str:
    height = _PAGE_PIXELS
    if page["kind"] == "layout":
        height = min(_TEXT_PIXELS + _ROW_PIXELS * page["rows"], height)
    return (
        f'<iframe title="{escape(page["title"])}" sandbox="allow-scripts" allow="fullscreen" '
        f'style="width:100%;height:{height}px;border:1px solid #8885;border-radius:8px;box-sizing:border-box" '
        f'srcdoc="{escape(document(page))}"></iframe>'
    )


def show(page: Page, text: str) -> None:
    """`text` is for a front end that shows no HTML."""
    sys.modules["IPython"].display.display({"text/html": framed(page), "text/plain": text}, raw=True)


def _has_offsets(layout: Layout | SwizzledLayout) -> bool:
    """Whether it is made of plain integers, and is not empty."""
    plain = layout.layout if isinstance(layout, SwizzledLayout) else layout
    numbers = (*flatten(plain.shape), *flatten(plain.stride), getattr(layout, "offset", 0))
    return all(isinstance(number, int) for number in numbers) and layout.size > 0


def html_of(thing: object) -> str | None:
    """None if it cannot be drawn; the notebook then prints it."""
    try:
        match thing:
            case Finding():
                return finding_html(thing)
            case list():
                return "".join(map(finding_html, thing)) if thing and {*map(type, thing)} == {Finding} else None
            case MmaAtom():
                return framed(mma.page(thing))
            case TiledCopy(layout_tv=layout, tile=(rows, columns)):
                return framed(layouts.partition_page(layout, rows, columns, None))
            case Layout() | SwizzledLayout() if _has_offsets(thing):
                return framed(layouts.offsets_page(thing))
    except Error:  # It is too large.
        return None
    return None
