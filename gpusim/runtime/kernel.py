"""`kernel[grid, block](...)`: the same for Python, C++ and PTX kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from gpusim.diagnostics import ArgumentError, InputError
from gpusim.gpus import GPUS
from gpusim.machine.job import Job, check_limits
from gpusim.machine.lanes import Dim3, Geometry
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.arrays import Named, copy_bits, place
from gpusim.runtime.launch import Launch, execute

breakpoint_handlers: list[Callable[[Launch], None]] = []
"""Called before a launch whose kernel holds a breakpoint. The stepper, which is a layer above, hooks in here."""


@dataclass
class Prepared:
    """A kernel, made ready for particular arguments."""

    program: Program
    ptx: Callable[[], str]
    arguments: list[bytes | Named]
    """One for each PTX parameter."""
    variables: dict[str, Array] = field(default_factory=dict)
    """The bytes of module variables, which last from launch to launch."""
    copies: list[tuple[Array, Array]] = field(default_factory=list)
    """(caller's array, the contiguous copy that is passed in its place)"""


class Kernel:
    """Launch it as `kernel[grid, block](*args)`, or `kernel[grid, block, stream, shared_bytes](*args)`."""

    name: str

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        raise NotImplementedError

    def __getitem__(self, configuration: Any) -> Configured:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise InputError(f"launch it as {self.name}[grid, block](...) or [grid, block, stream, shared_bytes](...)")
        grid, block, _, shared_bytes = (*configuration, 0, 0)[:4]
        geometry = Geometry(_dimensions("grid", grid), _dimensions("block", block))
        return Configured(self, geometry, _whole("shared_bytes", shared_bytes))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(f"a kernel needs a launch shape: call it as {self.name}[grid, block](...)")

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"


def _whole(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(
            f"{what} takes whole numbers, not {value!r}; to round up, use (n + size - 1) // size"
        ) from None


def _dimensions(what: str, value: Any) -> Dim3:
    extents = [_whole(what, extent) for extent in (value if isinstance(value, tuple | list) else [value])]
    if not 1 <= len(extents) <= 3:
        raise InputError(f"a {what} has 1 to 3 dimensions, not {len(extents)}")
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


@dataclass(frozen=True)
class Configured:
    """A kernel with its launch shape."""

    _kernel: Kernel
    _geometry: Geometry
    _shared_bytes: int

    def bind(self, *args: Any) -> Launch:
        """The launch as a value, without running it."""
        return _detached(self._launch(self._kernel._prepare(args)))

    def __call__(self, *args: Any, **keywords: Any) -> None:
        """Run the kernel. Array arguments change in place, unless it faults."""
        if keywords:
            raise ArgumentError(f"a kernel takes its arguments by position, not by name (`{next(iter(keywords))}=`)")
        prepared = self._kernel._prepare(args)
        launch = self._launch(prepared)
        # Whoever is collecting launches, such as `gpusim check`, is not to be interrupted by a breakpoint.
        listeners = context.current().listeners or (breakpoint_handlers if prepared.program.has_breakpoint else ())
        if listeners:
            launch = _detached(launch)
            for listener in listeners:
                listener(launch)

        job = launch._job
        outcome = execute(job)
        arrays = [argument.array for argument in prepared.arguments if isinstance(argument, Named)]
        for array, (pointer, view) in zip(arrays, launch._places):
            if (data := outcome.buffers[pointer.buffer]) is not job.buffers[
                pointer.buffer
            ].data and array.flags.writeable:
                copy_bits(array, view.of(data))
        for original, copy in prepared.copies:
            copy_bits(original, copy)
        for name, data in outcome.variables.items():
            prepared.variables.setdefault(name, data)[:] = data

    def _launch(self, prepared: Prepared) -> Launch:
        buffers, places = place([argument for argument in prepared.arguments if isinstance(argument, Named)])
        pointers = (pointer for pointer, _ in places)
        arguments = tuple(next(pointers) if isinstance(value, Named) else value for value in prepared.arguments)
        gpu, program = context.current().gpu or GPUS["h100"], prepared.program
        variables = {name: data for name, data in prepared.variables.items() if name in program.variables}
        job = Job(program, self._geometry, self._shared_bytes, arguments, tuple(buffers), gpu, variables)
        check_limits(job)
        return Launch(self._kernel.name, job, places, prepared.ptx)


def _detached(launch: Launch) -> Launch:
    job = launch._bound
    buffers = tuple(replace(buffer, data=buffer.data.copy()) for buffer in job.buffers)
    variables = {name: data.copy() for name, data in job.variables.items()}
    return Launch(launch.name, replace(job, buffers=buffers, variables=variables), launch._places, launch._ptx)
