"""Calls. Device functions are inlined; gpusim's own intrinsics and layouts run as plain Python, on Values."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from gpusim.cuda.compiler.arrays import Array, assign_all
from gpusim.cuda.compiler.expressions import check_position, settled
from gpusim.cuda.compiler.joins import Join
from gpusim.cuda.compiler.loops import Counted
from gpusim.cuda.compiler.operators import LIBRARY
from gpusim.cuda.compiler.source import Definition, Source, source_of
from gpusim.cuda.compiler.statements import RESULT, Statements
from gpusim.cuda.compiler.types import Problem, named_type
from gpusim.cuda.compiler.values import Value, constant_bits, convert, describe, is_number
from gpusim.numerics.formats import UNSIGNED

MAX_INLINE_DEPTH = 24
_NOT_CONSTANT = ("random", "numpy.random", "time", "_random", "secrets")
"""Calling these once, at compile time, would not be what anyone meant."""
_HANDLE_ANYTHING = (tuple, list, isinstance, type, slice, hasattr, getattr)


@dataclass(frozen=True, eq=False)
class Nested:
    """A `def` or `lambda` inside a kernel."""

    tree: Definition
    outer: FunctionCompiler
    defaults: tuple[Any, ...]


def is_constant(thing: Any) -> bool:
    if isinstance(thing, tuple):
        return all(map(is_constant, thing))
    if type(thing).__module__.startswith("gpusim.layout") and hasattr(thing, "__dict__"):
        return all(map(is_constant, vars(thing).values()))
    return not isinstance(thing, Value | Array | Counted | Nested)


class FunctionCompiler(Statements):
    depth = 0

    def visit_Lambda(self, node: Definition) -> Nested:
        return Nested(node, self, tuple(map(self.visit, node.args.defaults)))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.variables[node.name] = self.visit_Lambda(node)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), tuple(self.items(node.args))
        keywords = {keyword.arg or "**": self.visit(keyword.value) for keyword in node.keywords}
        self.builder.node = node
        return self.call(function, *args, **keywords)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        module = getattr(function, "__module__", None) or type(getattr(function, "__self__", function)).__module__
        constant = is_constant((*args, *keywords.values()))
        if isinstance(function, Hashable) and not isinstance(function, Value) and function in LIBRARY:
            if not constant or function in (print, breakpoint, range):
                return self.call(LIBRARY[function], *args, **keywords)
        elif (type := named_type(function)) and not type.is_pair and len(args) == 1:
            if isinstance(args[0], Value) or not is_number(args[0]):
                return convert(args[0], type)
            word = UNSIGNED[type.size].type(constant_bits(args[0], type) % 2 ** (8 * type.size))
            return word.view(type.dtype)
        elif isinstance(function, Nested):
            return self._inline_nested(function, args, keywords)
        elif isinstance(python := getattr(function, "py_func", None), FunctionType):  # ours, or one of Numba's
            return self._inline_function(python, args, keywords)
        elif function in (assign_all, check_position):
            return self._inline_function(function, args, keywords)
        elif module.startswith("gpusim") or any(function is known for known in _HANDLE_ANYTHING):
            return tuple(*args) if function is list else function(*args, **keywords)
        elif isinstance(function, FunctionType) and not module.startswith(("numpy", *_NOT_CONSTANT)):
            if not constant or "cuda" in function.__code__.co_names + function.__code__.co_freevars:
                return self._inline_function(function, args, keywords)
        if not callable(function):
            raise Problem(f"{describe(function)} cannot be called", "index an array with [ ], not ( )")
        if not constant or module.startswith(_NOT_CONSTANT):
            name = getattr(function, "__name__", describe(function))
            raise Problem(
                f"`{name}` cannot run in a kernel", "use `math`, `cuda` or a device function; or do this on the host"
            )
        return function(*args, **keywords)

    def _inline_function(self, function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        source = source_of(function)
        bound = inspect.signature(function).bind(*args, **keywords)
        bound.apply_defaults()
        return self._inline(source, source.tree, bound.arguments, None)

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
        builder.site, builder.call = (*builder.site, builder.node, tree), callee.call
        builder.in_library |= source.is_library
        callee.variables = {key: callee.named(key, value, constants_too=False) for key, value in arguments.items()}
        if isinstance(tree, ast.Lambda):
            callee.variables = {RESULT: callee.visit(tree.body)}
        else:
            callee.block(tree.body)
            callee.variables = {RESULT: None}
        callee.arrive(callee.returns)
        builder.site, builder.in_library, builder.call = saved
        result = settled(callee.variables.get(RESULT))
        if _is_own_local(result, tree):
            raise Problem(
                f"`{name}` returns its local array, which ends with the function",
                "let the caller allocate it, and pass it in",
            )
        return result


def _is_own_local(result: Any, tree: Definition) -> bool:
    return (
        isinstance(result, Array) and result.space == "local" and any(node is result.origin for node in ast.walk(tree))
    )
