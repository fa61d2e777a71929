import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.diagnostics import InputError
from gpusim.gpus import find_gpu


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[--gpu NAME] NVCC'S OPTIONS AND FILES", help="As in: -O2 a.cu b.cu -lcublas -o a"),
    ] = None,
) -> int:
    """Compile and link as nvcc does. The executable runs on the simulator, with every check."""
    from gpusim.cli.programs import ending_tidily
    from gpusim.programs import build_errors, compiler, nvcc_command

    words, gpu = _take_gpu(words or [])
    asked = nvcc_command.parse(words)
    if not asked.inputs and asked.phase != "other":
        raise InputError("name a source file, as in: gpusim nvcc vector_add.cu -o vector_add")
    if asked.output and asked.is_source(asked.output) and asked.phase != "other":
        raise InputError(f"-o {asked.output} would overwrite a source file; give the output another name")
    nvcc_command.check_files(asked)
    with ending_tidily(), compiler.scratch_folder() as scratch:
        tools = compiler.ProgramCompiler(asked, find_gpu(gpu), scratch)
        if asked.phase == "other":
            named = ["-o", asked.output] if asked.output else []
            return subprocess.call(tools.nvcc(*asked.inputs, *asked.dependency_options, *named))
        hints = asked.architecture_hints(tools.gpu)
        try:
            try:
                made = tools.carry_out()
            except compiler.BuildFailed as failure:
                if not (newer := asked.with_newer_standard(failure.log)):
                    raise
                hints.append(nvcc_command.OLD_STANDARD)
                (scratch / "again").mkdir()
                tools = compiler.ProgramCompiler(newer, tools.gpu, scratch / "again")
                made = tools.carry_out()
        except compiler.BuildFailed as failure:
            print(failure.log, end="", file=sys.stderr)
            if failure.finding.help:
                output.show_finding(failure.finding)
            return output.BAD_INPUT
    print(tools.log, end="", file=sys.stderr)
    for hint in (*hints, *build_errors.removed_names(tools.user_files)):
        output.show_finding(hint)
    return subprocess.call([Path(made).absolute(), *asked.run_arguments]) if asked.phase == "run" else 0


def _take_gpu(words: list[str]) -> tuple[list[str], str]:
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--gpu=") else [word])]
    if "--gpu" not in words[:-1]:
        return words, "h100"
    at = words.index("--gpu")
    return words[:at] + words[at + 2 :], words[at + 1]
