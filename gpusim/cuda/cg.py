"""`cuda.cg`, cooperative groups. They are not supported; this module exists to say so."""

from typing import NoReturn

from gpusim.cuda.compiler.types import Problem


def this_grid() -> NoReturn:
    raise Problem("grid-wide sync (`cuda.cg`) is not supported", "split the kernel in two there, and launch each part")
