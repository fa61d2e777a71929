"""Lets a script that says `from numba import cuda` run unchanged, whether or not Numba is installed."""

from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from gpusim import cuda
from gpusim.cuda.signatures import TYPE_NAMES, ArrayType, from_dtype, typeof
from gpusim.diagnostics import CompileError, InputError
from gpusim.standins.numba import kernels, ufuncs
from gpusim.standins.patches import Patches


class NumbaWarning(Warning):
    """Scripts name these in order to silence them. Nothing here gives one."""


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning):
    pass


_CUDA = {"jit": kernels.jit, "reduce": kernels.Reduce, "Reduce": kernels.Reduce}


def _refused(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise InputError(f"`numba.{name}` is not supported; write a kernel with `cuda.jit`")

    return refuse


def _module(name: str, contents: dict[str, Any]) -> ModuleType:
    def missing(attribute: str) -> NoReturn:
        raise AttributeError(f"`{name}.{attribute}` is not among the parts of Numba that gpusim stands in for")

    module = ModuleType(name)
    vars(module).update(contents, __all__=list(contents), __getattr__=missing, __path__=[])
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    return module


def _stand_ins() -> dict[str, Any]:
    types = {name: type for name, type in TYPE_NAMES.items() if name != "bool"}
    errors: dict[str, type] = {
        warning.__name__: warning for warning in (NumbaWarning, NumbaPerformanceWarning, NumbaDeprecationWarning)
    }
    errors |= {"TypingError": CompileError}
    settings = {"ENABLE_CUDASIM": False}
    decorators: dict[str, Any] = {"jit": ufuncs.host_jit, "njit": ufuncs.host_jit, "vectorize": ufuncs.vectorize}
    decorators |= {"guvectorize": ufuncs.guvectorize, "typeof": typeof, "from_dtype": from_dtype}
    decorators |= {name: _refused(name) for name in ("stencil", "cfunc")}
    contents: dict[str, dict[str, Any]] = {
        "numba": types | errors | decorators | {"prange": range, "__version__": "0.0.0+gpusim"},
        "numba.core": {},
        "numba.cuda": {name: getattr(cuda, name) for name in cuda.__all__} | types | _CUDA,
        "numba.cuda.cudadrv": {},
        "numba.cuda.cudadrv.devicearray": {"DeviceNDArray": cuda.DeviceArray},
        "numba.cuda.libdevice": vars(cuda.libdevice),
    }
    contents["numba.cuda"]["devicearray"] = SimpleNamespace(DeviceNDArray=cuda.DeviceArray)
    for package in ("numba", "numba.core", "numba.cuda"):
        contents |= {f"{package}.types": types | {"Array": ArrayType}, f"{package}.errors": errors}
        contents[f"{package}.config"] = settings
    modules = {name: _module(name, members) for name, members in contents.items()}
    modules |= {"numba.cuda.random": cuda.random, "numba.cuda.cg": cuda.cg}
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def apply(patches: Patches) -> None:
    patches.add_modules(_stand_ins())
