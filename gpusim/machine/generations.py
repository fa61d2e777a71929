"""Code that the chosen GPU could not run. The simulator runs it all the same, and reports a hazard."""

import re
from weakref import WeakKeyDictionary

from gpusim.diagnostics import Finding, Label, Place
from gpusim.gpus import GPUS
from gpusim.machine.job import Job
from gpusim.machine.program import Program
from gpusim.ptx.targets import exists_on, is_specific, needs_of, target_name

KIND = "unavailable-instruction"
_MOST_NAMED = 5
_found: WeakKeyDictionary[Program, dict[str, list[Finding]]] = WeakKeyDictionary()


def unavailable_instructions(job: Job) -> list[Finding]:
    """At most one hazard. A driver refuses the whole kernel, so it counts whether or not the instruction is reached."""
    by_gpu = _found.setdefault(job.program, {})
    if job.gpu.name not in by_gpu:
        first_uses: dict[str, Place] = {}
        for name in job.program.routines:
            for instruction in job.program.module.functions[name].body:  # as written, before any fusion
                first_uses.setdefault(instruction.spelling, instruction.place)
        by_gpu[job.gpu.name] = _lacked_by_gpu(job, first_uses) or _lacked_by_target(job, first_uses)
    return by_gpu[job.gpu.name]


def _lacked_by_gpu(job: Job, first_uses: dict[str, Place]) -> list[Finding]:
    gpu = job.gpu
    title = f"the {gpu.title} ({target_name(gpu.capability)})"
    lacked = [spelling for spelling in first_uses if not exists_on(job.ptx.as_given(spelling), gpu.capability)]
    if not lacked:
        if job.ptx.architecture in ("", gpu.architecture) or job.ptx.code_for is None:
            return []
        message = f"`{job.name}` does not compile for {title}, so this is the code for sm_{job.ptx.architecture}"
        label = Label(job.program.entry.ops[0].instruction.place.whole_line)
        return [Finding(KIND, message, (label,), help="check what depends on `__CUDA_ARCH__`, or choose another GPU")]

    first, *others = lacked
    able = [g for g in GPUS.values() if all(exists_on(job.ptx.as_given(s), g.capability) for s in lacked)]
    help = "do without it"
    if able:
        oldest = min(able, key=lambda g: g.capability)
        help += f", or choose a GPU that has it, such as the {oldest.title}: `--gpu {oldest.name}`"
    message = f"{title} has no `{first}`, which needs {needs_of(job.ptx.as_given(first)).target}"
    notes = tuple(f"nor has it `{other}` ({first_uses[other].brief})" for other in others[:_MOST_NAMED])
    return [Finding(KIND, message, (Label(first_uses[first]),), notes, help)]


def _lacked_by_target(job: Job, first_uses: dict[str, Place]) -> list[Finding]:
    """`-arch=sm_90` in place of `sm_90a` is a common slip, which the assembler refuses."""
    for spelling, place in first_uses.items():
        if is_specific(spelling) and re.search(r"^\s*\.target\s+sm_90\b", job.ptx.text(), re.MULTILINE):
            message = f"`{spelling}` needs sm_90a, but this was compiled for sm_90"
            return [Finding(KIND, message, (Label(place),), help="say -gencode arch=compute_90a,code=sm_90a")]
    return []
