"""Calls. Only a recursive function survives as a PTX `call`: any other is handled in one of three ways at compile time.

- Inlining: the body of a device function, or of a user's helper, is compiled in place.
- An intrinsic, such as `cuda.syncthreads` or a layout's method, runs as plain Python on Values, and so emits code.
- Constant folding: any other function whose arguments are all constants is simply called.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import CompileAgain, IRBuilder
from gpusim.cuda.compiler.complex_numbers import Complex, to_complex
from gpusim.cuda.compiler.host import is_language_module, on_host
from gpusim.cuda.compiler.iteration import RuntimeRange, unrolled
from gpusim.cuda.compiler.joins import JoinPoint
from gpusim.cuda.compiler.loops import LoopCompiler
from gpusim.cuda.compiler.overloads import Conversion, best_overloads, conversion
from gpusim.cuda.compiler.phi import RESULT, parts_of, raise_if_conflict
from gpusim.cuda.compiler.recursion import call_recursive
from gpusim.cuda.compiler.registry import LIBRARY
from gpusim.cuda.compiler.source import Definition, FunctionSource, look_up, source_of
from gpusim.cuda.compiler.types import FP8, Problem, Type, is_complex, named_type
from gpusim.cuda.compiler.values import Value, convert, describe, is_number, typed_constant
from gpusim.cuda.compiler.whole_arrays import INLINED, apply_to_all
from gpusim.runtime.arrays import DeviceMemory

MAX_INLINE_DEPTH = 24
_HOST_ONLY = (
    *("random.", "numpy.random.", "time.", "_random.", "secrets."),
    *(f"gpusim.cuda.{name}." for name in ("devices", "device_arrays", "jit", "reduction")),
)
"""Modules whose functions are refused. Folding `random.random()` would give every thread the same number."""
_NEVER_FOLDED = (print, breakpoint, range)
"""These use their entry in `LIBRARY` even when their arguments are constants."""


@dataclass(frozen=True, eq=False)
class Closure:
    """A `def` or `lambda` inside a kernel. It is inlined at each call, and sees the variables of `outer`."""

    described_as = "function"

    tree: Definition
    outer: FunctionCompiler
    defaults: tuple[Any, ...]


def is_constant(thing: Any) -> bool:
    """Whether `thing` and all its parts are known at compile time, so that ordinary Python can work on it."""
    if isinstance(thing, Value | KernelArray | RuntimeRange | Closure | DeviceMemory):
        return False
    return all(map(is_constant, parts_of(thing) or ()))


def _module_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    return getattr(thing, "__module__", None) or type(getattr(thing, "__self__", thing)).__module__


def _names_in(code: CodeType) -> Iterator[str]:
    """The global, enclosing and attribute names that a function uses, or a function inside it does."""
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
        if name == "cuda" or is_language_module(_module_of(thing)) or isinstance(thing, DeviceMemory):
            return True
        if isinstance(thing, FunctionType) and thing not in seen and _is_device_code(thing, seen):
            return True
    return False


class FunctionCompiler(LoopCompiler):
    """The whole compiler for one function body: expressions, statements and loops, and here calls.

    There is one instance for the kernel, and a new one for each call that is inlined. They share one builder.
    """

    inlined_functions: tuple[FunctionType | None, ...] = ()
    """The calls that lead here, from the outermost. A closure is None."""

    def visit_Lambda(self, node: Definition) -> Closure:
        if node.args.vararg or node.args.kwarg or node.args.kwonlyargs or node.args.posonlyargs:
            raise Problem("a function inside a kernel takes only plain parameters", "define it outside the kernel")
        return Closure(node, self, tuple(map(self.visit, node.args.defaults)))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.variables[node.name] = self.visit_Lambda(node)

    def visit_Call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        args = tuple(self.items(node.args))
        keywords = {keyword.arg: self.visit(keyword.value) for keyword in node.keywords if keyword.arg}
        if len(keywords) < len(node.keywords):
            raise Problem("kernels have no `**` in calls", "name each argument")
        self.builder.call_node = node
        if implementation := self.builder.dialect.implementation(function):
            return _call_intrinsic(function, implementation, args, keywords)
        return self.call(function, *args, **keywords)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Compile a call of anything, and return its result."""
        if isinstance(function, Closure):
            return self._inline_closure(function, args, keywords)
        type = named_type(function)
        if type and type.name in FP8:
            raise Problem(f"only an array's elements can be {type}", "assign the number to one, which rounds it")
        if type and not type.is_pair and len(args) == 1 and not isinstance(args[0], str):  # such as `np.float32(x)`
            return _cast(args[0], type)
        if not callable(function):
            raise Problem(f"{describe(function)} cannot be called", "index an array with [ ], not ( )")
        undecorated = getattr(function, "py_func", None)  # both gpusim's `jit` and Numba's set this
        if isinstance(undecorated, FunctionType):
            return self._inline_function(undecorated, args, keywords, getattr(function, "declared", []))
        if isinstance(function, FunctionType) and function in INLINED:
            return self._inline_function(function, args, keywords, [])
        module = _module_of(function)
        if f"{module}.".startswith(_HOST_ONLY):
            raise _host_only(function)
        if is_language_module(module) or module.startswith("gpusim.layout"):
            return _call_intrinsic(function, function, args, keywords)
        if isinstance(function, partial):
            return self.call(function.func, *function.args, *args, **function.keywords | keywords)
        return self._call_python(function, args, keywords)

    def _call_python(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Call an undecorated function: fold it if it can run now, and otherwise use `LIBRARY` or inline it."""
        all_constant = is_constant((*args, *keywords.values()))
        if isinstance(function, np.ufunc) and len(args) == function.nin + 1 and isinstance(args[-1], KernelArray):
            return self.call(apply_to_all, function, args[:-1], args[-1])  # the last argument is the ufunc's `out`
        has_implementation = isinstance(function, Hashable) and function in LIBRARY
        if has_implementation and (not all_constant or function in _NEVER_FOLDED):
            implementation = LIBRARY[function]
            if hasattr(implementation, "py_func"):
                return self.call(implementation, *args, **keywords)
            return _call_intrinsic(function, implementation, args, keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *args, **keywords)
        is_users = isinstance(function, FunctionType) and _module_of(function).partition(".")[0] != "numpy"
        if is_users and (not all_constant or _is_device_code(function, set())):
            return self._inline_function(function, args, keywords, [])
        is_named_tuple = hasattr(function, "_fields")  # it only holds its arguments, so they may be Values
        if not all_constant and not is_named_tuple:
            raise _host_only(function)
        if not is_named_tuple:
            args = tuple(complex(x.real, x.imag) if isinstance(x, Complex) else x for x in args)
        result = on_host(function, *args, **keywords)
        # An iterator can be read only once, but a loop's body may be compiled several times.
        return unrolled(result) if isinstance(result, Iterator) else result

    def _inline_function(
        self, function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any], signatures: list[Any]
    ) -> Any:
        """Inline a function. If it declares `signatures`, its arguments and result are cast to one of them."""
        source = source_of(function)
        arguments = _bind_arguments(function, function, args, keywords)
        result_type = None
        if signatures:
            rated = [(each, list(map(self._conversion, arguments.values(), each.args))) for each in signatures]
            signature = (best_overloads(rated) or signatures)[0]
            arguments |= {name: _cast(arguments[name], declared) for name, declared in zip(arguments, signature.args)}
            result_type = signature.return_type
        if function in self.builder.facts.recursive:
            return call_recursive(source, arguments, partial(_compile_recursive, source, result_type))
        # Recursion on constants may end by itself, and is given the chance to. Numba never unrolls it.
        is_too_deep = len(self.inlined_functions) >= MAX_INLINE_DEPTH or self.builder.dialect.is_numba
        if function in self.inlined_functions and is_too_deep and not source.is_library:
            self.builder.facts.recursive.add(function)
            raise CompileAgain
        return _cast(self._inline(source, source.tree, arguments, None), result_type)

    def _conversion(self, value: Any, declared: Any) -> Conversion | None:
        """What it takes to pass `value` for a parameter of a signature."""
        if hasattr(declared, "layout"):
            fits = isinstance(value, KernelArray) and (value.type, value.ndim) == (
                named_type(declared.dtype),
                declared.ndim,
            )
            return Conversion.EXACT if fits else None
        target = named_type(declared)
        if target and isinstance(value, Complex):
            return conversion(value.type, target)
        if target and is_number(value):
            return conversion(Type(self.builder.dialect.type_of(value).name), target)
        return Conversion.EXACT

    def _inline_closure(self, closure: Closure, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        names = [argument.arg for argument in closure.tree.args.args]
        defaults = dict(zip(reversed(names), reversed(closure.defaults)))  # they belong to the last parameters
        arguments = defaults | dict(zip(names, args)) | keywords
        if len(args) > len(names) or set(arguments) != set(names):
            raise Problem(f"this function takes ({', '.join(names)})", "pass one argument for each")
        return self._inline(closure.outer.source, closure.tree, arguments, closure.outer)

    def _inline(
        self, source: FunctionSource, tree: Definition, arguments: dict[str, Any], outer: FunctionCompiler | None
    ) -> Any:
        """Compile a function's body here, with a compiler of its own. Its `return`s meet at a join point."""
        builder = self.builder
        name = getattr(tree, "name", "lambda")
        if len(self.inlined_functions) >= MAX_INLINE_DEPTH and not source.is_library:
            help = "if it is recursive, define it outside the kernel"
            raise Problem(f"calls of `{name}` nest over {MAX_INLINE_DEPTH} deep", help)
        callee = FunctionCompiler(builder, source, caller=builder.place)
        callee.outer = outer
        callee.inlined_functions = (*self.inlined_functions, None if outer else source.function)
        callee.name_prefix = f"{name}."

        saved = builder.inline_path, builder.in_library, builder.call
        builder.inline_path += (builder.call_node, builder.place, tree)
        builder.in_library |= source.is_library
        builder.call = callee.call
        result = callee._compile_inlined(tree, arguments)
        builder.inline_path, builder.in_library, builder.call = saved

        if _is_own_local_array(result, tree):
            help = "let the caller allocate it, and pass it in"
            raise Problem(f"`{name}` returns its local array, which ends with the function", help)
        return raise_if_conflict(result)

    def _compile_inlined(self, tree: Definition, arguments: dict[str, Any]) -> Any:
        """The callee's side of `_inline`. Returns the phi node of all that the function returns."""
        self.return_point = JoinPoint("return")
        self.variables = {name: self.show_in_stepper(name, value, assigned=False) for name, value in arguments.items()}
        if isinstance(tree, ast.Lambda):
            self.return_value(self.visit(tree.body))
        else:
            self.compile_body(tree.body)
            self.return_value(None)
        self.continue_at(self.return_point)
        result = self.variables.get(RESULT)
        self.variables = self.closure_variables or {}
        return result


def _compile_recursive(source: FunctionSource, result_type: Any, builder: IRBuilder, arguments: dict[str, Any]) -> Any:
    """The body of a recursive function, in a builder of its own."""
    compiler = FunctionCompiler(builder, source, caller=None)
    builder.call = compiler.call
    result = compiler._compile_inlined(source.tree, arguments)
    return _cast(raise_if_conflict(result), result_type)


def _cast(value: Any, declared: Any) -> Any:
    """Convert `value`, if `declared` is the type of a number. A constant stays a constant."""
    type = named_type(declared)
    if type is None or type.dtype.names:
        return value
    if is_complex(type):
        return to_complex(value, type)
    if is_number(value) and not isinstance(value, Value):
        return typed_constant(value, type)
    return convert(value, type)


def _host_only(function: Any) -> Problem:
    name = getattr(function, "__name__", describe(function))
    help = "use `cuda.syncthreads()`" if name == "synchronize" else "do it on the host, or write a device function"
    return Problem(f"`{name}` cannot run in a kernel", help)


def _bind_arguments(called: Any, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The value of each parameter of `function`. An error names `called`, which is what the kernel wrote."""
    signature = inspect.signature(function, follow_wrapped=is_language_module(_module_of(function)))
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        name = getattr(called, "__name__", "it")
        help = f"in a kernel, `{name}` takes ({', '.join(signature.parameters)})"
        raise Problem(f"wrong arguments for `{name}`: {error}", help) from None
    bound.apply_defaults()
    return bound.arguments


def _call_intrinsic(called: Any, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    try:
        return on_host(function, *args, **keywords)
    except (TypeError, Problem):
        # If the arguments do not fit the parameters, this raises a better message. Checking first would be slow.
        if not isinstance(function, type):
            _bind_arguments(called, function, args, keywords)
        raise


def _is_own_local_array(result: Any, tree: Definition) -> bool:
    """Whether `result` is a local array that the function `tree` allocated."""
    if not isinstance(result, KernelArray) or result.space != "local":
        return False
    return any(node is result.allocation for node in ast.walk(tree))
