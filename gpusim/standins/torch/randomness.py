"""The GPU's random numbers. They are the CPU's algorithm's, but from a generator of their own, as on a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

from gpusim.standins.patches import Patches
from gpusim.standins.torch.devices import GPU, names_gpu

_CpuGenerator = torch.Generator
_RANDOM_WORDS = (
    *("rand", "normal", "uniform", "bernoulli", "dropout", "multinomial", "poisson", "exponential", "cauchy"),
    *("geometric", "gamma", "dirichlet", "binomial", "rrelu", "gumbel", "attention"),
)


class GpuGenerator(_CpuGenerator):  # type: ignore[misc, valid-type]
    device = GPU


class _EitherGenerator(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(metaclass=_EitherGenerator):
    """Stands for `torch.Generator`."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return GpuGenerator() if names_gpu(device) else _CpuGenerator(device)


_default = GpuGenerator()


@cache
def _may_draw(name: str) -> bool:
    return any(word in name for word in _RANDOM_WORDS)


def drawn_on_gpu(name: str, kwargs: dict[str, Any]) -> AbstractContextManager[None]:
    """While an operator of this name runs, the GPU's generator is the default one."""
    if (generator := kwargs.get("generator")) is None:
        return _generators_exchanged() if _may_draw(name) else nullcontext()
    if not isinstance(generator, GpuGenerator):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    return nullcontext()


@contextmanager
def _generators_exchanged() -> Iterator[None]:
    cpu = torch.default_generator
    saved = cpu.get_state()
    cpu.set_state(_default.get_state())
    try:
        yield
    finally:
        _default.set_state(cpu.get_state())
        cpu.set_state(saved)


def _manual_seed(seed: int) -> None:
    _default.manual_seed(int(seed))


def _seed() -> None:
    _default.seed()


def apply(patches: Patches) -> None:
    _manual_seed(torch.initial_seed())
    functions = {
        "manual_seed": _manual_seed,
        "manual_seed_all": _manual_seed,
        "seed": _seed,
        "seed_all": _seed,
        "initial_seed": _default.initial_seed,
        "get_rng_state": lambda device="cuda": _default.get_state(),
        "get_rng_state_all": lambda: [_default.get_state()],
        "set_rng_state": lambda new_state, device="cuda": _default.set_state(new_state),
        "set_rng_state_all": lambda new_states: _default.set_state(new_states[0]),
    }
    for name, function in functions.items():
        patches.replace(torch.cuda, name, function)
        patches.replace(torch.cuda.random, name, function)
    patches.replace(torch.cuda, "default_generators", (_default,))
    patches.replace(torch, "Generator", Generator)
