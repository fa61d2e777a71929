"""`numba.cuda.jit`: kernels in Numba's dialect, and what scripts ask of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from gpusim.analysis.occupancy import block_limits
from gpusim.analysis.registers import wanted_registers
from gpusim.cuda.compiler.driver import CompiledKernel
from gpusim.cuda.compiler.parameters import ArgumentType, pack_argument
from gpusim.cuda.compiler.types import element_type
from gpusim.cuda.jit import PythonKernel, decorator_for
from gpusim.cuda.numba_dialect.dialect import NUMBA
from gpusim.cuda.signatures import (
    Signature,
    TupleType,
    best_signatures,
    conformed,
    parse_signatures,
    typeof,
    void,
)
from gpusim.diagnostics import ArgumentError, InputError
from gpusim.gpus import MAX_THREADS_PER_BLOCK, WARP_SIZE
from gpusim.machine import assembler
from gpusim.machine.register_file import most_threads, register_cap
from gpusim.runtime import context
from gpusim.runtime.arrays import Named
from gpusim.standins.numba.pointers import CPointer, array_at, unwrapped


@dataclass(frozen=True)
class Overload:
    """A kernel, compiled for one signature."""

    _compiled: CompiledKernel

    @property
    def cooperative(self) -> bool:
        return self._compiled.program.synchronises_grid

    @property
    def regs_per_thread(self) -> int:
        """The assembler's count if it is installed, and otherwise an estimate."""
        program = self._compiled.program
        try:
            return assembler.resources(self._compiled.ptx, program.entry.function.name, context.current_gpu()).registers
        except InputError:
            return min(wanted_registers(program), register_cap(program))

    @property
    def shared_mem_per_block(self) -> int:
        return self._compiled.program.static_shared_bytes

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        gpu, warps = context.current_gpu(), math.ceil(np.prod(blockdim) / WARP_SIZE)
        limits = block_limits(gpu, warps, self.regs_per_thread, self.shared_mem_per_block + dynsmemsize)
        return min(limits.values()) * gpu.sms

    def inspect_asm(self, cc: Any = None) -> str:
        """The PTX that is simulated. It is gpusim's, not Numba's."""
        return self._compiled.ptx


class NumbaKernel(PythonKernel):
    """With signatures it is compiled at the decorator, which freezes its globals and raises its errors."""

    _dialect = NUMBA

    def __init__(self, function: FunctionType, signatures: Sequence[Signature] = (), launch_bounds: Any = None) -> None:
        super().__init__(function, signatures, launch_bounds)
        self.overloads: dict[tuple[Any, ...], Overload] = {}
        for signature in signatures:
            self.compile(signature)

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        return list(self.overloads)

    def specialize(self, *args: Any) -> NumbaKernel:
        """A kernel that is compiled for the types of these arguments, and takes no others."""
        bounds = tuple(bound for (bound,) in self._directives.values())
        return NumbaKernel(self.py_func, [Signature(None, tuple(map(typeof, args)))], bounds or None)

    def compile(self, sig: Any) -> Overload:
        (signature,) = parse_signatures(sig)
        if signature.return_type not in (None, void):
            raise ArgumentError(f"the kernel `{self.name}` must have a void return type; for a helper, use device=True")
        names = list(self._signature.parameters)
        if len(names) != len(signature.args):
            raise ArgumentError(
                f"`{self.name}` has {len(names)} parameters, but its signature has {len(signature.args)}"
            )
        self._pack_as(signature, dict(zip(names, map(_example_of, signature.args))), [])
        return self.overloads[signature.args]

    def _pack(self, given: dict[str, Any], out: list[bytes | Named]) -> dict[str, ArgumentType]:
        given = {name: unwrapped(value) for name, value in given.items()}
        if not self.declared:
            return self._pack_as(Signature(None, tuple(map(typeof, given.values()))), given, out)
        for (name, value), declared in zip(list(given.items()), self.declared[0].args):
            if isinstance(declared, CPointer) and isinstance(value, int):
                given[name] = array_at(value, declared.dtype.dtype)
        best = best_signatures(self.name, self.declared, given)
        if len({signature.args for signature in best}) > 1:
            types, tied = tuple(map(typeof, given.values())), " and ".join(str(each.args) for each in best)
            raise ArgumentError(f"Ambiguous overloading for `{self.name}`: {types} fits {tied}; convert the numbers")
        return self._pack_as(best[0], given, out)

    def _pack_as(
        self, signature: Signature, given: dict[str, Any], out: list[bytes | Named]
    ) -> dict[str, ArgumentType]:
        types = {
            name: pack_argument(name, value, out, any_strides=getattr(declared, "layout", "C") != "C")
            for (name, value), declared in zip(conformed(given, signature).items(), signature.args)
        }
        self.overloads[signature.args] = Overload(self._compiled_for(types))
        return types

    def _of_overloads(self, ask: Any, signature: Any) -> Any:
        """The answer for one signature, or if it was declared with just one; otherwise a dict of the answers."""
        if signature is None and len(self.declared) != 1:
            return {args: ask(overload) for args, overload in self.overloads.items()}
        return ask(self.overloads[parse_signatures(signature or self.declared[0])[0].args])

    def get_regs_per_thread(self, signature: Any = None) -> Any:
        return self._of_overloads(lambda overload: overload.regs_per_thread, signature)

    def get_shared_mem_per_block(self, signature: Any = None) -> Any:
        return self._of_overloads(lambda overload: overload.shared_mem_per_block, signature)

    def get_local_mem_per_thread(self, signature: Any = None) -> Any:
        return self._of_overloads(lambda overload: overload._compiled.program.local_bytes, signature)

    def get_const_mem_size(self, signature: Any = None) -> Any:
        return self._of_overloads(lambda overload: overload._compiled.program.constant_bytes, signature)

    def get_max_threads_per_block(self, signature: Any = None) -> Any:
        (bound,) = self._directives.get("maxntid", (MAX_THREADS_PER_BLOCK,))
        return self._of_overloads(lambda overload: min(most_threads(overload.regs_per_thread), bound), signature)

    def inspect_asm(self, signature: Any = None) -> Any:
        if signature is None:
            return {args: overload.inspect_asm() for args, overload in self.overloads.items()}
        return self._of_overloads(Overload.inspect_asm, signature)


def _example_of(declared: Any) -> Any:
    """An argument of this type."""
    if isinstance(declared, TupleType):
        return tuple(map(_example_of, declared.types))
    if hasattr(declared, "layout"):
        return np.zeros((1,) * declared.ndim, element_type(declared.dtype).dtype)
    return np.zeros(1, element_type(declared).dtype)[0]


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    return decorator_for(NumbaKernel, func_or_sig, device, options)
