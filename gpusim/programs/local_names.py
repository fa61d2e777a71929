"""The names of a kernel's local variables, for the stepper. nvcc's optimised code has none.

The front end for lone kernels can work them out from the source. That takes another compilation, so only `gpusim step`
asks for it. Where it fails, the stepper shows the registers' own names.
"""

from contextlib import suppress
from pathlib import Path

from gpusim.diagnostics import CompileError, InputError
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.cuda_module import CudaKernel, CudaModule
from gpusim.programs.modules import ProgramKernel


def name_locals(kernel: ProgramKernel, sources: list[str], options: Options) -> None:
    """Call this before the kernel is loaded."""
    for source in sources:
        if source.lower().endswith(".cu") and not kernel.is_librarys:
            with suppress(CompileError, InputError):
                twin = CudaModule(Path(source).resolve(), options)[kernel.name]
                if isinstance(twin, CudaKernel):
                    twin._name_registers_of(kernel.function)
                    return
