"""A small stand-in for CuPy, which links NVIDIA's runtime statically and so cannot be redirected.

`RawKernel` and `RawModule` run on the simulator. Arrays lie in its memory, and NumPy computes their operations.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from gpusim.standins.cupy import arrays, creation, devices, kernels, random
from gpusim.standins.patches import Patches

VERSION = "14.2.0+gpusim"
"""That of the CuPy whose output the tests compare with."""


def _module(name: str, contents: dict[str, Any], find: Callable[[str], Any] = lambda _: None) -> ModuleType:
    """A module with these `contents`. Any other name is asked of `find`, and refused if that gives None."""

    def other(attribute: str) -> Any:
        if not attribute.startswith("_") and (value := find(attribute)) is not None:
            return vars(module).setdefault(attribute, value)
        raise arrays.refusal(f"{name}.{attribute}")

    module = ModuleType(name)
    vars(module).update(contents, __getattr__=other, __path__=[])
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    return module


def _finder(package: ModuleType, convert: Callable[[Any], Any] = arrays.on_device) -> Callable[[str], Any]:
    """Looks up names in a NumPy package. Functions are wrapped by `convert`; types and constants stay as they are."""

    def find(name: str) -> Any:
        value = getattr(package, name, None) if name in package.__all__ else None
        if isinstance(value, ModuleType):
            return None
        if isinstance(value, np.ufunc):
            return arrays.Ufunc(value)
        return convert(value) if callable(value) and not isinstance(value, type) else value

    return find


def apply(patches: Patches) -> None:
    arrays.said.clear()
    top = {"__version__": VERSION, "ndarray": arrays.ndarray, "newaxis": None}
    top |= {"RawKernel": kernels.RawKernel, "RawModule": kernels.RawModule, **creation.FUNCTIONS, **devices.TOP}
    modules = [
        _module("cupy", top, _finder(np)),
        _module("cupy.linalg", {}, _finder(np.linalg)),
        _module("cupy.fft", {}, _finder(np.fft)),
        _module("cupy.testing", {}, _finder(import_module("numpy.testing"), arrays.on_host)),
        _module("cupy.random", random.contents()),
        _module("cupy.cuda", devices.CUDA),
        _module("cupy.cuda.runtime", devices.RUNTIME),
        _module("cupy.cuda.stream", devices.STREAM),
    ]
    by_name = {module.__name__: module for module in modules}
    for name, module in list(by_name.items())[1:]:
        parent, _, child = name.rpartition(".")
        setattr(by_name[parent], child, module)
    patches.add_modules(by_name)
