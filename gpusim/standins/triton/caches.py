"""Triton keeps what it has compiled and tuned for each device. Here, device 0 is whichever GPU has been chosen."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import triton
from triton.compiler import compiler
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from gpusim.runtime.context import current_gpu
from gpusim.standins.patches import Patches


class _ForEachGpu:
    """A descriptor with a value for each simulated GPU. It hides the instance's own, which is for a real GPU."""

    def __init__(self, name: str, make: Callable[[Any], Any]) -> None:
        self._name, self._make = name, make
        self._values: dict[tuple[int, str], tuple[Any, Any]] = {}
        """Each value with its owner, by the owner's `id`: a kernel's own hash is that of its source."""

    def __get__(self, owner: Any, cls: type | None = None) -> Any:
        if owner is None:
            return self
        if (key := (id(owner), current_gpu().name)) not in self._values:
            self._values[key] = owner, self._make(owner)
        return self._values[key][1]

    def __set__(self, owner: Any, value: Any) -> None:
        if self._name in vars(owner):
            self._values[id(owner), current_gpu().name] = owner, value
        else:  # The owner's constructor is setting it, and it will need that value once the stand-in is undone.
            vars(owner)[self._name] = value


def apply(patches: Patches) -> None:
    def source_hash(source: Any) -> str:
        """Triton would reuse the code of a copy in another file, whose line information names that file."""
        return hashlib.sha256(repr([own_hash(source), source.fn.fn.__code__.co_filename]).encode()).hexdigest()

    kernels = _ForEachGpu("device_caches", lambda function: defaultdict(function.create_binder))
    patches.set(JITFunction, "device_caches", kernels)
    patches.set(Autotuner, "cache", _ForEachGpu("cache", lambda _: {}))
    patches.set(compiler, "max_shared_mem", lambda device: current_gpu().shared_bytes_per_block)
    own_hash = patches.replace(triton.compiler.ASTSource, "hash", source_hash)
