"""The other parts of PyTorch that a script for a GPU uses: autocast, saving, the compilers and the profiler."""

from __future__ import annotations

from collections.abc import Callable
from functools import partialmethod
from typing import Any

import torch

from gpusim.standins.patches import Patches
from gpusim.standins.torch import operators, storage
from gpusim.standins.torch.devices import names_gpu
from gpusim.standins.torch.remarks import say_once


def _autocast(patches: Patches) -> None:
    """The operators run on the CPU, so it is the CPU's autocast that must be on."""

    def initialise(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        own(self, device_type, dtype, *args, **kwargs)

    own = patches.replace(torch.autocast, "__init__", initialise)


def _saving(patches: Patches) -> None:
    """A file records each storage's device, and `torch.load` puts it back there."""

    def location_of(saved: Any) -> str | None:
        return "cuda:0" if storage.holds_device_memory(getattr(saved, "_untyped_storage", saved)) else None

    def restore(loaded: Any, location: str) -> Any:
        if not (location.startswith("cuda") and names_gpu(location)):
            return None
        storage.mark_holder(getattr(loaded, "_untyped_storage", loaded))
        return loaded

    registry = torch.serialization._package_registry
    registry.insert(0, entry := (0, location_of, restore))
    patches.on_undo(lambda: registry.remove(entry))


def _compile(model: Any = None, **options: Any) -> Any:
    say_once("`torch.compile` is left out, so the function runs as it is written")
    return _compile if model is None else model


def _call_script(script: Any, own: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return operators.run_opaque(lambda *args, **kwargs: own(script, *args, **kwargs), *args, **kwargs)


def _profiler(patches: Patches) -> None:
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        say_once("PyTorch's profiler sees only the CPU here; `gpusim profile` gives a kernel's time and counters")
        if kwargs.pop("use_cuda", False) or kwargs.get("use_device") == "cuda":
            kwargs["use_device"] = None
        own(self, *args, **kwargs)

    own = patches.replace(torch.autograd.profiler.profile, "__init__", initialise)


def apply(patches: Patches) -> None:
    _autocast(patches)
    _saving(patches)
    _profiler(patches)
    patches.replace(torch, "compile", _compile)
    for script in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        patches.replace(script, "__call__", partialmethod(_call_script, script.__call__))
