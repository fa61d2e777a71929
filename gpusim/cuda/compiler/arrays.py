"""Arrays inside a kernel: a pointer with a shape and strides, or a handful of registers."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusim.cuda.compiler import whole_arrays
from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.operators import extreme, select
from gpusim.cuda.compiler.types import BOOL, F32, S32, S64, U32, Problem, Type, element_type, promoted
from gpusim.cuda.compiler.values import (
    Special,
    Value,
    compute,
    convert,
    copied,
    describe,
    guard_of,
    halves,
    is_number,
    move,
    operand,
    pair,
    split,
    type_of,
)
from gpusim.layout.tuples import compact_strides, product
from gpusim.ptx.ir import Address, Group, Immediate, Register, SourceName, Subscript, Symbol

MAX_REGISTER_ELEMENTS = 512
_VECTOR_BYTES = (2, 4, 8, 16)


class NeedsMemory(Exception):
    """A local array was taken for registers, but needs an address. The kernel is compiled again."""


@dataclass(frozen=True, eq=False)
class RegisterFile:
    site: Hashable
    type: Type
    registers: tuple[Register, ...]


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    space: str
    """global, shared, local or const; "" for a generic pointer."""
    type: Type
    base: Value | RegisterFile
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    """In bytes."""
    displacement: int = 0
    fixed: tuple[tuple[Any, Any], ...] = ()
    """(index, extent) of the axes already indexed. They are checked when an element is touched."""
    contiguous: bool = True
    origin: Hashable = None
    """The call that made it, if it is a local array."""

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
        return isinstance(self.base, RegisterFile)

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def T(self) -> Array:
        shape, strides = self.shape[::-1], self.strides[::-1]
        return replace(self, name=f"{self.name}.T", shape=shape, strides=strides, contiguous=self.ndim < 2)

    def view(self, dtype: Any) -> Array:
        """The same bytes as another type; the last axis grows or shrinks."""
        type = element_type(dtype)
        if not self.ndim or not isinstance(self.strides[-1], int) or self.strides[-1] != self.itemsize:
            raise Problem(f"`{self.name}` has gaps along its last axis", "pass a contiguous array")
        last = self.shape[-1] * self.itemsize // type.size
        return replace(self, type=type, shape=(*self.shape[:-1], last), strides=(*self.strides[:-1], type.size))

    def reshape(self, *shape: Any) -> Array:
        shape = tuple(map(_index, shape[0] if shape and isinstance(shape[0], tuple) else shape))
        if not self.contiguous:
            raise Problem(f"`{self.name}` is not contiguous, so it cannot be reshaped", "pass a contiguous array")
        rest = self.size // extreme("max", product(tuple(select(extent == -1, 1, extent) for extent in shape)), 1)
        shape = tuple(select(extent == -1, rest, extent) for extent in shape)
        building().call(whole_arrays.check, product(shape) == self.size, "a reshaped array keeps its size")
        return replace(self, shape=shape, strides=row_major_strides(shape, self.type))

    def ravel(self) -> Array:
        return self.reshape(-1)

    def __bool__(self) -> bool:
        raise Problem(f"`{self.name}` is an array, which is neither true nor false", "test one of its elements")

    def __getitem__(self, index: Any) -> Any:
        """An element if every axis is given, and otherwise a view."""
        part = self.at(index)
        return part if part.ndim else part.read(1)[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        part = self.at(index)
        if part.ndim:
            building().call(whole_arrays.assign_all, part, value)
        else:
            part.write([value])

    def __iter__(self) -> Any:
        if not self.ndim or isinstance(self.shape[0], Value):
            raise Problem(f"the length of `{self.name}` is not known until run time", "loop over it with `for`")
        return (self[index] for index in range(self.shape[0]))

    def at(self, index: Any) -> Array:
        """The view that `self[index]` means. Nothing is read."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > self.ndim:
            raise Problem(
                f"`{self.name}` is {self.ndim}-dimensional, but is indexed on axis {self.ndim}", "drop the extra index"
            )
        view, shape, strides, fixed = self, [], [], list(self.fixed)
        for at, extent, stride in zip(indices, self.shape, self.strides):
            if isinstance(at, slice):
                at, length, step = _sliced(at, extent)
                shape.append(length)
                strides.append(stride * step)
            else:
                at = _index(at)
                at = at + extent if isinstance(at, int) and at < 0 else at
                fixed.append((at, extent))
            view = view.moved(at, stride)
        contiguous = self.contiguous and (
            not shape or (isinstance(indices[-1], slice) and len(shape) == 1 and indices[-1].step is None)
        )
        shape, strides = [*shape, *self.shape[len(indices) :]], [*strides, *self.strides[len(indices) :]]
        return replace(view, shape=tuple(shape), strides=tuple(strides), fixed=tuple(fixed), contiguous=contiguous)

    def moved(self, count: Any, stride: Any) -> Array:
        if isinstance(count, int) and (count == 0 or (isinstance(stride, int) and abs(count * stride) < 2**30)):
            return replace(self, displacement=self.displacement + (count and count * stride))
        base = self.pointer
        if base.type.size == 4 or type_of(count).size == 8:
            spelling, factors = f"mad.lo.{base.type.name}", base.type
        else:
            spelling, factors = "mad.wide.s32", S32
        return replace(
            self, base=compute(spelling, base.type, operand(count, factors), operand(stride, factors), base.register)
        )

    @property
    def pointer(self) -> Value:
        if isinstance(self.base, RegisterFile):
            raise NeedsMemory(self.base.site)
        return self.base

    def generic(self) -> Array:
        if not self.space:
            return self
        return replace(self, space="", base=compute(f"cvta.{self.space}.u64", S64, convert(self.pointer, S64).register))

    @property
    def address(self) -> Address:
        return Address(self.pointer.register, self.displacement)

    @property
    def subscript(self) -> Subscript | None:
        if not self.fixed:
            return None
        indices, extents = zip(*([operand(x, promoted(type_of(x))) for x in axis] for axis in self.fixed))
        return Subscript(self.name, indices, extents)

    def access(self, opcode: str, *modifiers: str) -> str:
        if self.space == "const" and opcode != "ld":
            raise Problem(f"`{self.name}` is a constant array", "pass it as an argument, or use `cuda.local.array`")
        return ".".join(filter(None, (opcode, self.space, *modifiers)))

    def _vector(self, count: int) -> tuple[Type, int]:
        """How `count` elements travel: many halves go as pairs."""
        if count == 1:
            return self.type, 1
        if count * self.itemsize not in _VECTOR_BYTES or count > (8 if self.type.is_float else 4):
            raise Problem(
                f"{count} x {self.type} is not one access",
                "a vector has 2 or 4 elements (8 halves), and up to 16 bytes",
            )
        return (Type(f"{self.type.name}x2"), 4) if count == 8 else (self.type, count)

    def read(self, count: int, when: Any = True) -> list[Value]:
        """`count` elements from here on, in one access; zeros where `when` is false."""
        if isinstance(self.base, RegisterFile):
            return [select(when, self._from_registers(n), 0) for n in range(count)]
        builder, guard, (type, words) = building(), guard_of(when), self._vector(count)
        held = U32 if type == BOOL else type
        values = [copied(0, held) if guard else Value(builder.register(held), held) for _ in range(words)]
        target = Group(tuple(value.register for value in values)) if words > 1 else values[0].register
        spelling = self.access("ld", f"v{words}" * (words > 1), type.stored_as)
        builder.emit(spelling, target, self.address, guard=guard, subscript=self.subscript)
        return [convert(part, self.type) for value in values for part in (halves(value) if words < count else [value])]

    def write(self, values: Sequence[Any], when: Any = True) -> None:
        if isinstance(self.base, RegisterFile):
            for n, value in enumerate(values):
                self._to_registers(n, value, guard_of(when))
            return
        type, words = self._vector(len(values))
        if words < len(values):
            values = [pair(low, high, type) for low, high in zip(values[::2], values[1::2])]
        sources = tuple(operand(convert(v, type), U32) if type == BOOL else operand(v, type) for v in values)
        spelling, source = (
            self.access("st", f"v{words}" * (words > 1), type.stored_as),
            Group(sources) if words > 1 else sources[0],
        )
        building().emit(spelling, self.address, source, guard=guard_of(when), subscript=self.subscript)

    def _registers(self, n: int) -> list[Value]:
        """The one or two registers that hold element `n` from here."""
        file = self.base
        assert isinstance(file, RegisterFile)
        first, rest = divmod(self.displacement + n * self.itemsize, file.type.size)
        count = self.itemsize // file.type.size
        inside = all(isinstance(at, int) and 0 <= at < extent for at, extent in self.fixed)
        if (
            rest
            or not inside
            or file.type not in (self.type, self.type.half)
            or not 0 <= first <= len(file.registers) - count
        ):
            raise NeedsMemory(file.site)
        return [Value(register, file.type) for register in file.registers[first : first + count]]

    def _from_registers(self, n: int) -> Value:
        low, *high = self._registers(n)
        return pair(low, high[0], self.type) if high else copied(low, self.type)

    def _to_registers(self, n: int, value: Any, guard: Register | None) -> None:
        targets = self._registers(n)
        parts = split(convert(value, self.type), self.type.half) if len(targets) > 1 else [value]
        for target, part in zip(targets, parts):
            move(target.register, part, target.type, guard)

    # What a CuTe tensor needs of its storage. Offsets count elements from the first.

    def load_run(self, offset: Any, count: int, when: Any) -> Sequence[Any]:
        return self.moved(offset, self.itemsize).read(count, when)

    def store_run(self, offset: Any, values: Sequence[Any], when: Any) -> None:
        self.moved(offset, self.itemsize).write(values, when)

    def fragment(self, size: int, dtype: Any) -> Array:
        return local_array((size,), element_type(dtype))

    def recast(self, dtype: Any) -> Array:
        return replace(self, type=element_type(dtype))


