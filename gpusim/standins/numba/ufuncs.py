"""`numba.jit`, `vectorize` and `guvectorize`. For `target="cuda"` they launch a thread for each element."""

import re
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

import numpy as np

from gpusim import cuda
from gpusim.cuda.compiler.types import named_type
from gpusim.cuda.signatures import parse_signatures
from gpusim.diagnostics import ArgumentError
from gpusim.numerics.formats import Array
from gpusim.standins.numba.kernels import jit


class HostFunction:
    """What `numba.jit` makes: plain Python on the host, and a device function in a kernel."""

    def __init__(self, function: FunctionType, signatures: Any = None) -> None:
        self.py_func = function
        update_wrapper(self, function)
        self.declared = parse_signatures(signatures)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)


def host_jit(first: Any = None, *args: Any, **options: Any) -> Any:
    return HostFunction(first) if isinstance(first, FunctionType) else partial(HostFunction, signatures=first)


@jit
def elementwise(function: Any, inputs: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < len(out):
        out[i] = function(*[values[i] for values in inputs])


@jit
def rowwise(function: Any, arrays: Any) -> None:
    i = cuda.grid(1)
    if i < len(arrays[0]):
        function(*[values[i] for values in arrays])


def _dtype_of(declared: Any) -> Any:
    type = named_type(declared.dtype if hasattr(declared, "layout") else declared)
    return type and type.dtype


def _first_that_fits(name: str, loops: list[list[Any]], args: tuple[Any, ...]) -> list[Any]:
    """The dtypes of the first signature that loses nothing of the arrays.

    One that loses nothing of the scalars either is preferred.
    """
    given = [x if isinstance(x, int | float | complex) else np.asarray(x).dtype for x in args]
    for wanted in (given, [type if np.ndim(x) or cuda.is_cuda_array(x) else False for x, type in zip(args, given)]):
        for loop in loops:
            if all(np.result_type(x, to) == to for x, to in zip(wanted, loop)):
                return loop
    raise ArgumentError(f"no signature of `{name}` takes ({', '.join(map(str, given))})")


def _delivered(result: Array, out: Any, args: tuple[Any, ...]) -> Any:
    """The result stays on the GPU if an argument is there."""
    if out is not None:
        out[...] = result.reshape(out.shape)
        return out
    return cuda.as_cuda_array(result) if any(map(cuda.is_cuda_array, args)) else result[()]


class _Ufunc(HostFunction):
    def __init__(self, signatures: Any, target: str, function: FunctionType) -> None:
        super().__init__(function, signatures)
        self._on_gpu, self._inputs = target == "cuda", function.__code__.co_argcount
        self._loops = [
            [type.dtype for declared in (*signature.args, signature.return_type) if (type := named_type(declared))]
            for signature in self.declared
        ]
        if any(len(loop) != self._inputs + 1 for loop in self._loops) or (self._on_gpu and not self._loops):
            raise ArgumentError('`vectorize` needs signatures of scalars, such as ["float32(float32, float32)"]')

    def __call__(self, *args: Any, out: Any = None, stream: Any = 0) -> Any:
        if len(args) != self._inputs:
            raise ArgumentError(f"`{self.py_func.__name__}` takes {self._inputs} arguments, but got {len(args)}")
        arrays = np.broadcast_arrays(*map(np.asarray, args))
        dtypes = _first_that_fits(self.py_func.__name__, self._loops, args) if self._loops else []
        if self._on_gpu:
            result = np.zeros(arrays[0].shape, dtypes[-1])
            inputs = tuple(array.astype(dtype).ravel() for array, dtype in zip(arrays, dtypes))
            elementwise.forall(result.size)(self.py_func, inputs, result.reshape(-1))
        else:
            result = np.vectorize(self.py_func, dtypes[-1:] or None)(*arrays)
        return _delivered(result, out, args)

    def reduce(self, values: Any, stream: Any = 0) -> Any:
        """Combines the first half with the second, until one element is left. An odd one out is added at the end."""
        values = np.asarray(values)
        if values.ndim != 1 or not values.size:
            raise ArgumentError(f"`reduce` takes a one-dimensional array that is not empty, not shape {values.shape}")
        if len(values) == 1:
            return values[0]
        if len(values) % 2:
            return self(self.reduce(values[:-1]), values[-1])
        return self.reduce(self(*np.split(values, 2)))


def vectorize(first: Any = None, target: str = "cpu", **options: Any) -> Any:
    return _Ufunc(None, target, first) if isinstance(first, FunctionType) else partial(_Ufunc, first, target)


class _GeneralizedUfunc(HostFunction):
    """Its function takes whole rows or matrices. A layout such as "(m,n),(n)->(m)" names their axes, the core axes."""

    def __init__(self, signatures: Any, layout: str, target: str, function: FunctionType) -> None:
        super().__init__(function, signatures)
        self._on_gpu = target == "cuda"
        sides = [[re.findall(r"\w+", axes) for axes in re.findall(r"\((.*?)\)", side)] for side in layout.split("->")]
        count = function.__code__.co_argcount
        if len(sides) != 2 or sum(map(len, sides)) != count or {len(each.args) for each in self.declared} != {count}:
            raise ArgumentError(f"`guvectorize` needs signatures and a layout with all {count} parameters in them")
        self._input_axes, self._output_axes = sides
        if unknown := set().union(*self._output_axes).difference(*self._input_axes):
            raise ArgumentError(f"no input of the layout {layout!r} has the axis `{min(unknown)}`; add one that does")

    def __call__(self, *args: Any, out: Any = None, stream: Any = 0) -> Any:
        inputs, outputs = args[: len(self._input_axes)], args[len(self._input_axes) :]
        outputs = outputs or (() if out is None else tuple(out) if isinstance(out, tuple | list) else (out,))
        if len(inputs) < len(self._input_axes) or len(outputs) not in (0, len(self._output_axes)):
            raise ArgumentError(
                f"`{self.py_func.__name__}` takes {len(self._input_axes)} inputs, then all its outputs or none"
            )
        loops = [list(map(_dtype_of, signature.args)) for signature in self.declared]
        dtypes = _first_that_fits(self.py_func.__name__, loops, inputs)
        arrays = [np.asarray(x).astype(dtype) for x, dtype in zip(inputs, dtypes)]
        outer, extents = self._shapes(arrays)
        cores = [tuple(extents[axis] for axis in axes) for axes in self._input_axes + self._output_axes]
        arrays = [np.broadcast_to(array, outer + core).copy() for array, core in zip(arrays, cores)]
        arrays += [np.zeros(outer + core, dtype) for core, dtype in list(zip(cores, dtypes))[len(inputs) :]]
        for array, given in zip(arrays[len(inputs) :], outputs):
            if given.size != array.size:
                raise ArgumentError(f"an output has shape {given.shape}; give it shape {array.shape}")
            array[...] = np.reshape(np.asarray(given), array.shape)
        self._run(arrays, int(np.prod(outer)), cores, self.declared[loops.index(dtypes)].args)
        targets = outputs or [None] * len(self._output_axes)
        results = tuple(_delivered(array, given, inputs) for array, given in zip(arrays[len(inputs) :], targets))
        return results[0] if len(results) == 1 else results

    def _shapes(self, arrays: list[Array]) -> tuple[tuple[int, ...], dict[str, int]]:
        """The shape that is looped over, and the extent of each core axis."""
        extents: dict[str, int] = {}
        for number, (array, axes) in enumerate(zip(arrays, self._input_axes), 1):
            core = array.shape[array.ndim - len(axes) :]
            if array.ndim < len(axes) or any(extents.setdefault(axis, n) != n for axis, n in zip(axes, core)):
                raise ArgumentError(f"input {number} has shape {array.shape}; make it end in ({', '.join(axes)})")
        outer = [array.shape[: array.ndim - len(axes)] for array, axes in zip(arrays, self._input_axes)]
        return np.broadcast_shapes(*outer), extents

    def _run(self, arrays: list[Array], count: int, cores: list[tuple[int, ...]], declared: tuple[Any, ...]) -> None:
        """A number that is declared as an array, as a result must be, is passed as an array of one element."""
        shapes = [core or ((1,) if hasattr(type, "layout") else ()) for core, type in zip(cores, declared)]
        rows = tuple(array.reshape(count, *shape) for array, shape in zip(arrays, shapes))
        if self._on_gpu:
            rowwise.forall(count)(self.py_func, rows)
        else:
            for items in zip(*rows):
                self.py_func(*items)


def guvectorize(signatures: Any, layout: str = "", target: str = "cpu", **options: Any) -> Any:
    return partial(_GeneralizedUfunc, signatures, layout, target)
