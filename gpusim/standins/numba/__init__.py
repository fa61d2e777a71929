"""Lets a script that says `from numba import cuda` run unchanged, whether or not Numba is installed."""

from collections.abc import Callable
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from gpusim import cuda
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.numba_dialect import vectors
from gpusim.cuda.signatures import from_dtype, typeof
from gpusim.diagnostics import CompileError, InputError
from gpusim.standins.numba import host, kernels, reduction, type_names, ufuncs
from gpusim.standins.patches import Patches
from gpusim.standins.progress import say


class NumbaWarning(Warning):
    """Scripts name these in order to silence them. Nothing here gives one."""


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning):
    pass


def _refused(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise InputError(
            f"`numba.{name}` is not supported; write a kernel with `cuda.jit`, or load C++ with `gpusim.load`"
        )

    return refuse


def _jit_for_scripts() -> Callable[..., Any]:
    say_once = cache(say)

    def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
        if options.get("fastmath"):
            say_once("`fastmath` is not modelled: kernels run as without it, so a GPU's last bits and time may differ")
        return kernels.jit(func_or_sig, device, **options)

    return jit


def _module(name: str, contents: dict[str, Any]) -> ModuleType:
    def missing(attribute: str) -> NoReturn:
        raise AttributeError(f"`{name}.{attribute}` is not among the parts of Numba that gpusim stands in for")

    module = ModuleType(name)
    vars(module).update(contents, __all__=list(contents), __getattr__=missing, __path__=[])
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    return module


def _stand_ins() -> dict[str, Any]:
    warnings = (NumbaWarning, NumbaPerformanceWarning, NumbaDeprecationWarning)
    errors: dict[str, type] = {warning.__name__: warning for warning in warnings} | {"TypingError": CompileError}
    settings = {"ENABLE_CUDASIM": False, "CUDA_LOW_OCCUPANCY_WARNINGS": 0, "CUDA_WARN_ON_IMPLICIT_COPY": 0}
    numpy_support = {"from_dtype": from_dtype, "as_dtype": lambda type: type.dtype}
    common = type_names.TYPES | {"typeof": typeof, "from_dtype": from_dtype, "literal_unroll": unrolled}
    on_host = {"jit": ufuncs.host_jit, "njit": ufuncs.host_jit, "prange": range, "__version__": "0.0.0+gpusim"}
    on_host |= {"vectorize": ufuncs.vectorize, "guvectorize": ufuncs.guvectorize}
    on_host |= {name: _refused(name) for name in ("stencil", "cfunc")}
    on_gpu = {name: getattr(cuda, name) for name in cuda.__all__} | host.MEMBERS | vectors.MEMBERS
    on_gpu |= {"jit": _jit_for_scripts(), "reduce": reduction.Reduce, "Reduce": reduction.Reduce}
    on_gpu |= {name: partial(getattr(ufuncs, name), target="cuda") for name in ("vectorize", "guvectorize")}
    on_gpu |= {name: _refused(f"cuda.{name}") for name in ("compile", "compile_ptx", "declare_device")}
    contents: dict[str, dict[str, Any]] = {
        "numba": common | errors | on_host,
        "numba.cuda": on_gpu | common,
        "numba.cuda.cudadrv": {},
        "numba.cuda.cudadrv.devicearray": {"DeviceNDArray": cuda.DeviceArray},
        "numba.cuda.devicearray": {"DeviceNDArray": cuda.DeviceArray},
        "numba.cuda.libdevice": vars(cuda.libdevice),
    }
    for package in ("numba", "numba.cuda"):
        contents |= {f"{package}.core": {}, f"{package}.np": {}, f"{package}.np.numpy_support": numpy_support}
        for parent in (package, f"{package}.core"):
            contents |= {
                f"{parent}.types": type_names.MEMBERS,
                f"{parent}.errors": errors,
                f"{parent}.config": settings,
            }
    modules = {name: _module(name, members) for name, members in contents.items()}
    modules |= {"numba.cuda.random": cuda.random, "numba.cuda.cg": cuda.cg}
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def apply(patches: Patches) -> None:
    patches.add_modules(_stand_ins())