def _index(at: Any) -> Any:
    if not is_number(at) or type_of(at).is_float:
        help = "divide with `//`, not `/`, or use `int(...)`" if is_number(at) else "give an integer for each axis"
        raise Problem(f"an index must be an integer, not {describe(at)}", help)
    return convert(at, promoted(at.type)) if isinstance(at, Value) else int(at)


def _sliced(part: slice, extent: Any) -> tuple[Any, Any, int]:
    """(start, length, step), with the ends wrapped and clamped as in Python."""
    step = 1 if part.step is None else _index(part.step)
    if not isinstance(step, int) or step == 0:
        raise Problem("a slice's step must be a constant, and not zero", "index with `start + i * step` instead")
    lowest, highest = (0, extent) if step > 0 else (-1, extent - 1)

    def end(given: Any, default: Any) -> Any:
        if given is None:
            return default
        at = _index(given)
        return extreme("min", extreme("max", select(at < 0, at + extent, at), lowest), highest)

    start, stop = end(part.start, lowest if step > 0 else highest), end(part.stop, highest if step > 0 else lowest)
    if part.start is None and step == 1:
        return 0, stop, 1
    span = stop - start if step > 0 else start - stop
    return start, extreme("max", (span + (abs(step) - 1)) // abs(step), 0), step


def row_major_strides(shape: tuple[Any, ...], type: Type) -> tuple[Any, ...]:
    return tuple(stride * type.size for stride in compact_strides(shape, row_major=True))


def declared(space: str, shape: tuple[int, ...], type: Type, key: Hashable, initialiser: str = "") -> Array:
    """An array in shared, local or constant memory. Declaring it again under the same key gives the same one."""
    builder = building()
    name, nbytes = builder.assigning or space, math.prod(shape) * type.size
    if (key := (space, key, shape, type)) not in builder.once:
        builder.once[key] = builder.variable(space, SourceName(name, type.name, shape), nbytes, initialiser)
    pointer = S32 if space == "shared" else S64
    base = compute(f"mov.u{8 * pointer.size}", pointer, Symbol(builder.once[key].name))
    extents = shape if nbytes else (Special("%dynamic_smem_size").read() // type.size,)
    return Array(name, space, type, base, extents, row_major_strides(extents, type))


def local_array(shape: tuple[int, ...], type: Type) -> Array:
    """Registers, unless an earlier attempt found that it needs an address."""
    builder = building()
    site, name = (builder.site, builder.node), builder.assigning or "local"
    if builder.node in builder.lessons.in_memory or math.prod(shape) > MAX_REGISTER_ELEMENTS:
        return replace(declared("local", shape, type, site), origin=builder.node)
    registers = []
    for index in np.ndindex(shape):
        element = f"{name}[{', '.join(map(str, index))}]"
        registers.append(builder.register(type, "" if builder.in_library else element))
        undefine(registers[-1], type, element)
    builder.mutable.update(register.name for register in registers)
    file = RegisterFile(builder.node, type, tuple(registers))
    return Array(name, "local", type, file, shape, row_major_strides(shape, type), origin=builder.node)


def null_pointer() -> Array:
    """What None is, where an array was expected: touching it faults, as it would in C."""
    return Array("None", "global", F32, copied(0, S64), (), ())


def undefine(register: Register, type: Type, name: str) -> None:
    """Zero on a GPU; the simulator also remembers that the user never gave it a value."""
    builder = building()
    builder.emit(f"mov.{type.register}", register, Immediate(0), undefined=name)
