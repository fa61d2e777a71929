"""The native path: the hot parts of a kernel, compiled to machine code with llvmlite.

The NumPy instructions and the observers remain the definition. Native code reports nothing itself. Wherever there could
be something to report it raises a `Doubt`, and the launch starts again with more of it left to NumPy.

| Term here | What a textbook calls it |
|---|---|
| Screen | A conservative filter: a cheap test that fails wherever a check or a hint might report something |
| Doubt | Deoptimisation: a failed guard gives up the compiled code for the interpreter, here NumPy |
| Cell | A word of shadow memory, which says who last touched some bytes |
| Window, site | An entry of a software TLB; one instruction's inline cache of the window that it used last |
| Crossing | One call from the scheduler into native code, with the registers copied in and out |
| Tick | A safepoint, at which a long loop lets Python run |
| Signature | A hash of a block's branches and addresses |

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
