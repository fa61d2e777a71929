"""An SM has 65,536 registers, and all of a block's threads must find room in them at once."""

import math

from gpusim.gpus import REGISTERS_PER_SM, SCHEDULERS_PER_SM, WARP_SIZE
from gpusim.machine.program import Program

MAX_REGISTERS = 255
"""For one thread. The assembler spills the rest to local memory."""
_REGISTER_UNIT = 8
_SCHEDULERS_SHARE = REGISTERS_PER_SM // SCHEDULERS_PER_SM // WARP_SIZE
"""Each scheduler has its own part of the register file: this many for each lane, to divide among its warps."""
_ASSEMBLERS_OWN = 16


def most_threads(registers: int) -> int:
    """The largest block whose threads can each have this many registers."""
    given = math.ceil(max(registers, 1) / _REGISTER_UNIT) * _REGISTER_UNIT
    return _SCHEDULERS_SHARE // given * SCHEDULERS_PER_SM * WARP_SIZE


def most_registers(threads: int, blocks: int = 1) -> int:
    """How many each thread can have, if an SM is to hold these blocks."""
    warps_per_scheduler = math.ceil(blocks * math.ceil(threads / WARP_SIZE) / SCHEDULERS_PER_SM)
    return min(_SCHEDULERS_SHARE // max(warps_per_scheduler, 1) // _REGISTER_UNIT * _REGISTER_UNIT, MAX_REGISTERS)


def register_cap(program: Program) -> int:
    """The most that the assembler will use. Launch bounds make it spill until the blocks that they promise fit."""
    directives = program.entry.function.directives
    cap = min((*directives.get("maxnreg", ()), MAX_REGISTERS))
    if block := directives.get("maxntid") or directives.get("reqntid"):
        cap = min(cap, most_registers(math.prod(block), math.prod(directives.get("minnctapersm", ()))))
    return cap


def launch_registers(program: Program) -> int | None:
    """What each thread starts with, in a kernel that uses `setmaxnreg`. Without a stated limit, that is ignored."""
    if not program.entry.function.directives.keys() & {"maxnreg", "maxntid", "reqntid"}:
        return None
    return math.ceil(register_cap(program) / _REGISTER_UNIT) * _REGISTER_UNIT


def estimated_registers(program: Program) -> int:
    """The most that are live at once in the PTX, within the launch bounds."""
    return min(max(routine.peak_registers for routine in program.routines.values()), register_cap(program))


def surely_fits(program: Program, threads: int) -> bool:
    """Whether there is no need to ask the assembler. It loads ahead and unrolls, so allow it twice the estimate."""
    generous = min(2 * estimated_registers(program) + _ASSEMBLERS_OWN, register_cap(program))
    return generous <= most_registers(threads)
