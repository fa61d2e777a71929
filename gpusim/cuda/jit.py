"""`cuda.jit`, and the two things that it makes of a function: a kernel or a device function.

Decorating compiles nothing. A kernel is compiled at its first launch, when the types of its arguments are known.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, overload

import numpy as np

from gpusim.cuda.compiler.dialect import C_LIKE, Dialect
from gpusim.cuda.compiler.driver import CompiledKernel, compile_kernel
from gpusim.cuda.compiler.parameters import ArgumentType, pack_argument
from gpusim.cuda.compiler.portable import portable_spelling
from gpusim.cuda.compiler.source import remember_source
from gpusim.cuda.signatures import Signature, best_signatures, conformed, parse_signatures
from gpusim.diagnostics import ArgumentError, Finding, InputError, Label, did_you_mean, plural
from gpusim.machine.job import PtxText
from gpusim.runtime.arrays import Named
from gpusim.runtime.execution import report
from gpusim.runtime.kernel import Kernel, Prepared

_FORALL_BLOCK = 128
_TUNING_OPTIONS = (
    *("cache", "debug", "fastmath", "forceinline", "inline", "lineinfo", "lto", "max_registers"),
    *("nopython", "opt", "shared_memory_carveout"),
)
"""Numba's. They are accepted, and change nothing."""


class DeviceFunction:
    """A function that kernels call. It is inlined at each call, but errors and the stepper still show its own lines."""

    def __init__(self, function: Callable[..., Any], signatures: Sequence[Signature] = ()) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.declared = list(signatures)

    def __getitem__(self, configuration: Any) -> Any:
        raise InputError(f"`{self.py_func.__name__}` is a device function: drop `device=True` to launch it")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(
            f"`{self.py_func.__name__}` is a device function: call it from a kernel, or call its `.py_func`"
        )


class PythonKernel(Kernel):
    """A kernel written in Python. It is compiled once for each combination of argument types that it is launched with.

    `py_func` is the undecorated function, as in Numba, and `declared` holds the signatures given to `cuda.jit`.
    """

    _dialect: Dialect = C_LIKE

    def __init__(self, function: FunctionType, signatures: Sequence[Signature] = (), launch_bounds: Any = None) -> None:
        self.py_func = function
        self._directives = _directives_for(launch_bounds)
        self.name = function.__name__
        self.declared = list(signatures)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._compiled: dict[tuple[ArgumentType, ...], CompiledKernel] = {}
        update_wrapper(self, function)

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """Launch at least `ntasks` threads, in blocks of `tpb`."""
        if ntasks < 0:
            raise InputError(f"`forall` cannot launch {ntasks} tasks; give 0 or more")
        if not ntasks:
            return lambda *args: None
        threads = tpb or _FORALL_BLOCK
        blocks = -(-ntasks // threads)  # rounded up
        return self[blocks, threads, stream, sharedmem]

    def specialize(self, *args: Any) -> PythonKernel:
        """Compile it now for the types of these arguments."""
        self._prepare(args)
        return self

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        """Pack a launch's arguments, and find or compile the program for their types."""
        try:
            bound = self._signature.bind(*args)
        except TypeError:
            names = list(self._signature.parameters)
            raise ArgumentError(
                f"`{self.name}` takes {plural(len(names), 'argument')} ({', '.join(names)}), but got {len(args)}"
            ) from None
        bound.apply_defaults()
        arguments: list[bytes | Named] = []
        compiled = self._compiled_for(self._pack(bound.arguments, arguments))
        for name, array in compiled.captured:
            pack_argument(name, array, arguments)
        _warn_of_changed_globals(compiled)
        ptx = PtxText(lambda: compiled.ptx, as_given=portable_spelling, is_optimised=False)
        return Prepared(compiled.program, ptx, arguments)

    def _pack(self, given: dict[str, Any], out: list[bytes | Named]) -> dict[str, ArgumentType]:
        """Append the PTX parameters to `out`, and return the type of each argument."""
        if self.declared:
            given = conformed(given, best_signatures(self.name, self.declared, given)[0])
        return {name: pack_argument(name, value, out) for name, value in given.items()}

    def _compiled_for(self, types: dict[str, ArgumentType]) -> CompiledKernel:
        key = tuple(types.values())
        if key not in self._compiled:
            self._compiled[key] = compile_kernel(self.py_func, types, self._dialect, self._directives)
        return self._compiled[key]


def _directives_for(launch_bounds: Any) -> dict[str, tuple[int, ...]]:
    """The most threads in a block; then the fewest blocks on an SM, and the most in a cluster."""
    if launch_bounds is None:
        return {}
    bounds = launch_bounds if isinstance(launch_bounds, tuple) else (launch_bounds,)
    if not 1 <= len(bounds) <= 3 or not all(isinstance(bound, int | np.integer) and bound > 0 for bound in bounds):
        raise ArgumentError(f"`launch_bounds` cannot be {launch_bounds!r}; give 1 to 3 positive integers, such as 256")
    return {name: (int(bound),) for name, bound in zip(("maxntid", "minnctapersm", "maxclusterrank"), bounds)}


def _warn_of_changed_globals(compiled: CompiledKernel) -> None:
    """A global is compiled in as a constant, so the kernel does not see it change. Warn once for each that has."""
    for name, (then, look_up) in list(compiled.folded_globals.items()):
        try:
            now = look_up()
        except KeyError:
            continue
        if now is not then and repr(now) != repr(then):
            del compiled.folded_globals[name]
            message = (
                f"`{name}` was {then} when the kernel was compiled, and is now {now}; the kernel still uses {then}"
            )
            label = Label(compiled.program.entry.function.place)
            finding = Finding(
                "stale-global", message, (label,), help="pass it as an argument, or define the kernel again"
            )
            report(finding)


@overload
def jit(func_or_sig: Callable[..., Any], /) -> PythonKernel: ...
@overload
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Make a Python function a kernel, or with `device=True` a function that kernels can call."""
    return decorator_for(PythonKernel, func_or_sig, device, options)


def decorator_for(kernel_class: type[PythonKernel], func_or_sig: Any, device: bool, options: dict[str, Any]) -> Any:
    """All of `jit`, for either dialect's kernels."""
    launch_bounds = options.pop("launch_bounds", None)
    for option, value in options.items():
        if option not in _TUNING_OPTIONS and value:
            hint = did_you_mean(option, ("device", "launch_bounds", *_TUNING_OPTIONS)) or "leave it out"
            raise ArgumentError(f"`cuda.jit` has no option `{option}` here; {hint}")
    is_function = isinstance(getattr(func_or_sig, "py_func", func_or_sig), FunctionType)
    signatures = [] if is_function else parse_signatures(func_or_sig)

    def decorate(function: Any) -> Any:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"`cuda.jit` takes a Python function, not a {type(function).__name__}")
        remember_source(function)
        return DeviceFunction(function, signatures) if device else kernel_class(function, signatures, launch_bounds)

    return decorate(func_or_sig) if is_function else decorate
