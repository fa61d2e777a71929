"""A program's device code: a module for each source file, with the kernels and variables that it registers."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpusim import cache
from gpusim.diagnostics import InputError
from gpusim.gpus import MAX_STATIC_SHARED_BYTES, MAX_THREADS_PER_BLOCK, REGISTERS_PER_SM, WARP_SIZE, Gpu
from gpusim.machine.job import PtxText
from gpusim.machine.program import Program
from gpusim.programs import names, toolchain
from gpusim.programs.compiler import scratch_folder
from gpusim.ptx import ir
from gpusim.ptx.debug_info import DebugNames, DeclaredName
from gpusim.ptx.linker import link_relocatable
from gpusim.ptx.mangling import name_parts
from gpusim.ptx.parser import parse
from gpusim.runtime.device import LoadedKernel

_REGISTER_UNIT, _WARP_UNIT = 8, 4


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _parse(text: str) -> ir.PtxModule:
    module = parse(text, f"program-{_digest(text)[:8]}.ptx", names.program_source)
    names.apply(names.load([text]), module)
    return module


class ProgramModule:
    """The PTX of one source file, or of all the relocatable ones. It is parsed only when something in it is used."""

    def __init__(self, *files: str) -> None:
        self.files = list(files)

    def add(self, file: str) -> None:
        """Each file is registered as the program starts. A managed variable in an earlier one has had it parsed."""
        self.files.append(file)
        vars(self).pop("names", None)
        if "parsed" in vars(self):
            link_relocatable(self.parsed, _parse(file))

    @property
    def text(self) -> str:
        return "\n".join(self.files)

    @cached_property
    def names(self) -> DebugNames:
        return names.load(self.files)

    @cached_property
    def digest(self) -> str:
        return _digest(self.text)

    @cached_property
    def parsed(self) -> ir.PtxModule:
        module = _parse(self.files[0])
        for file in self.files[1:]:
            link_relocatable(module, _parse(file))
        return module

    @cached_property
    def architecture(self) -> int:
        found = re.search(r"\.target\s+sm_(\d+)", self.text)
        return int(found[1]) if found else 0


class Resources(NamedTuple):
    """What NVIDIA's assembler gives a kernel."""

    registers: int
    shared_bytes: int
    local_bytes: int
    constant_bytes: int


@dataclass(eq=False)
class ProgramKernel:
    module: ProgramModule
    symbol: str
    max_dynamic_shared_bytes: int | None = None
    """As set by `cudaFuncSetAttribute`."""
    shared_carveout: int = -1

    @property
    def function(self) -> ir.Function:
        if self.symbol not in self.module.parsed.functions:
            raise InputError(f"the program has no device code for `{self.symbol}`; build it again")
        return self.module.parsed.functions[self.symbol]

    @cached_property
    def name(self) -> str:
        if known := self.module.names.kernel(self.symbol):
            return known.name
        parts = name_parts(self.symbol) or [self.symbol]
        return f"{parts[0]}::{parts[-1]}" if self.is_librarys else "::".join(parts)

    @cached_property
    def is_librarys(self) -> bool:
        return names.is_librarys(self.symbol)

    @cached_property
    def parameters(self) -> list[DeclaredName | None]:
        known, count = self.module.names.kernel(self.symbol), len(self.function.params)
        return list(known.parameters) if known and len(known.parameters) == count else [None] * count

    @cached_property
    def loaded(self) -> LoadedKernel:
        """Raises CompileError for anything in it that is not modelled."""
        return LoadedKernel(
            self.name, Program(self.module.parsed, self.function.name), PtxText(lambda: self.module.text)
        )

    @property
    def is_loaded(self) -> bool:
        return "loaded" in vars(self)

    def dynamic_shared_limit(self, static_bytes: int) -> int:
        """Over 48 KiB in all, a kernel has to opt in."""
        chosen = self.max_dynamic_shared_bytes
        return MAX_STATIC_SHARED_BYTES - static_bytes if chosen is None else chosen

    def resources(self, gpu: Gpu) -> Resources:
        major, minor = gpu.capability
        key = ["resources", self.module.digest, self.symbol, gpu.capability]
        if (known := cache.read(key)) is None:
            known = self._assemble(f"sm_{major}{minor}")
            cache.write(key, known)
        return Resources(*known)

    def _assemble(self, architecture: str) -> list[int]:
        with scratch_folder() as scratch:
            own_file = next(text for text in self.module.files if f".entry {self.symbol}(" in text)
            (scratch / "module.ptx").write_text(own_file, encoding="utf-8")
            command = [toolchain.tool("ptxas"), "-v", f"-arch={architecture}", "-e", self.symbol]
            command += ["--compile-only"] if len(self.module.files) > 1 else []
            succeeded, log = toolchain.run([*command, str(scratch / "module.ptx"), "-o", str(scratch / "out")], scratch)
        if not succeeded:
            raise InputError(f"NVIDIA's assembler refuses `{self.name}`: {log.strip()}")
        patterns = (r"Used (\d+) registers", r"(\d+) bytes smem", r"(\d+) bytes stack frame", r"(\d+) bytes cmem\[3\]")
        return [int(found[1]) if (found := re.search(pattern, log)) else 0 for pattern in patterns]

    def max_threads(self, gpu: Gpu) -> int:
        """Its launch bounds, or else as many as the registers allow. Those are given out to four warps at a time."""
        registers = -(-max(self.resources(gpu).registers, 1) // _REGISTER_UNIT) * _REGISTER_UNIT
        warps = REGISTERS_PER_SM // (registers * WARP_SIZE) // _WARP_UNIT * _WARP_UNIT
        x, y, z = (*self.function.directives.get("maxntid", (MAX_THREADS_PER_BLOCK,)), 1, 1)[:3]
        return min(x * y * z, warps * WARP_SIZE, MAX_THREADS_PER_BLOCK)


class ProgramSymbol(NamedTuple):
    """A `__device__`, `__constant__` or `__managed__` variable."""

    module: ProgramModule
    symbol: str
    nbytes: int
