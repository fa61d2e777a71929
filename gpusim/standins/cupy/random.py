"""`cupy.random`. Its numbers are NumPy's, from a state of its own, and not a GPU's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.standins.cupy.arrays import compute, refusal

_SIZE_THEN_DTYPE = ("random", "random_sample", "standard_normal", "standard_exponential")


class _Generator:
    """One of NumPy's generators. In CuPy every distribution takes a `dtype`, and even one number is an array."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not callable(own := getattr(self._generator, name, None)):
            raise refusal(f"cupy.random.{name}")

        def draw(*args: Any, dtype: Any = None, **keywords: Any) -> Any:
            if name in _SIZE_THEN_DTYPE and len(args) == 2:
                dtype, args = args[-1], args[:1]
            if (numbers := own(*args, **keywords)) is None:
                return None
            numbers = np.asarray(numbers, dtype)
            is_below_one = name in ("rand", "random", "random_sample")  # Rounding must not make it 1.
            return np.minimum(numbers, np.nextafter(1, 0, dtype=numbers.dtype)) if is_below_one else numbers

        draw.__name__ = name
        return lambda *args, **keywords: compute(draw, args, keywords)


def contents() -> dict[str, Any]:
    default = _Generator(np.random.RandomState())
    return {name: getattr(default, name) for name in dir(np.random.RandomState) if not name.startswith("_")} | {
        "RandomState": lambda seed=None: _Generator(np.random.RandomState(seed)),
        "default_rng": lambda seed=None: _Generator(np.random.default_rng(seed)),
    }
