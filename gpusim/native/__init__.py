"""The native path: the hot parts of a kernel, compiled to machine code with llvmlite.

The NumPy instructions and the observers remain the definition. Native code reports nothing itself. Wherever there could
be something to report it raises a `Doubt`, and the launch starts again with more of it left to NumPy.

Importing this package costs nothing. Its modules import llvmlite, so ask `is_available` first.
"""

from functools import cache
from importlib.util import find_spec


def is_installed() -> bool:
    return find_spec("llvmlite") is not None


@cache
def is_available() -> bool:
    """Whether llvmlite is installed, and works on this computer."""
    try:
        from gpusim.native import jit

        return jit.works_here()
    except (ImportError, OSError, RuntimeError):
        return False
