"""`cuda.jit`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, overload

from gpusim.cuda.compiler.driver import Compiled, compile_kernel
from gpusim.cuda.compiler.parameters import Kind, lower
from gpusim.diagnostics import ArgumentError, Finding, InputError, KernelWarning, Label, plural
from gpusim.runtime.arrays import Named
from gpusim.runtime.kernel import Kernel, Prepared


class DeviceFunction:
    """A function that kernels call. It is inlined, and keeps its own lines."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        update_wrapper(self, function)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(
            f"`{self.py_func.__name__}` is a device function: call it from a kernel, or call its `.py_func`"
        )


class PythonKernel(Kernel):
    """Compiled at its first launch with each combination of argument types."""

    def __init__(self, function: FunctionType) -> None:
        self.py_func, self.name = function, function.__name__
        self._signature = inspect.signature(function)
        self._compiled: dict[tuple[Kind, ...], Compiled] = {}
        update_wrapper(self, function)

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        try:
            bound = self._signature.bind(*args)
        except TypeError:
            names = list(self._signature.parameters)
            raise ArgumentError(
                f"`{self.name}` takes {plural(len(names), 'argument')} ({', '.join(names)}), but got {len(args)}"
            ) from None
        bound.apply_defaults()
        arguments: list[bytes | Named] = []
        kinds = {name: lower(name, value, arguments) for name, value in bound.arguments.items()}
        if (compiled := self._compiled.get(key := tuple(kinds.values()))) is None:
            compiled = self._compiled[key] = compile_kernel(self.py_func, kinds)
        for name, array in compiled.captured:
            lower(name, array, arguments)
        _warn_of_changed_globals(compiled)
        return Prepared(compiled.program, lambda: compiled.ptx, arguments)


def _warn_of_changed_globals(compiled: Compiled) -> None:
    for name, (then, look_up) in list(compiled.frozen.items()):
        try:
            now = look_up()
        except KeyError:
            continue
        if now is not then and repr(now) != repr(then):
            del compiled.frozen[name]
            message = (
                f"`{name}` was {then} when the kernel was compiled, and is now {now}; the kernel still uses {then}"
            )
            label = Label(compiled.program.entry.function.place)
            finding = Finding(
                "stale-global", message, (label,), help="pass it as an argument, or define the kernel again"
            )
            warnings.warn(KernelWarning(finding), stacklevel=4)


@overload
def jit(function: Callable[..., Any], /) -> Kernel: ...
@overload
def jit(*signature: Any, device: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def jit(*args: Any, device: bool = False, **options: Any) -> Any:
    """Make a Python function a kernel, or with `device=True` a function that kernels can call."""

    def decorate(function: Any) -> Any:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"`cuda.jit` takes a Python function, not a {type(function).__name__}")
        return DeviceFunction(function) if device else PythonKernel(function)

    return decorate(args[0]) if args and isinstance(getattr(args[0], "py_func", args[0]), FunctionType) else decorate
