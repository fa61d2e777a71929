"""From a kernel that Triton has compiled to one that the machine can run, under the user's names and lines."""

from __future__ import annotations

import linecache
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import triton

from gpusim.diagnostics import Finding
from gpusim.machine import assembler
from gpusim.machine.job import PtxText
from gpusim.machine.program import Program
from gpusim.ptx import ir
from gpusim.ptx.parser import parse
from gpusim.runtime.context import current_gpu
from gpusim.runtime.device import LoadedKernel

_TRITON = Path(triton.__file__).parent
_MASK = (
    "give the access a mask, as in `mask=offsets < n`, or `boundary_check` for a block pointer; "
    "if it has one, check its bounds, and the strides that the kernel was given"
)


class Function:
    """What Triton holds in place of the driver's handle. The PTX is decoded only if it is launched."""

    def __init__(self, compiled: Any) -> None:
        self._entry: str = compiled.name
        self.ptx: str = compiled.asm["ptx"]
        self._module: ir.PtxModule | None = None
        self._loaded: LoadedKernel | None = None
        self.registers, self.stack_bytes = _resources_in(compiled.kernel)

    @property
    def parameters(self) -> list[ir.Variable]:
        return self._parsed.functions[self._entry].params

    @property
    def _parsed(self) -> ir.PtxModule:
        self._module = self._module or parse(adapted(self.ptx), f"{self._entry}.ptx", _user_source)
        return self._module

    def loaded(self, parameter_names: list[str]) -> LoadedKernel:
        if self._loaded is None:
            entry = self._parsed.functions[self._entry]
            for parameter, name in zip(entry.params, parameter_names):
                entry.source_names[parameter.name] = ir.SourceName(name, parameter.type)
            program = Program(self._parsed, self._entry)
            if not self.stack_bytes:  # Nothing is spilled, so there is no more to learn from assembling it again.
                assembler.remember(program, current_gpu(), assembler.Resources(self.registers, 0, 0, 0, 0, 0))
            text = PtxText(lambda: self.ptx, reworded=_in_tritons_terms, is_from_tiles=True)
            self._loaded = LoadedKernel(self._entry, program, text)
        return self._loaded


def adapted(ptx: str) -> str:
    """Triton's PTX, with two things rewritten that newer versions of it do."""
    return _with_wide_parameter_addresses(_with_assembly_on_one_line(ptx))


def _with_assembly_on_one_line(ptx: str) -> str:
    """Triton counts the lines of its inline assembly as the user's, so a load would be shown one line too low."""
    inline_assembly = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
    return inline_assembly.sub(lambda found: re.sub(r"\.loc\s.*", "", found[0]), ptx)


def _with_wide_parameter_addresses(ptx: str) -> str:
    """Triton takes a tensor map's address in 32 bits, and then widens it. Here a parameter's address needs 64."""
    held = dict(re.findall(r"mov\.[bu]32\s+(%r\d+), (\w+_param_\d+);", ptx))

    def widened(found: re.Match[str]) -> str:
        return f"mov.b64 {found[1]}, {held[found[2]]};" if found[2] in held else found[0]

    return re.sub(r"cvt\.u64\.u32\s+(%rd\d+), (%r\d+);", widened, ptx)


def _user_source(file: str) -> str | None:
    """Triton itself reads kernels through `linecache`, which also has a notebook's cells."""
    if Path(file).is_relative_to(_TRITON):
        return None
    return "".join(linecache.getlines(file) or linecache.getlines(file.removeprefix("./"))) or None


def _resources_in(cubin: bytes) -> tuple[int, int]:
    """A thread's registers, and the bytes of its stack, where spilled registers go."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kernel.cubin")).write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = (max(map(int, re.findall(rf"\b{name}:(\d+)", report))) for name in ("REG", "STACK"))
    return registers, stack


def _in_tritons_terms(finding: Finding) -> Finding:
    """The finding, with a remedy that a Triton kernel can follow."""
    if finding.kind == "out-of-bounds" and finding.help.startswith("guard the access"):
        return replace(finding, help=_MASK)
    help = re.sub(r" \(`cuda.syncwarp.*?only lanes of one warp share it\)", "", finding.help)
    help = help.replace("`cuda.syncthreads()`", "`tl.debug_barrier()`")
    return replace(finding, help=help.replace("`cuda.threadfence()`", "`tl.debug_barrier()`"))
