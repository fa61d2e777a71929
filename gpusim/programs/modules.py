"""A program's device code: a module for each source file, with the kernels and variables that it registers."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from gpusim.analysis.occupancy import block_limits
from gpusim.diagnostics import InputError
from gpusim.gpus import KIB, MAX_STATIC_SHARED_BYTES, MAX_THREADS_PER_BLOCK, WARP_SIZE, Gpu
from gpusim.machine import assembler
from gpusim.machine.allocations import Allocation, ArrayView
from gpusim.machine.job import DebugBuild, Job, PtxText
from gpusim.machine.lanes import Geometry
from gpusim.machine.program import Program
from gpusim.machine.register_file import most_threads
from gpusim.programs import names
from gpusim.programs.clusters import ClusterSettings
from gpusim.ptx import ir
from gpusim.ptx.debug_info import DebugNames, DeclaredName
from gpusim.ptx.linker import link_relocatable
from gpusim.ptx.mangling import name_parts
from gpusim.ptx.parser import parse
from gpusim.runtime.debug_build import DebugFile
from gpusim.runtime.device import LoadedKernel

_CARVEOUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)
"""How much of an SM's L1 cache can be made shared memory."""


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
        self._debug_files: dict[str, DebugFile] = {}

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

    def debug_build(self, symbol: str) -> DebugBuild | str:
        """A kernel's debug build, or why there is none."""
        own_file = next((text for text in self.files if f".entry {symbol}(" in text), "")
        if own_file not in self._debug_files:
            own, *others = (partial(names.debug_build_of, text) for text in dict.fromkeys([own_file, *self.files]))
            self._debug_files[own_file] = DebugFile(own, self._parse_debug_build, others)
        return self._debug_files[own_file].kernel(symbol)

    def _parse_debug_build(self, text: str) -> ir.PtxModule:
        module = parse(text, f"program-{_digest(text)[:8]}.ptx", names.program_source)
        names.apply(self.names, module)
        return module

    @cached_property
    def architecture(self) -> int:
        found = re.search(r"\.target\s+sm_(\d+)", self.text)
        return int(found[1]) if found else 0


class ArgumentPlaces(NamedTuple):
    """Where a launch had its arguments in the host's memory."""

    address: int
    pointers: bytes
    """The array of pointers to them."""
    span: range
    places: list[slice]
    """The addresses that take in that array and the values, and where each value is among them."""


@dataclass(eq=False)
class ProgramKernel:
    module: ProgramModule
    symbol: str
    max_dynamic_shared_bytes: int | None = None
    """As set by `cudaFuncSetAttribute`."""
    shared_carveout: int = -1
    clusters: ClusterSettings = field(default_factory=ClusterSettings)
    recent_jobs: dict[Hashable, tuple[Job, list[tuple[Allocation, ArrayView]]]] = field(default_factory=dict)
    """Each with the types that it gives to allocations."""
    allowed: tuple[Hashable, Geometry] = (None, Geometry((1, 1, 1), (1, 1, 1)))
    """What its last launch asked for, which a GPU allows, and the shape that it was given."""
    last_arguments: ArgumentPlaces | None = None

    @property
    def function(self) -> ir.Function:
        if self.symbol not in self.module.parsed.functions:
            raise InputError(f"the program has no device code for `{self.symbol}`; build it again")
        return self.module.parsed.functions[self.symbol]

    @cached_property
    def name(self) -> str:
        if known := self.module.names.kernel(self.symbol):
            return names.with_template_arguments(known.name, self.symbol)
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
    def may_point(self) -> list[bool]:
        """For each parameter, whether it could hold a pointer."""
        return [
            param.nbytes >= 8 if known is None else known.type.is_pointer or bool(known.type.pointer_members)
            for known, param in zip(self.parameters, self.function.params)
        ]

    @cached_property
    def loaded(self) -> LoadedKernel:
        """Raises CompileError for anything in it that is not modelled."""
        debug_build = None if self.is_librarys else partial(self.module.debug_build, self.symbol)
        ptx = PtxText(lambda: self.module.text, debug_build=debug_build)
        return LoadedKernel(self.name, Program(self.module.parsed, self.function.name), ptx)

    def dynamic_shared_limit(self, static_bytes: int) -> int:
        """Over 48 KiB in all, a kernel has to opt in."""
        chosen = self.max_dynamic_shared_bytes
        return MAX_STATIC_SHARED_BYTES - static_bytes if chosen is None else chosen

    def resources(self, gpu: Gpu) -> assembler.Resources:
        own_file = next(text for text in self.module.files if f".entry {self.symbol}(" in text)
        return assembler.resources(own_file, self.symbol, gpu, relocatable=len(self.module.files) > 1)

    def max_threads(self, gpu: Gpu) -> int:
        """Its launch bounds, or else as many as the registers allow."""
        x, y, z = (*self.function.directives.get("maxntid", (MAX_THREADS_PER_BLOCK,)), 1, 1)[:3]
        return min(x * y * z, most_threads(self.resources(gpu).registers), MAX_THREADS_PER_BLOCK)

    def resident_blocks(self, gpu: Gpu, threads: int, dynamic_bytes: int) -> int:
        """How many an SM can hold at once."""
        resources = self.resources(gpu)
        if threads > MAX_THREADS_PER_BLOCK or dynamic_bytes > self.dynamic_shared_limit(resources.shared_bytes):
            return 0
        shared_bytes, carved_out = resources.shared_bytes + dynamic_bytes, None
        if self.shared_carveout >= 0:  # The driver takes the next size up, and always leaves room for one block.
            wanted = max(
                gpu.shared_bytes_per_sm * self.shared_carveout // 100, shared_bytes + gpu.reserved_shared_bytes
            )
            carved_out = min(
                next((size * KIB for size in _CARVEOUTS_KIB if size * KIB >= wanted), wanted), gpu.shared_bytes_per_sm
            )
        warps = -(-threads // WARP_SIZE)
        return min(block_limits(gpu, warps, max(resources.registers, 1), shared_bytes, carved_out).values())


class ProgramSymbol(NamedTuple):
    """A `__device__`, `__constant__` or `__managed__` variable."""

    module: ProgramModule
    symbol: str
    nbytes: int
