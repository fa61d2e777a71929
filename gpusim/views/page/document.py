"""One HTML file: a page's data, and the styles and scripts that draw it."""

import json
from html import escape
from importlib.resources import files
from pathlib import Path

from gpusim.runtime.saving import replacing
from gpusim.views.page.schema import Page

_ASSETS = {
    "mma": "fragments.js mma.js",
    "layout": "layout.js",
    "step": "step.css step_widths.css close_ups.css "
    "fragments.js values.js moving.js shuffles.js arrays.js close_ups.js panes.js step.js",
}
"""The last script of each starts the page."""
_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title} · gpusim</title>
<style>
{styles}</style>
</head>
<body>
<noscript>This page is drawn by a script. Allow JavaScript to see it.</noscript>
<script id="data" type="application/json">{data}</script>
<script>
{scripts}</script>
</body>
</html>
"""
_NO_NETWORK = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def document(page: Page) -> str:
    names = f"colours.css common.css grids.css common.js grids.js {_ASSETS[page['kind']]}".split()

    def joined(suffix: str) -> str:
        folder = files(__package__) / "assets"
        return "\n".join((folder / name).read_text(encoding="utf-8") for name in names if name.endswith(suffix))

    # With no `<` in it, nothing in the data can end its element or open a comment.
    data = json.dumps(page, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return _TEMPLATE.format(
        policy=_NO_NETWORK, title=escape(page["title"]), styles=joined(".css"), data=data, scripts=joined(".js")
    )


def save(page: Page, path: Path) -> None:
    with replacing(path) as file:
        file.write(document(page).encode(errors="replace"))
