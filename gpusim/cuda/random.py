"""`cuda.random`, Numba's random-number states. They are not supported: importing works, but a call is an error."""

from collections.abc import Callable
from typing import Any, NoReturn

from gpusim.cuda.compiler.types import Problem


def __getattr__(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise Problem(
            f"random-number states (`cuda.random.{name}`) are not supported",
            "draw the numbers with NumPy, and pass them in as an array",
        )

    if "xoroshiro" not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return refuse
