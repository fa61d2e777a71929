"""The table of calls that the shim forwards, and the C++ entry points that are generated from it.

    @call
    def cudaMemGetInfo(program: HostProgram, free: Pointer, total: Pointer) -> None: ...

A function has the C function's name, and annotations from this module that give its C types. It returns the C result,
or None for success; to fail, it raises `CudaError`.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

Pointer: TypeAlias = int
"""Also any handle, such as a stream."""
Size: TypeAlias = int
Int: TypeAlias = int
"""Also any enum."""
Unsigned: TypeAlias = int
Long: TypeAlias = int
Float: TypeAlias = float
Double: TypeAlias = float
Dim3: TypeAlias = tuple[int, int, int]
TwoInts: TypeAlias = tuple[int, int]
ThreeWords: TypeAlias = tuple[int, int, int]
FourWords: TypeAlias = tuple[int, int, int, int]

# For each annotation: its C type, and its format for `struct`, padded to a multiple of 8 bytes.
_C_TYPES = {
    "Pointer": ("void*", "Q"),
    "Size": ("size_t", "Q"),
    "Int": ("int", "i4x"),
    "Unsigned": ("unsigned", "I4x"),
    "Long": ("long long", "q"),
    "Float": ("float", "f4x"),
    "Double": ("double", "d"),
    "Dim3": ("Dim3", "3I4x"),
    "TwoInts": ("TwoInts", "2i"),
    "ThreeWords": ("ThreeWords", "3Q"),
    "FourWords": ("FourWords", "4Q"),
}
_PER_THREAD_SUFFIXES = ("_ptds", "_ptsz")
"""With `--default-stream per-thread`, NVIDIA's headers add one of these to a call's name."""

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class RuntimeCall:
    name: str
    function: Callable[..., int | None]
    needs_context: bool
    """Whether it fails once a kernel has faulted, as everything that uses the GPU does."""

    @cached_property
    def _types(self) -> list[tuple[str, str]]:
        annotations = [type for name, type in self.function.__annotations__.items() if name != "return"]
        return [_C_TYPES[annotation] for annotation in annotations[1:]]

    @cached_property
    def _formats(self) -> list[struct.Struct]:
        return [struct.Struct(f"<{format}") for _, format in self._types]

    def arguments(self, data: bytes) -> list[Any]:
        arguments, offset = [], 0
        for format in self._formats:
            values = format.unpack_from(data, offset)
            arguments.append(values[0] if len(values) == 1 else values)
            offset += format.size
        return arguments

    def entry_points(self) -> str:
        """Every result is an integer or a pointer, and those come back in the same register, so `long` serves all."""
        names = [f"a{index}" for index in range(len(self._types))]
        parameters = ", ".join(f"{type} {name}" for (type, _), name in zip(self._types, names))
        members = " ".join(f"alignas(8) {type} {name};" for (type, _), name in zip(self._types, names))
        suffixes = ("", *_PER_THREAD_SUFFIXES) if "cuda" in self.name else ("",)
        return "".join(
            f'extern "C" long {self.name}{suffix}({parameters}) {{ struct {{ {members} }} all = '
            f'{{{", ".join(names)}}}; return forward("{self.name}", {int(bool(suffix))}, &all, sizeof all); }}\n'
            for suffix in suffixes
        )


CALLS: dict[str, RuntimeCall] = {}


def call(function: _F) -> _F:
    """Its module needs `from __future__ import annotations`, so that the annotations stay names."""
    CALLS[function.__name__] = RuntimeCall(function.__name__, function, needs_context=True)
    return function


def call_without_context(function: _F) -> _F:
    """For a call that still works after a kernel has faulted."""
    CALLS[function.__name__] = RuntimeCall(function.__name__, function, needs_context=False)
    return function


def also_named(*names: str) -> Callable[[_F], _F]:
    """Put this above `@call`."""

    def register(function: _F) -> _F:
        for name in names:
            CALLS[name] = RuntimeCall(name, function, CALLS[function.__name__].needs_context)
        return function

    return register
