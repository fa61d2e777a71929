"""What a kernel pack tells the command line about each of its kernels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpusim.numerics.formats import Array


@dataclass(frozen=True, kw_only=True)
class Example:
    """A pack is a sequence of these, named by an entry point in the group `gpusim.packs`."""

    function: Callable[..., Array]
    """Takes arrays, launches, and returns the result. The first line of its docstring is what `gpusim list` shows."""
    arrays: Mapping[str, str]
    """Each array argument with its axes, as in {"a": "m k", "x": "k"}."""
    dtype: Any
    sizes: Mapping[str, int]
    reference: Callable[..., Array]
    """The same computation, given the same arguments with the arrays in float64."""
    step_sizes: Mapping[str, int] = field(default_factory=dict)
    """Smaller defaults, for the stepper."""
    scalars: Mapping[str, float] = field(default_factory=dict)
    """Defaults for further arguments that have none."""

    @property
    def name(self) -> str:
        return self.function.__name__

    def inputs(self, seed: int = 0, **settings: Any) -> dict[str, Array]:
        """Standard-normal arrays. `settings` may change sizes; `transpose_a=True` reverses the axes of `a`."""
        sizes, random = (
            {**self.sizes, **settings},
            np.random.RandomState(seed),
        )  # the one stream that NumPy never changes
        arrays = {}
        for name, axes in self.arrays.items():
            shape = [sizes[axis] for axis in axes.split()]
            values = np.empty(shape, self.dtype)
            for part in np.array_split(values.reshape(-1), values.size // 2**20 + 1):
                part[:] = random.standard_normal(len(part))
            arrays[name] = np.ascontiguousarray(values.T) if settings.get(f"transpose_{name}") else values
        return arrays
