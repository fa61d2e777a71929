"""Shared, local and constant arrays; vector accesses; and asynchronous copies."""

from itertools import takewhile
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import KernelArray, declare_array, local_array
from gpusim.cuda.compiler.builder import byte_initialiser, current_builder
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.iteration import unrolled
from gpusim.cuda.compiler.operators import select
from gpusim.cuda.compiler.parameters import capture_array, is_host_array
from gpusim.cuda.compiler.types import S64, U32, Problem, element_type
from gpusim.cuda.compiler.values import Value, constant_integer, convert, describe, is_number, operand, type_of
from gpusim.gpus import MAX_CONSTANT_BYTES
from gpusim.layout.tensor import Tensor
from gpusim.layout.tuples import known_equal
from gpusim.ptx.ir import Immediate


def _shape(shape: Any, help: str) -> tuple[int, ...]:
    extents = shape if isinstance(shape, tuple | list) else (shape,)
    if any(isinstance(extent, Value) for extent in extents):
        raise Problem("this size is known only at launch, but an array's size must be a constant", help)
    numbers = tuple(constant_integer(extent, "an array's size") for extent in extents)
    if numbers != (0,) and min(numbers, default=0) < 1:
        raise Problem(f"an array cannot have shape {numbers}", "give extents of 1 or more")
    return numbers


def _alignment(given: Any, most: int) -> int:
    alignment = 1 if given is None else constant_integer(given, "an alignment")
    if not 0 < alignment <= most or alignment.bit_count() > 1:
        help = f"give a power of two up to {most:,}, or leave it out: every array has 16"
        raise Problem(f"an alignment of {alignment} bytes is not supported", help)
    return alignment


class shared:
    """`cuda.shared`: memory that the threads of a block share."""

    @staticmethod
    def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
        """One array for the whole block. With shape 0, the dynamic shared memory that the launch asks for."""
        alignment = _alignment(alignment, 1024)
        help = "use a global constant; or `cuda.shared.array(0, dtype)`, launched with [grid, block, 0, shared_bytes]"
        # As in C++, every call of a device function gets the same array. But each iteration of an unrolled loop in
        # this function gets its own: those are the integers at the end of the inline path.
        builder = current_builder()
        iterations = tuple(takewhile(lambda step: isinstance(step, int), reversed(builder.inline_path)))
        return declare_array(
            "shared", _shape(shape, help), element_type(dtype), key=(builder.call_node, iterations), alignment=alignment
        )


class local:
    """`cuda.local`: memory that is private to a thread."""

    @staticmethod
    def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
        """One array for each thread: registers if every index is a constant, and otherwise local memory."""
        _alignment(alignment, 16)
        extents = _shape(shape, "use a global constant that is large enough")
        if 0 in extents:
            raise Problem("a local array cannot be empty", "give extents of 1 or more")
        return local_array(extents, element_type(dtype))


class const:
    """`cuda.const`: memory that kernels only read."""

    @staticmethod
    def array_like(ary: Any) -> Any:
        """A copy of a host array in constant memory, made when the kernel is compiled."""
        if not isinstance(ary, np.ndarray) or not 0 < ary.nbytes <= MAX_CONSTANT_BYTES:
            raise Problem(
                "constant memory takes a global NumPy array of up to 64 KiB", "pass anything else as an argument"
            )
        contents = byte_initialiser(ary.tobytes())
        return declare_array("const", ary.shape, element_type(ary.dtype), key=contents, initialiser=contents)


def element_at(array: Any, index: Any) -> KernelArray:
    """The address of one element of an array or a tensor, as a view with no axes."""
    if isinstance(array, Tensor) and isinstance(array.data, KernelArray):
        return array.data.offset_by(array._place(on_host(array.layout, index)), array.data.itemsize)
    array = capture_array("a captured array", array) if is_host_array(array) else array
    if not isinstance(array, KernelArray):
        raise Problem(f"expected an array and an index, not {describe(array)}", "write `(a, i)`, not `a[i]`")
    if current_builder().dialect.is_numba:  # Its atomics, unlike its subscripts, convert a float to an index.
        indices = index if isinstance(index, tuple) else (index,)
        index = tuple(convert(x, S64) if is_number(x) and type_of(x).is_float else x for x in indices)
    part = array.at(index)
    if part.ndim:
        raise Problem(f"`{array.name}` is {array.ndim}-dimensional", "give one integer for each axis, in a tuple")
    return part


def _vector_at(array: Any, index: Any) -> KernelArray:
    """Like `element_at`, for an access that also covers the elements after it."""
    part = element_at(array, index)
    if isinstance(array, KernelArray) and array.ndim and not known_equal(array.strides[-1], array.itemsize):
        raise Problem(f"the elements of `{array.name}` are not next to each other", "pass a contiguous array")
    return part


def vector_load(array: Any, index: Any, count: int) -> Any:
    """A tuple of `count` neighbours from `array[index]` on, in one aligned load of up to 16 bytes."""
    return tuple(_vector_at(array, index).read(constant_integer(count, "`count`")))


def vector_store(array: Any, index: Any, values: Any) -> None:
    """The opposite of `vector_load`."""
    _vector_at(array, index).write(unrolled(values))


def cp_async(target: Any, target_index: Any, source: Any, source_index: Any, count: int, when: Any = True) -> None:
    """Start to copy `count` elements (4, 8 or 16 bytes) from global to shared memory; zeros if `when` is false."""
    to, origin = _vector_at(target, target_index), _vector_at(source, source_index)
    nbytes = constant_integer(count, "`count`") * to.itemsize
    if (to.space, origin.space) != ("shared", "global") or to.type != origin.type or nbytes not in (4, 8, 16):
        raise Problem("`cp_async` copies 4, 8 or 16 bytes, from global to shared memory", "use arrays of one dtype")
    # An optional last operand says how many bytes to read. The rest of the target is filled with zeros.
    bytes_to_read = [] if when is True else [operand(select(when, nbytes, 0), U32)]
    caching = "cg" if nbytes == 16 else "ca"  # `.cg` bypasses L1, but exists only for 16 bytes
    spelling = f"cp.async.{caching}.shared.global"
    current_builder().emit(spelling, to.address, origin.address, Immediate(nbytes), *bytes_to_read)


def cp_async_commit() -> None:
    """Close the group of copies that this thread has started since the last call."""
    current_builder().emit("cp.async.commit_group")


def cp_async_wait(pending: int = 0) -> None:
    """Wait until at most `pending` of this thread's groups are still in flight."""
    current_builder().emit("cp.async.wait_group", Immediate(max(constant_integer(pending, "`pending`"), 0)))
