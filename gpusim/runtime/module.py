"""Kernels that come as PTX."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpusim.diagnostics import ArgumentError, Finding, InputError, Label, did_you_mean, plural
from gpusim.machine.job import PtxText
from gpusim.machine.program import Program
from gpusim.machine.tensor_map import MAP_BYTES
from gpusim.numerics.formats import Array, DType
from gpusim.ptx import ir
from gpusim.ptx.types import DTYPES
from gpusim.runtime.arrays import Named, as_array, mapped_tensor, named
from gpusim.runtime.debug_build import DebugFile
from gpusim.runtime.device import DEVICE
from gpusim.runtime.kernel import Kernel, Prepared


class UnknownName(InputError, KeyError):
    __str__ = InputError.__str__


def unknown_name(what: str, name: str, known: list[str]) -> UnknownName:
    listing = f"it has {', '.join(known)}" if known else f"it has no {what}s"
    return UnknownName(
        f"this file has no {what} `{name}`; {listing}" + (f"; {hint}" if (hint := did_you_mean(name, known)) else "")
    )


class Module:
    """A loaded file. `module["name"]` is a kernel, and iterating gives the kernels' names."""

    def __init__(self, parsed: ir.PtxModule, text: str, debug_file: DebugFile | None = None) -> None:
        self._parsed, self._text, self._debug_file = parsed, text, debug_file
        self._kernels: dict[str, Kernel] = {}

    def __iter__(self) -> Iterator[str]:
        return (name for name, function in self._parsed.functions.items() if function.is_entry and function.body)

    def __getitem__(self, name: str) -> Kernel:
        with DEVICE.lock:
            if name not in self._kernels:
                self._kernels[name] = self._find(name)
            return self._kernels[name]

    def _find(self, name: str) -> Kernel:
        names = list(self)
        # PTX from C++ has mangled names, in which the plain one follows its length.
        matches = [name] if name in names else [n for n in names if n.startswith("_Z") and f"{len(name)}{name}" in n]
        if len(matches) != 1:
            raise unknown_name("kernel", name, names)
        debug_build = partial(self._debug_file.kernel, matches[0]) if self._debug_file else None
        return PtxKernel(name, self._parsed, matches[0], PtxText(lambda: self._text, debug_build=debug_build))

    def variable(self, name: str, dtype: DTypeLike | None = None) -> Array:
        """A `__device__` or `__constant__` variable as a flat array. Assign to it, or read what kernels left there."""
        parsed = self._parsed
        known = {
            parsed.source_names[key].name if key in parsed.source_names else key: variable
            for key, variable in parsed.variables.items()
            if variable.space != "shared"
        }
        if (variable := known.get(name)) is None:
            raise unknown_name("variable", name, [key for key in known if not key.startswith(("_Z", "$"))])
        return self._variable_array(variable.name, dtype)

    def _variable_array(self, name: str, dtype: DTypeLike | None) -> Array:
        declared = self._parsed.source_names.get(name, self._parsed.variables[name]).type
        return DEVICE.variable_bytes(self._parsed, name).view(DTYPES[declared] if dtype is None else dtype)


class PtxKernel(Kernel):
    """One entry of a module. It is decoded when it is first launched."""

    def __init__(self, name: str, module: ir.PtxModule, entry: str, ptx: PtxText) -> None:
        self.name, self._module, self._entry, self._ptx = name, module, entry, ptx
        self._decoded: Program | None = None
        self._functions_then = 0

    @property
    def _program(self) -> Program:
        """A function pointer can lead to code that was linked into the module later, so then it is decoded again."""
        program, functions = self._decoded, len(self._module.functions)
        if program is None or (program.calls_through_pointers and functions != self._functions_then):
            program = self._decoded = Program(self._module, self._entry)
            self._functions_then = functions
        return program

    @property
    def _parameter_names(self) -> list[str]:
        function = self._module.functions[self._entry]
        return [function.source_names.get(param.name, param).name for param in function.params]

    @property
    def _array_types(self) -> dict[str, DType | None]:
        """For each parameter, the dtype that an array should have, if that is known."""
        return dict.fromkeys(self._parameter_names)

    def _checked(self, index: int, value: Any) -> Any:
        """PTX knows only each parameter's size; a kernel that knows more checks it here."""
        return value

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        names = self._parameter_names
        if len(args) != len(names):
            raise ArgumentError(
                f"`{self.name}` takes {plural(len(names), 'argument')} ({', '.join(names)}), but got {len(args)}"
            )
        prepared = Prepared(self._program, self._ptx, [])
        for index, (name, param, given) in enumerate(zip(names, self._program.entry.function.params, args)):
            if param.nbytes == MAP_BYTES and (tensor := mapped_tensor(name, given)):
                prepared.arguments.append(tensor)
                continue
            array = as_array(given, name)
            value = self._checked(index, given if array is None else array if array.ndim else array[()])
            if not isinstance(value, np.ndarray):
                prepared.arguments.append(_scalar_bytes(name, param, value))
                continue
            if param.nbytes != 8 or param.type == "f64":
                raise ArgumentError(f"`{name}` is a .{param.type} value, not a pointer; pass a number")
            if value.flags.c_contiguous or value.flags.f_contiguous:
                prepared.arguments.append(named(name, given, value))
                if not value.flags.c_contiguous:
                    prepared.ptx = replace(prepared.ptx, hints=(*prepared.ptx.hints, self._transposed(name)))
                continue
            copy = value.copy()  # A pointer knows no strides.
            copy.flags.writeable = value.flags.writeable
            prepared.copies += [(value, copy)] if value.flags.writeable else []
            prepared.arguments.append(Named(name, copy, temporary="copy of a non-contiguous array"))
        return prepared

    def _transposed(self, name: str) -> Finding:
        start = self._module.functions[self._entry].body[0].place.whole_line
        return Finding(
            "transposed-argument",
            f"`{name}` is transposed (column-major), and the kernel sees its elements in the order of memory",
            (Label(start, "a pointer knows no strides"),),
            help=f"if the kernel expects rows, pass `np.ascontiguousarray({name})`",
            is_hint=True,
        )


def _scalar_bytes(name: str, param: ir.Variable, value: Any) -> bytes:
    size = param.nbytes
    if isinstance(value, np.generic) and value.nbytes == size:
        return value.tobytes()
    if value is None and size == 8:
        return bytes(size)
    if isinstance(value, int | np.integer | np.bool_) and param.type[0] != "f" and not param.shape:
        if not -(2 ** (8 * size - 1)) <= int(value) < 2 ** (8 * size):
            raise ArgumentError(f"`{name}` is {value}, which does not fit its {8 * size} bits")
        return (int(value) % (1 << 8 * size)).to_bytes(size, "little")
    if isinstance(value, int | float) and param.type in ("f32", "f64", "b32", "b64") and not param.shape:
        return np.array(value, f"f{size}").tobytes()
    wanted = f"a NumPy scalar or record of {plural(size, 'byte')}"
    raise ArgumentError(f"`{name}` is .{param.type} and cannot take a {type(value).__name__}; pass {wanted}")
