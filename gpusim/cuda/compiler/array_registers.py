"""Local arrays that live in registers, one for each element (scalar replacement of aggregates).

An instruction names its registers, so this works only while every index is a compile-time constant. Any other use
raises `address_taken`, and the kernel is compiled again with that array in local memory. A C++ compiler makes the same
choice, which is why a loop over a small array is faster when it is unrolled.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from gpusim.cuda.compiler.builder import CompileAgain, current_builder
from gpusim.cuda.compiler.types import Type
from gpusim.cuda.compiler.values import Value, mark_undefined
from gpusim.ptx.ir import Register


def address_taken(allocation: Hashable) -> CompileAgain:
    """A local array that was given registers turns out to need an address."""
    current_builder().facts.address_taken.add(allocation)
    return CompileAgain()


@dataclass(frozen=True, eq=False)
class ArrayRegisters:
    """The registers of one local array, in row-major order. A `KernelArray` has these in place of a pointer."""

    allocation: Hashable
    """The syntax node of the call that made the array."""
    type: Type
    registers: tuple[Register, ...]

    def holding(self, offset_bytes: int, type: Type) -> list[Value]:
        """The register that holds a `type` at this offset, or the two that do if halves are viewed as a pair."""
        first, misalignment = divmod(offset_bytes, self.type.size)
        end = first + type.size // self.type.size
        is_same_type = self.type in (type, type.half)
        if misalignment or not is_same_type or first < 0 or end > len(self.registers):
            raise address_taken(self.allocation)
        return [Value(register, self.type) for register in self.registers[first:end]]


def allocate_registers(name: str, shape: tuple[int, ...], type: Type) -> ArrayRegisters:
    """A register for each element, marked as undefined until the kernel assigns it."""
    builder = current_builder()
    registers = []
    for index in np.ndindex(shape):
        element = f"{name}[{', '.join(map(str, index))}]"
        register = builder.register(type, "" if builder.in_library else element)
        mark_undefined(register, type, element)
        builder.array_registers.add(register.name)
        registers.append(register)
    return ArrayRegisters(builder.call_node, type, tuple(registers))
