"""Arrays inside a kernel: how they are allocated, and how indexing them becomes address arithmetic, `ld` and `st`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpusim.cuda.compiler import structs, whole_arrays
from gpusim.cuda.compiler.array_registers import ArrayRegisters, address_taken, allocate_registers
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.indexing import as_index, resolve_slice, row_major_strides, wrapped_index
from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.compiler.types import BOOL, F32, FP8, S32, S64, U32, Problem, StructType, Type, element_type, promoted
from gpusim.cuda.compiler.values import (
    SpecialRegister,
    Value,
    compute,
    convert,
    copy_to_register,
    guard_of,
    halves,
    move,
    operand,
    pair,
    split,
    type_of,
)
from gpusim.layout.tuples import product
from gpusim.ptx.ir import Address, Group, Operand, Register, SourceName, Subscript, Symbol

GENERIC = ""
"""The state space of a generic pointer, which may point into any memory."""
MAX_REGISTER_ELEMENTS = 512
"""A larger local array is always in memory."""
_MAX_DISPLACEMENT = 2**30
"""A constant offset below this goes into the instruction's address, which has 32 bits for it."""
_VECTOR_BYTES = (2, 4, 8, 16)


@dataclass(frozen=True, eq=False)
class KernelArray:
    """A view of an array, as the compiler knows it. Each extent and stride is a constant or a Value.

    Element (i, j) is at `base + displacement + i * strides[0] + j * strides[1]`. Indexing gives a new view with fewer
    axes: a constant index only adds to `displacement`, and any other emits a `mad` that makes a new `base`. A view with
    no axes left is the address of one element, which `read` and `write` access.
    """

    described_as = "array"

    name: str
    space: str
    """The PTX state space: global, shared, local, const, or `GENERIC`."""
    type: Type
    base: Value | ArrayRegisters
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    """In bytes."""
    displacement: int = 0
    """A constant number of bytes to add to `base`."""
    indexed_axes: tuple[tuple[Any, Any], ...] = ()
    """(index, extent) of the axes already indexed. They are checked when an element is touched."""
    contiguous: bool = True
    aligned: bool = True
    """False for a field of a packed record."""
    allocation: Hashable = None
    """The syntax node of the call that made it, if it is a local array."""

    @property
    def dtype(self) -> Any:
        return self.type if self.type.is_pair else self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return product(self.shape)

    @property
    def itemsize(self) -> int:
        return self.type.size

    @property
    def in_registers(self) -> bool:
        return isinstance(self.base, ArrayRegisters)

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def T(self) -> KernelArray:
        shape, strides = self.shape[::-1], self.strides[::-1]
        return replace(self, name=f"{self.name}.T", shape=shape, strides=strides, contiguous=self.ndim < 2)

    def view(self, dtype: Any) -> KernelArray:
        """The same bytes as another type; the last axis grows or shrinks."""
        type = element_type(dtype)
        if not self.ndim or not isinstance(self.strides[-1], int) or self.strides[-1] != self.itemsize:
            raise Problem(f"`{self.name}` has gaps along its last axis", "pass a contiguous array")
        last = self.shape[-1] * self.itemsize // type.size
        return replace(self, type=type, shape=(*self.shape[:-1], last), strides=(*self.strides[:-1], type.size))

    def reshape(self, *shape: Any) -> KernelArray:
        if shape and isinstance(shape[0], tuple):  # both `reshape(2, 3)` and `reshape((2, 3))` are allowed
            shape = shape[0]
        shape = tuple(map(as_index, shape))
        if not self.contiguous:
            raise Problem(f"`{self.name}` is not contiguous, so it cannot be reshaped", "pass a contiguous array")
        # An extent of -1 stands for whatever the others leave.
        size = self.size
        size_of_others = product(tuple(select(extent == -1, 1, extent) for extent in shape))
        inferred = size // min_or_max("max", size_of_others, 1)
        shape = tuple(select(extent == -1, inferred, extent) for extent in shape)
        current_builder().call(whole_arrays.check, product(shape) == self.size, "a reshaped array keeps its size")
        return replace(self, shape=shape, strides=row_major_strides(shape, self.type))

    def ravel(self) -> KernelArray:
        return self.reshape(-1)

    def __bool__(self) -> bool:
        raise Problem(f"`{self.name}` is an array, which is neither true nor false", "test one of its elements")

    def __getitem__(self, index: Any) -> Any:
        """An element if every axis is given, and otherwise a view."""
        part = self.at(index)
        return part if part.ndim else structs.load_element(part)

    def __setitem__(self, index: Any, value: Any) -> None:
        part = self.at(index)
        if part.ndim:
            current_builder().call(whole_arrays.assign_all, part, value)
        else:
            structs.store_element(part, value)

    def __iter__(self) -> Any:
        if not self.ndim or isinstance(self.shape[0], Value):
            raise Problem(f"the length of `{self.name}` is not known until run time", "loop over it with `for`")
        return (self[index] for index in range(self.shape[0]))

    def at(self, index: Any) -> KernelArray:
        """The view that `self[index]` means. Nothing is read."""
        if isinstance(index, str):
            return structs.field_of(self, index)
        indices = _without_ellipsis(index if isinstance(index, tuple) else (index,), self.ndim)
        if len(indices) > self.ndim:
            message = f"`{self.name}` is {self.ndim}-dimensional, but is indexed on axis {self.ndim}"
            raise Problem(message, "drop the extra index")
        view = self
        sliced_shape, sliced_strides = [], []
        indexed_axes = list(self.indexed_axes)
        for given, extent, stride in zip(indices, self.shape, self.strides):
            if isinstance(given, slice):
                start, length, step = resolve_slice(given, extent)
                sliced_shape.append(length)
                sliced_strides.append(stride * step)
            else:
                start = wrapped_index(as_index(given), extent)
                indexed_axes.append((start, extent))
            view = view.offset_by(start, stride)
        # A slice leaves gaps, unless it is the only one, comes last and has no step.
        has_no_gaps = not sliced_shape or (
            len(sliced_shape) == 1 and isinstance(indices[-1], slice) and indices[-1].step is None
        )
        return replace(
            view,
            shape=(*sliced_shape, *self.shape[len(indices) :]),
            strides=(*sliced_strides, *self.strides[len(indices) :]),
            indexed_axes=tuple(indexed_axes),
            contiguous=self.contiguous and has_no_gaps,
        )

    def offset_by(self, count: Any, stride: Any) -> KernelArray:
        """The same view, starting `count * stride` bytes further on."""
        if isinstance(count, int):
            if count == 0:
                return replace(self)
            if isinstance(stride, int) and abs(count * stride) < _MAX_DISPLACEMENT:
                return replace(self, displacement=self.displacement + count * stride)
        base = self.pointer
        if base.type.size == 4 or type_of(count).size == 8:
            spelling, factor_type = f"mad.lo.{base.type.name}", base.type
        else:  # a 32-bit index into a 64-bit pointer: the product is widened, so it cannot overflow
            spelling, factor_type = "mad.wide.s32", S32
        factors = operand(count, factor_type), operand(stride, factor_type)
        return replace(self, base=compute(spelling, base.type, *factors, base.register))

    @property
    def pointer(self) -> Value:
        """`base` as a pointer. Asking for it forces an array in registers into memory."""
        if isinstance(self.base, ArrayRegisters):
            raise address_taken(self.base.allocation)
        return self.base

    def generic(self) -> KernelArray:
        """The same view, through a generic pointer."""
        if self.space == GENERIC:
            return self
        base = compute(f"cvta.{self.space}.u64", S64, convert(self.pointer, S64).register)
        return replace(self, space=GENERIC, base=base)

    @property
    def address(self) -> Address:
        return Address(self.pointer.register, self.displacement)

    @property
    def subscript(self) -> Subscript | None:
        """The indices and extents that an access carries, so that the simulator can check the bounds of each axis."""
        if not self.indexed_axes:
            return None
        indices, extents = [], []
        for index, extent in self.indexed_axes:
            indices.append(operand(index, promoted(type_of(index))))
            extents.append(operand(extent, promoted(type_of(extent))))
        return Subscript(self.name, tuple(indices), tuple(extents))

    def access_spelling(self, opcode: str, *modifiers: str) -> str:
        """The spelling of an instruction that accesses this array, such as `ld.shared.f32`."""
        if self.space == "const" and opcode != "ld":
            raise Problem(f"`{self.name}` is a constant array", "pass it as an argument, or use `cuda.local.array`")
        return ".".join(filter(None, (opcode, self.space, *modifiers)))

    def _vector_operands(self, count: int) -> tuple[Type, int]:
        """The type and the number of the registers in an access of `count` elements."""
        if self.type.name in FP8:
            raise Problem(f"{self.type} is accessed one element at a time", "index it, or view it as `np.uint8`")
        if isinstance(self.type, StructType):
            raise Problem(f"an element of {self.type} is not one access", "index the array, or one of its fields")
        if count == 1:
            return self.type, 1
        most = 8 if self.type.is_float else 4
        if count * self.itemsize not in _VECTOR_BYTES or count > most:
            help = "a vector has 2 or 4 elements (8 halves), and up to 16 bytes"
            raise Problem(f"{count} x {self.type} is not one access", help)
        if count == 8:  # the longest vector is `.v4`, so eight halves go as four pairs
            return Type(f"{self.type.name}x2"), 4
        return self.type, count

    def read(self, count: int, when: Any = True) -> list[Value]:
        """Load `count` elements from the start of this view, in one access. They are zeros where `when` is false."""
        if self.in_registers:
            return [select(when, self._read_registers(position), 0) for position in range(count)]
        builder = current_builder()
        guard = guard_of(when)
        type, width = self._vector_operands(count)
        loaded_as = U32 if type == BOOL else type
        if guard:  # the lanes that skip the load keep these zeros
            values = [copy_to_register(0, loaded_as) for _ in range(width)]
        else:
            values = [Value(builder.register(loaded_as), loaded_as) for _ in range(width)]
        modifiers, target = _vector_of([value.register for value in values])
        spelling = self.access_spelling("ld", *modifiers, type.stored_as)
        builder.emit(spelling, target, self.address, guard=guard, subscript=self.subscript)
        if width < count:
            values = [half for value in values for half in halves(value)]
        return [convert(value, self.type) for value in values]

    def write(self, values: Sequence[Any], when: Any = True) -> None:
        """Store `values` from the start of this view, in one access. Nothing is stored where `when` is false."""
        if self.in_registers:
            for position, value in enumerate(values):
                self._write_registers(position, value, guard_of(when))
            return
        type, width = self._vector_operands(len(values))
        if width < len(values):
            values = [pair(low, high, type) for low, high in zip(values[::2], values[1::2])]
        if type == BOOL:
            sources = [operand(convert(value, BOOL), U32) for value in values]
        else:
            sources = [operand(value, type) for value in values]
        modifiers, source = _vector_of(sources)
        spelling = self.access_spelling("st", *modifiers, type.stored_as)
        current_builder().emit(spelling, self.address, source, guard=guard_of(when), subscript=self.subscript)

    def _registers_of(self, position: int) -> list[Value]:
        """The one or two registers that hold the element at `position` from the start of this view."""
        assert isinstance(self.base, ArrayRegisters)
        # Only an access to memory has its bounds checked, so an index that may be out of range needs an address.
        are_constants = not any(isinstance(number, Value) for axis in self.indexed_axes for number in axis)
        if not (are_constants and all(0 <= index < extent for index, extent in self.indexed_axes)):
            raise address_taken(self.base.allocation)
        return self.base.holding(self.displacement + position * self.itemsize, self.type)

    def _read_registers(self, position: int) -> Value:
        sources = self._registers_of(position)
        if len(sources) == 2:
            return pair(sources[0], sources[1], self.type)
        return copy_to_register(sources[0], self.type)  # a copy, since the element may be assigned again

    def _write_registers(self, position: int, value: Any, guard: Register | None) -> None:
        targets = self._registers_of(position)
        parts = split(convert(value, self.type), self.type.half) if len(targets) > 1 else [value]
        for target, part in zip(targets, parts):
            move(target.register, part, target.type, guard)

    # The methods that `gpusim.layout.Tensor` needs of its storage. An offset counts elements from the view's start.

    def load_run(self, offset: Any, count: int, when: Any) -> Sequence[Any]:
        return self.offset_by(offset, self.itemsize).read(count, when)

    def store_run(self, offset: Any, values: Sequence[Any], when: Any) -> None:
        self.offset_by(offset, self.itemsize).write(values, when)

    def fragment(self, size: int, dtype: Any) -> KernelArray:
        return local_array((size,), element_type(dtype))

    def recast(self, dtype: Any) -> KernelArray:
        return replace(self, type=element_type(dtype))


