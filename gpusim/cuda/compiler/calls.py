"""Calls. Device functions are inlined; gpusim's own intrinsics and layouts run as plain Python, on Values."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.expressions import unrolled
from gpusim.cuda.compiler.host import is_ours, on_host
from gpusim.cuda.compiler.joins import RESULT, Join, parts_of, settled
from gpusim.cuda.compiler.loops import Counted
from gpusim.cuda.compiler.operators import LIBRARY
from gpusim.cuda.compiler.source import Definition, Source, look_up, source_of
from gpusim.cuda.compiler.statements import Statements
from gpusim.cuda.compiler.types import Problem, named_type
from gpusim.cuda.compiler.values import Value, convert, describe, is_number, type_of, typed_constant
from gpusim.cuda.compiler.whole_arrays import INLINED, apply_to_all
from gpusim.runtime.arrays import DeviceMemory

MAX_INLINE_DEPTH = 24
_HOST_ONLY = (
    *("random.", "numpy.random.", "time.", "_random.", "secrets."),
    *(f"gpusim.cuda.{name}." for name in ("devices", "device_arrays", "jit", "reduction")),
)
"""Calling anything in these once, at compile time, would not be what anyone meant."""
_NEVER_ON_HOST = (print, breakpoint, range)


@dataclass(frozen=True, eq=False)
class Nested:
    """A `def` or `lambda` inside a kernel."""

    tree: Definition
    outer: FunctionCompiler
    defaults: tuple[Any, ...]


def is_constant(thing: Any) -> bool:
    if isinstance(thing, Value | Array | Counted | Nested | DeviceMemory):
        return False
    return all(map(is_constant, parts_of(thing) or ()))


def _module_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    return getattr(thing, "__module__", None) or type(getattr(thing, "__self__", thing)).__module__


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names + code.co_freevars
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


def _is_device_code(function: FunctionType, seen: set[FunctionType]) -> bool:
    """Whether an undecorated function uses the kernel language, itself or through the functions that it names."""
    seen.add(function)
    for name in _names_in(function.__code__):
        try:
            thing = look_up(function, name)
        except KeyError:
            thing = None
        if name == "cuda" or is_ours(_module_of(thing)) or isinstance(thing, DeviceMemory):
            return True
        if isinstance(thing, FunctionType) and thing not in seen and _is_device_code(thing, seen):
            return True
    return False


class FunctionCompiler(Statements):
    depth = 0

    def visit_Lambda(self, node: Definition) -> Nested:
        if node.args.vararg or node.args.kwarg or node.args.kwonlyargs or node.args.posonlyargs:
            raise Problem("a function inside a kernel takes only plain parameters", "define it outside the kernel")
        return Nested(node, self, tuple(map(self.visit, node.args.defaults)))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.variables[node.name] = self.visit_Lambda(node)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), tuple(self.items(node.args))
        keywords = {keyword.arg: self.visit(keyword.value) for keyword in node.keywords if keyword.arg}
        if len(keywords) < len(node.keywords):
            raise Problem("kernels have no `**` in calls", "name each argument")
        self.builder.node = node
        return self.call(function, *args, **keywords)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(function, Nested):
            return self._inline_nested(function, args, keywords)
        if (type := named_type(function)) and not type.is_pair and len(args) == 1 and not isinstance(args[0], str):
            return _cast(args[0], type)
        if not callable(function):
            raise Problem(f"{describe(function)} cannot be called", "index an array with [ ], not ( )")
        if isinstance(python := getattr(function, "py_func", None), FunctionType):  # ours, or one of Numba's
            return self._inline_function(python, args, keywords, getattr(function, "declared", []))
        if isinstance(function, FunctionType) and function in INLINED:
            return self._inline_function(function, args, keywords, [])
        if f"{(module := _module_of(function))}.".startswith(_HOST_ONLY):
            raise _host_only(function)
        if is_ours(module) or module.startswith("gpusim.layout"):
            return _intrinsic(function, function, args, keywords)
        if isinstance(function, partial):
            return self.call(function.func, *function.args, *args, **function.keywords | keywords)
        return self._call_python(function, args, keywords)

    def _call_python(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """With constants it simply runs, now. Otherwise it must be in the library, or be inlined."""
        constant = is_constant((*args, *keywords.values()))
        if isinstance(function, np.ufunc) and len(args) == function.nin + 1 and isinstance(args[-1], Array):
            return self.call(apply_to_all, function, args[:-1], args[-1])
        if isinstance(function, Hashable) and function in LIBRARY and (not constant or function in _NEVER_ON_HOST):
            if hasattr(implementation := LIBRARY[function], "py_func"):
                return self.call(implementation, *args, **keywords)
            return _intrinsic(function, implementation, args, keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *args, **keywords)
        is_users = isinstance(function, FunctionType) and _module_of(function).partition(".")[0] != "numpy"
        if is_users and (not constant or _is_device_code(function, set())):
            return self._inline_function(function, args, keywords, [])
        if not constant and not hasattr(function, "_fields"):  # a named tuple merely holds its arguments
            raise _host_only(function)
        result = on_host(function, *args, **keywords)
        return unrolled(result) if isinstance(result, Iterator) else result  # a loop's body may be compiled twice

    def _inline_function(
        self, function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any], signatures: list[Any]
    ) -> Any:
        source, arguments = source_of(function), _bound(function, function, args, keywords)
        if not signatures:
            return self._inline(source, source.tree, arguments, None)
        given = [type_of(value) if is_number(value) else None for value in arguments.values()]
        signature = next((one for one in signatures if list(map(named_type, one.args)) == given), signatures[0])
        arguments |= {name: _cast(arguments[name], declared) for name, declared in zip(arguments, signature.args)}
        return _cast(self._inline(source, source.tree, arguments, None), signature.return_type)

    def _inline_nested(self, nested: Nested, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        names = [argument.arg for argument in nested.tree.args.args]
        arguments = dict(zip(names[::-1], nested.defaults[::-1])) | dict(zip(names, args)) | keywords
        if len(args) > len(names) or set(arguments) != set(names):
            raise Problem(f"this function takes ({', '.join(names)})", "pass one argument for each")
        return self._inline(nested.outer.source, nested.tree, arguments, nested.outer)

    def _inline(
        self, source: Source, tree: Definition, arguments: dict[str, Any], outer: FunctionCompiler | None
    ) -> Any:
        builder, name = self.builder, getattr(tree, "name", "lambda")
        if self.depth >= MAX_INLINE_DEPTH:
            raise Problem(
                f"calls of `{name}` nest over {MAX_INLINE_DEPTH} deep",
                "device functions are inlined: write recursion as a loop",
            )
        callee = FunctionCompiler(builder, source, {}, builder.place)
        callee.outer, callee.depth, callee.returns, callee.scope = outer, self.depth + 1, Join("return"), f"{name}."
        saved = builder.site, builder.in_library, builder.call
        builder.site, builder.call = (*builder.site, builder.node, builder.place, tree), callee.call
        builder.in_library |= source.is_library
        callee.variables = {key: callee.named(key, value, constants_too=False) for key, value in arguments.items()}
        if isinstance(tree, ast.Lambda):
            callee.give_back(callee.visit(tree.body))
        else:
            callee.compile_body(tree.body)
            callee.give_back(None)
        callee.arrive(callee.returns)
        builder.site, builder.in_library, builder.call = saved
        result, callee.variables = settled(callee.variables.get(RESULT)), callee.surviving or {}
        if _is_own_local(result, tree):
            raise Problem(
                f"`{name}` returns its local array, which ends with the function",
                "let the caller allocate it, and pass it in",
            )
        return result


def _cast(value: Any, declared: Any) -> Any:
    if (type := named_type(declared)) is None:
        return value
    return typed_constant(value, type) if is_number(value) and not isinstance(value, Value) else convert(value, type)


def _host_only(function: Any) -> Problem:
    name = getattr(function, "__name__", describe(function))
    help = "use `cuda.syncthreads()`" if name == "synchronize" else "do it on the host, or write a device function"
    return Problem(f"`{name}` cannot run in a kernel", help)


def _bound(named: Any, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(function, follow_wrapped=is_ours(_module_of(function)))
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        name = getattr(named, "__name__", "it")
        help = f"in a kernel, `{name}` takes ({', '.join(signature.parameters)})"
        raise Problem(f"wrong arguments for `{name}`: {error}", help) from None
    bound.apply_defaults()
    return bound.arguments


def _intrinsic(named: Any, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    try:
        return on_host(function, *args, **keywords)
    except (TypeError, Problem):
        if not isinstance(function, type):
            _bound(named, function, args, keywords)  # the better message, if that is what went wrong
        raise


def _is_own_local(result: Any, tree: Definition) -> bool:
    return (
        isinstance(result, Array) and result.space == "local" and any(node is result.origin for node in ast.walk(tree))
    )
