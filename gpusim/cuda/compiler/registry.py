"""The table of host functions that kernels may call, and what implements each on the device."""

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F")

LIBRARY: dict[Any, Any] = {}
"""`LIBRARY[math.exp]` is what a kernel runs in place of `math.exp`.

An entry is either a device function, which is inlined, or an intrinsic: a Python function that is called at compile
time and emits instructions. `python_builtins` and `mathlib` fill the table when they are imported.
"""


def implements(*host_functions: Any) -> Callable[[_F], _F]:
    """A decorator that enters a function in `LIBRARY`, as the implementation of each of `host_functions`."""

    def register(implementation: _F) -> _F:
        LIBRARY.update(dict.fromkeys(host_functions, implementation))
        return implementation

    return register