def _without_ellipsis(indices: tuple[Any, ...], ndim: int) -> tuple[Any, ...]:
    for position, index in enumerate(indices):
        if index is ...:
            return *indices[:position], *[slice(None)] * (ndim - len(indices) + 1), *indices[position + 1 :]
    return indices


def _vector_of(operands: Sequence[Operand]) -> tuple[list[str], Operand]:
    """The modifiers and the data operand of an `ld` or `st`: `.v2` and `{a, b}` for two, and just `a` for one."""
    if len(operands) == 1:
        return [], operands[0]
    return [f"v{len(operands)}"], Group(tuple(operands))


def declare_array(
    space: str, shape: tuple[int, ...], type: Type, key: Hashable, initialiser: str = "", alignment: int = 1
) -> KernelArray:
    """An array in shared, local or constant memory. Declaring it again under the same key gives the same one."""
    builder = current_builder()
    name = builder.assignment_target or space
    nbytes = math.prod(shape) * type.size
    key = (space, key, shape, type)
    if key not in builder.memo:
        builder.memo[key] = builder.variable(space, _source_name(name, type, shape), nbytes, initialiser, alignment)
    pointer_type = S32 if space == "shared" else S64  # shared memory is small enough for 32-bit addresses
    base = compute(f"mov.u{8 * pointer_type.size}", pointer_type, Symbol(builder.memo[key].name))
    if not nbytes:  # dynamic shared memory, whose size is given at launch
        shape = (SpecialRegister("%dynamic_smem_size").read() // type.size,)
    return KernelArray(name, space, type, base, shape, row_major_strides(shape, type))


def _source_name(name: str, type: Type, shape: tuple[int, ...]) -> SourceName:
    """Findings and the stepper show a complex number as its two parts, and a record as its bytes."""
    if not isinstance(type, StructType) or type.name in FP8:
        return SourceName(name, type.name, shape)
    part = Type("u8") if type.half is type else type.half
    return SourceName(name, part.name, (*shape, type.size // part.size))


def local_array(shape: tuple[int, ...], type: Type) -> KernelArray:
    """A thread's own array. It is in registers, unless it is large or an earlier attempt took its address."""
    builder = current_builder()
    allocation = builder.call_node
    fits_registers = math.prod(shape) <= MAX_REGISTER_ELEMENTS and not isinstance(type, StructType)
    if allocation in builder.facts.address_taken or not fits_registers:
        in_memory = declare_array("local", shape, type, key=(builder.inline_path, allocation))
        return replace(in_memory, allocation=allocation)
    name = builder.assignment_target or "local"
    registers = allocate_registers(name, shape, type)
    return KernelArray(name, "local", type, registers, shape, row_major_strides(shape, type), allocation=allocation)


def null_pointer() -> KernelArray:
    """Stands for None where an array was expected. Touching it faults at run time, as it would in C."""
    return KernelArray("None", "global", F32, copy_to_register(0, S64), (), ())
