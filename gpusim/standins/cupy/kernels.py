"""`cupy.RawKernel` and `cupy.RawModule`. NVRTC compiles them, as it does for CuPy."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from gpusim.diagnostics import ArgumentError, InputError, plural
from gpusim.gpus import MAX_STATIC_SHARED_BYTES, MAX_THREADS_PER_BLOCK
from gpusim.machine import assembler
from gpusim.machine.register_file import most_threads
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.cuda_module import CudaKernel, CudaModule
from gpusim.nvrtc.loading import as_file
from gpusim.runtime.context import current_gpu
from gpusim.runtime.device import DEVICE, LoadedKernel
from gpusim.standins.cupy import arguments, devices
from gpusim.standins.cupy.arrays import MemoryPointer, ndarray, refusal

_HEADERS = Path(__file__).with_name("include")
_PASSED_ON = re.compile(r"--?(ftz|prec-div|prec-sqrt)=(true|false)")
_CHANGES_NOTHING = re.compile(
    r"--?(std|arch|gpu-architecture|lineinfo|generate-line-info|O\d|w|disable-warnings|diag-suppress|dc|rdc|restrict"
    r"|default-device|extra-device-vectorization|expt-relaxed-constexpr|extended-lambda|device-int128)\b.*"
)


def _options(words: Sequence[str]) -> Options:
    """gpusim's options for the ones that CuPy would pass to NVRTC."""
    defines, folders, flags, others = [], [], ["--ftz=true"], set()  # CuPy flushes subnormal numbers to zero.
    left = iter(words)
    for word in left:
        if found := re.fullmatch(r"(-D|--define-macro|-I|--include-path)[ =]?(.*)", word, re.DOTALL):
            value = found[2] or next(left, "")
            defines += [value] if found[1] in ("-D", "--define-macro") else []
            folders += [str(Path(value).resolve())] if found[1] in ("-I", "--include-path") else []
        elif (plain := word.lstrip("-")) in ("use_fast_math", "fmad=false", "fmad=true", "G", "device-debug"):
            others.add(plain)
        elif _PASSED_ON.fullmatch(word):
            flags += [] if "ftz" in word else [word]  # CuPy's own `--ftz=true` overrides the user's.
        elif not _CHANGES_NOTHING.fullmatch(word):
            raise InputError(f"gpusim's stand-in for CuPy does not take the compiler's option `{word}`; leave it out")
    switches = "use_fast_math" in others, "fmad=false" not in others, bool(others & {"G", "device-debug"})
    return Options(tuple(defines), (*folders, str(_HEADERS)), *switches, tuple(flags))


@lru_cache(maxsize=64)
def _compiled(code: str, options: Options) -> CudaModule:
    """As in CuPy, kernels with the same code are compiled once, and share their variables."""
    return CudaModule(*as_file(code), options)


class RawModule:
    """It is compiled when it is first needed."""

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool = False,
    ) -> None:
        if code is None or path is not None:
            raise InputError("gpusim's stand-in for `RawModule` takes only `code=`; `gpusim.load` takes a .ptx file")
        if translate_cucomplex:
            raise InputError("gpusim's stand-in for CuPy has no `translate_cucomplex`; use `complex<float>`")
        self.code, self.options, self.backend, self.name_expressions = code, options, backend, name_expressions
        self.enable_cooperative_groups = enable_cooperative_groups

    @cached_property
    def _module(self) -> CudaModule:
        return _compiled(self.code, _options(self.options))

    def compile(self, log_stream: Any = None) -> None:
        self._module  # noqa: B018

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code, name)
        kernel._module = self
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        return ndarray.over(self._module.variable(name)).data

    def _kernel(self, name: str) -> CudaKernel:
        """Compiled for the GPU that is chosen now."""
        kernel = self._module[name]
        if not isinstance(kernel, CudaKernel):
            raise InputError(f'several kernels are called `{name}`; give each its own name, and `extern "C"`')
        if kernel._build.entry(kernel._request) != name and name not in (self.name_expressions or ()):
            raise InputError(
                f"CuPy would not find `{name}`, since C++ mangles its name; "
                'declare it `extern "C"`, or list it in the `name_expressions` of a `RawModule`'
            )
        return self._module._kernel(kernel._request, current_gpu().architecture)


class RawKernel:
    def __init__(self, code: str, name: str, options: Sequence[str] = (), backend: str = "nvrtc", **more: Any) -> None:
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self._module = RawModule(code=code, options=options, backend=backend, **more)
        self._dynamic_shared_limit: int | None = None

    def compile(self, log_stream: Any = None) -> None:
        self._module._kernel(self.name)

    @property
    def shared_size_bytes(self) -> int:
        return self._module._kernel(self.name)._program.static_shared_bytes

    @property
    def num_regs(self) -> int:
        kernel = self._module._kernel(self.name)
        return assembler.resources(kernel._ptx.text(), kernel._build.entry(kernel._request), current_gpu()).registers

    @property
    def max_threads_per_block(self) -> int:
        return min(most_threads(self.num_regs), MAX_THREADS_PER_BLOCK)

    @property
    def attributes(self) -> dict[str, int]:
        names = "max_threads_per_block", "shared_size_bytes", "num_regs", "max_dynamic_shared_size_bytes"
        return {name: getattr(self, name) for name in names}

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        limit = self._dynamic_shared_limit
        return MAX_STATIC_SHARED_BYTES - self.shared_size_bytes if limit is None else limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, nbytes: int) -> None:
        self._dynamic_shared_limit = nbytes

    def __getattr__(self, name: str) -> Any:
        raise refusal(f"cupy.RawKernel.{name}")

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        if not (isinstance(grid, tuple) and isinstance(block, tuple) and isinstance(args, tuple | list)):
            raise TypeError("a raw kernel takes three tuples, as in kernel((blocks,), (threads,), (x, y))")
        if shared_mem > self.max_dynamic_shared_size_bytes:
            raise InputError(
                f"`{self.name}` may have {self.max_dynamic_shared_size_bytes:,} bytes of dynamic shared memory, "
                f"and not {shared_mem:,}; first set its `max_dynamic_shared_size_bytes`"
            )
        with DEVICE.lock:
            kernel = self._module._kernel(self.name)
            parameters, sizes = kernel._parameters, [each.nbytes for each in kernel._program.entry.function.params]
            if len(args) < len(parameters):
                names = ", ".join(parameter.name for parameter in parameters)
                raise ArgumentError(
                    f"`{self.name}` takes {plural(len(sizes), 'argument')} ({names}), but got {len(args)}"
                )
            if len(args) > len(parameters):
                arguments.too_many(self.name, len(parameters), len(args))
            packed = list(map(arguments.packed, parameters, sizes, args))
            loaded, geometry = LoadedKernel(kernel.name, kernel._program, kernel._ptx), kernel[grid, block]._geometry
            job = DEVICE.job(loaded, geometry, int(shared_mem), packed, self._module.enable_cooperative_groups or None)
            DEVICE.launch(job, DEVICE.streams.named(stream or devices.get_current_stream()))
