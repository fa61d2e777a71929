"""How many blocks fit on an SM, and how much of the GPU a grid fills."""

from dataclasses import dataclass

from gpusim.analysis.registers import wanted_registers
from gpusim.gpus import REGISTERS_PER_SM, SCHEDULERS_PER_SM, WARP_SIZE, Gpu
from gpusim.machine import assembler
from gpusim.machine.job import Job
from gpusim.machine.register_file import most_registers, register_cap

_REGISTER_UNIT = 256


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def block_limits(
    gpu: Gpu, warps: int, registers: int, shared_bytes: int, carved_out: int | None = None
) -> dict[str, int]:
    """The resident blocks that each resource allows, as in CUDA's occupancy calculator.

    `carved_out` is how much shared memory an SM has, if it is not the most that it can have.
    """
    shared_per_sm = gpu.shared_bytes_per_sm if carved_out is None else carved_out
    warp_registers = _round_up(WARP_SIZE * registers, _REGISTER_UNIT)
    return {
        "warp slots": gpu.warps_per_sm // warps,
        "block slots": gpu.blocks_per_sm,
        "registers": SCHEDULERS_PER_SM * (REGISTERS_PER_SM // SCHEDULERS_PER_SM // warp_registers) // warps,
        "shared memory": shared_per_sm // gpu.shared_bytes_taken(shared_bytes),
    }


@dataclass(frozen=True)
class Occupancy:
    gpu: Gpu
    blocks: int
    warps_per_block: int
    registers: int
    blocks_per_sm: int
    limiter: str
    spill_bytes: tuple[int, int] = (0, 0)
    """What each thread's code stores and loads for lack of registers. Those in a loop count once."""
    is_estimate: bool = True
    """Whether registers and spills were estimated from the PTX, since the assembler could not be asked."""
    has_local_memory: bool = True
    """False if the assembler has moved all local arrays into registers."""

    @classmethod
    def of(cls, job: Job) -> "Occupancy":
        program, warps = job.program, job.geometry.warps
        # A debug build's registers say nothing about those of the real one.
        counted = None if program.entry.function.debug else assembler.resources_of(job)
        if counted:
            registers, spills = counted.registers, (counted.spill_store_bytes, counted.spill_load_bytes)
        else:
            wanted, cap = wanted_registers(program), register_cap(program)
            registers, spilled = min(wanted, cap, most_registers(job.geometry.threads)), 4 * max(wanted - cap, 0)
            spills = spilled, spilled
        limits = block_limits(job.gpu, warps, registers, program.static_shared_bytes + job.shared_bytes)
        limiter = min(limits, key=limits.__getitem__)
        resident, has_local = max(limits[limiter], 1), not counted or counted.local_bytes > 0
        return cls(job.gpu, job.geometry.blocks, warps, registers, resident, limiter, spills, not counted, has_local)

    @property
    def fraction(self) -> float:
        """Of an SM's warp slots, given enough blocks."""
        return self.blocks_per_sm * self.warps_per_block / self.gpu.warps_per_sm

    @property
    def waves(self) -> float:
        return self.blocks / (self.blocks_per_sm * self.gpu.sms)

    def resident_blocks(self, sm: int) -> range:
        """In the first wave, with blocks dealt out in turn. A real GPU's order differs, but its counts do not."""
        return range(sm, self.blocks, self.gpu.sms)[: self.blocks_per_sm]

    def schedulers(self, sm: int) -> list[list[tuple[int, int]]]:
        """The (block, warp)s on each of an SM's schedulers."""
        warps = [(block, warp) for block in self.resident_blocks(sm) for warp in range(self.warps_per_block)]
        return [warps[scheduler::SCHEDULERS_PER_SM] for scheduler in range(SCHEDULERS_PER_SM)]
