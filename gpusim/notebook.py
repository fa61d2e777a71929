"""How an object draws itself in a notebook."""

import sys


def is_notebook() -> bool:
    """IPython has a kernel in a notebook, and none in a terminal."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Drawn:
    """A notebook shows such an object as a picture. The views are imported only when a notebook asks."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        from gpusim.views.page.notebook import html_of

        return html_of(self)
