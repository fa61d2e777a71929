"""Cooperative launches. Their blocks wait for each other, so all must be resident on the GPU at once."""

from dataclasses import replace

from gpusim.analysis.occupancy import block_limits
from gpusim.diagnostics import Finding, InputError
from gpusim.machine.job import Job
from gpusim.machine.limits import counted_registers
from gpusim.machine.register_file import estimated_registers


def too_many_blocks(name: str, blocks: int, per_sm: int, sms: int) -> tuple[str, str]:
    """The cause of a refusal, and the remedy."""
    return (
        f"a cooperative launch needs all its {blocks:,} blocks resident at once, but only {per_sm * sms:,} of "
        f"`{name}` fit: {per_sm} on each of {sms} SMs",
        "launch at most that many, and let each loop over more data",
    )


def check_resident(job: Job) -> None:
    """Without NVIDIA's assembler, the registers are estimated."""
    geometry, gpu = job.geometry, job.gpu
    if geometry.blocks <= gpu.sms:
        return
    registers = max(counted_registers(job) or estimated_registers(job.program), 1)
    limits = block_limits(gpu, geometry.warps, registers, job.program.static_shared_bytes + job.shared_bytes)
    if geometry.blocks > (per_sm := max(min(limits.values()), 1)) * gpu.sms:
        raise InputError("; ".join(too_many_blocks(job.name, geometry.blocks, per_sm, gpu.sms)))


def explained(job: Job, fault: Finding) -> Finding:
    """Grid-wide sync is library code, and what the machine says of a fault in it does not name it."""
    if not job.program.synchronises_grid:
        return fault
    if not job.is_cooperative and fault.message.endswith("`trap`"):
        note = "a grid's `sync` traps unless the launch is cooperative, and this one is not"
        return replace(fault, notes=(*fault.notes, note), help="launch it with `cudaLaunchCooperativeKernel`")
    if job.is_cooperative and fault.kind == "deadlock":
        note = "a grid's `sync` waits for every block: none may return before it, or call it fewer times"
        return replace(fault, notes=(*fault.notes, note))
    return fault
