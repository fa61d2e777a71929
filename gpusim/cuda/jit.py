"""`cuda.jit`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, overload

from gpusim.cuda.compiler.driver import Compiled, compile_kernel
from gpusim.cuda.compiler.parameters import Kind, lower
from gpusim.cuda.compiler.source import note_source
from gpusim.cuda.signatures import Signature, conformed, parse_signatures
from gpusim.diagnostics import ArgumentError, Finding, InputError, KernelWarning, Label, did_you_mean, plural
from gpusim.runtime.arrays import Named
from gpusim.runtime.kernel import Kernel, Prepared

_FORALL_BLOCK = 128
_TUNING_OPTIONS = (
    *("cache", "debug", "fastmath", "forceinline", "inline", "launch_bounds", "lineinfo", "lto", "max_registers"),
    *("nopython", "opt", "shared_memory_carveout"),
)
"""Numba's. They are accepted, and change nothing."""


class DeviceFunction:
    """A function that kernels call. It is inlined, and keeps its own lines."""

    def __init__(self, function: Callable[..., Any], signatures: Sequence[Signature] = ()) -> None:
        update_wrapper(self, function)
        self.py_func, self.declared = function, list(signatures)

    def __getitem__(self, configuration: Any) -> Any:
        raise InputError(f"`{self.py_func.__name__}` is a device function: drop `device=True` to launch it")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(
            f"`{self.py_func.__name__}` is a device function: call it from a kernel, or call its `.py_func`"
        )


class PythonKernel(Kernel):
    """Compiled at its first launch with each combination of argument types."""

    def __init__(self, function: FunctionType, signatures: Sequence[Signature] = ()) -> None:
        self.py_func, self.name, self.declared = function, function.__name__, list(signatures)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._compiled: dict[tuple[Kind, ...], Compiled] = {}
        update_wrapper(self, function)

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """Launch at least `ntasks` threads, in blocks of `tpb`."""
        if ntasks < 0:
            raise InputError(f"`forall` cannot launch {ntasks} tasks; give 0 or more")
        block = tpb or _FORALL_BLOCK
        return self[-(-ntasks // block), block, stream, sharedmem] if ntasks else lambda *args: None

    def specialize(self, *args: Any) -> PythonKernel:
        """Compile it now for the types of these arguments."""
        self._prepare(args)
        return self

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
        given = conformed(self.name, self.declared, bound.arguments) if self.declared else bound.arguments
        kinds = {name: lower(name, value, arguments) for name, value in given.items()}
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
def jit(func_or_sig: Callable[..., Any], /) -> PythonKernel: ...
@overload
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Make a Python function a kernel, or with `device=True` a function that kernels can call."""
    for option, value in options.items():
        if option not in _TUNING_OPTIONS and value:
            hint = did_you_mean(option, ("device", *_TUNING_OPTIONS)) or "leave it out"
            raise ArgumentError(f"`cuda.jit` has no option `{option}` here; {hint}")
    is_function = isinstance(getattr(func_or_sig, "py_func", func_or_sig), FunctionType)
    signatures = [] if is_function else parse_signatures(func_or_sig)

    def decorate(function: Any) -> Any:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"`cuda.jit` takes a Python function, not a {type(function).__name__}")
        note_source(function)
        return (DeviceFunction if device else PythonKernel)(function, signatures)

    return decorate(func_or_sig) if is_function else decorate
