"""The instructions that an old GPU lacks."""

from gpusim.diagnostics import CompileError
from gpusim.gpus import Gpu
from gpusim.machine.program import Program

_AMPERE = (8, 0)


def check_instructions(program: Program, gpu: Gpu) -> None:
    """Refuse, by name, an instruction that came after Turing. The later models run whatever is modelled."""
    if gpu.capability >= _AMPERE:
        return
    from gpusim.ptx.targets import needs_of, target_name

    for op in program.ops:
        spelling = op.instruction.spelling
        if needs_of(spelling).capability > gpu.capability:
            raise CompileError.at(
                op.instruction.place,
                f"the {gpu.title} ({target_name(gpu.capability)}) has no `{spelling}`, which came with a later GPU",
                "do without it, or simulate a later GPU, as with `--gpu h100`",
                "unsupported",
            )
