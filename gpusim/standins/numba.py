"""Lets a script that says `from numba import cuda` run unchanged, whether or not Numba is installed."""

from collections.abc import Callable
from functools import partial, update_wrapper
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from gpusim import cuda
from gpusim.cuda.compiler.types import named_type
from gpusim.cuda.signatures import TYPE_NAMES, ArrayType, parse_signatures
from gpusim.diagnostics import ArgumentError, CompileError, InputError
from gpusim.standins.patches import Patches


class NumbaWarning(Warning):
    """Scripts name these in order to silence them. Nothing here gives one."""


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning):
    pass


class _HostFunction:
    """What `numba.jit` makes: plain Python on the host, and a device function in a kernel."""

    def __init__(self, function: FunctionType) -> None:
        self.py_func = function
        update_wrapper(self, function)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)


def _jit(first: Any = None, *args: Any, **options: Any) -> Any:
    return _HostFunction(first) if isinstance(first, FunctionType) else _HostFunction


@cuda.jit
def elementwise(function: Any, inputs: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < len(out):
        out[i] = function(*[values[i] for values in inputs])


class _Ufunc(_HostFunction):
    """What `numba.vectorize` makes. For `target="cuda"` it launches a thread for each element."""

    def __init__(self, signatures: Any, target: str, function: FunctionType) -> None:
        super().__init__(function)
        self._on_gpu = target == "cuda"
        self._loops = [
            [type.dtype for declared in (*signature.args, signature.return_type) if (type := named_type(declared))]
            for signature in parse_signatures(signatures)
        ]
        if any(len(loop) != function.__code__.co_argcount + 1 for loop in self._loops) or (
            self._on_gpu and not self._loops
        ):
            raise ArgumentError('`vectorize` needs signatures of scalars, such as ["float32(float32, float32)"]')

    def __call__(self, *args: Any, out: Any = None, stream: Any = 0) -> Any:
        arrays = np.broadcast_arrays(*map(np.asarray, args))
        dtypes = self._dtypes(
            [arg if isinstance(arg, int | float) else array.dtype for arg, array in zip(args, arrays)]
        )
        if self._on_gpu:
            result = np.zeros(arrays[0].shape, dtypes[-1])
            inputs = tuple(array.astype(dtype).ravel() for array, dtype in zip(arrays, dtypes))
            elementwise.forall(result.size)(self.py_func, inputs, result.reshape(-1))
        else:
            result = np.vectorize(self.py_func, dtypes[-1:] or None)(*arrays)
        if out is not None:
            out[...] = result
            return out
        return cuda.as_cuda_array(result) if any(map(cuda.is_cuda_array, args)) else result[()]

    def _dtypes(self, given: list[Any]) -> list[Any]:
        """The arguments' and then the result's, from the first signature that loses nothing of the arrays.

        One that loses nothing of the Python scalars either is preferred.
        """
        for wanted in (given, [x if isinstance(x, np.dtype) else False for x in given]):
            for loop in self._loops:
                if len(loop) == len(given) + 1 and all(np.result_type(x, to) == to for x, to in zip(wanted, loop)):
                    return loop
        if self._loops:
            raise ArgumentError(f"no signature of `{self.py_func.__name__}` takes ({', '.join(map(str, given))})")
        return []


def _vectorize(first: Any = None, target: str = "cpu", **options: Any) -> Any:
    return _Ufunc(None, target, first) if isinstance(first, FunctionType) else partial(_Ufunc, first, target)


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
    decorators = {"jit": _jit, "njit": _jit, "vectorize": _vectorize}
    decorators |= {name: _refused(name) for name in ("guvectorize", "stencil", "cfunc")}
    contents: dict[str, dict[str, Any]] = {
        "numba": types | errors | decorators | {"prange": range, "__version__": "0.0.0+gpusim"},
        "numba.core": {},
        "numba.cuda": {name: getattr(cuda, name) for name in cuda.__all__} | types,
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
