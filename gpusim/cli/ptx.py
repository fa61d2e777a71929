from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.cli.output import Json, WhichLaunch, Words
from gpusim.cli.targets import resolve_one
from gpusim.diagnostics import CompileError, InputError
from gpusim.ptx.printer import format_module
from gpusim.runtime.launch import Launch, job_of
from gpusim.runtime.module import PtxKernel


def _kernel_or_launch(words: list[str], number: int, whole_programs: bool = True) -> PtxKernel | Launch:
    target = resolve_one(words, small=True, whole_programs=whole_programs)
    if isinstance(target.file_kernel, PtxKernel):
        return target.file_kernel
    try:
        return target.launch(number)
    except (InputError, CompileError):
        if target.program:  # If it cannot be built, or never gets to the kernel, NVRTC can still compile that alone.
            with suppress(InputError, CompileError):
                return _kernel_or_launch(words, number, whole_programs=False)
        raise


def command(
    words: Words,
    fused: Annotated[
        bool, typer.Option("--fused", help="Show it as it is simulated, after the assembler's fusion.")
    ] = False,
    launch: WhichLaunch = 1,
    as_json: Json = False,
) -> None:
    """Print the PTX that a real GPU would be given."""
    with output.working(as_json=True):  # A script's own output must not get into the PTX.
        chosen = _kernel_or_launch(words, launch)
    if isinstance(chosen, PtxKernel):  # It needs no launch, nor even to be one that is modelled.
        text, program = chosen._ptx.text(), chosen._program if fused else None
    else:
        text, program = chosen.ptx, job_of(chosen).program
    if fused and program:
        functions = {name: f for name, f in program.module.functions.items() if not f.body and not f.is_entry}
        functions |= {name: routine.function for name, routine in program.routines.items()}
        variables = {
            name: v for name, v in program.module.variables.items() if name in program.variables or v.space == "shared"
        }
        text = format_module(replace(program.module, functions=functions, variables=variables), comments=True)
    if as_json:
        output.show_json({"ptx": text})
    else:
        print(text.rstrip("\0\n"))
