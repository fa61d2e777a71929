"""Which arrays a kernel could write, judged from its code alone."""

from weakref import WeakKeyDictionary

from gpusim.machine.grid import Run
from gpusim.machine.job import Pointer
from gpusim.machine.memory import Allocation
from gpusim.machine.program import Program
from gpusim.machine.syntax import Kind

_FROM_MEMORY = "*"
"""The origin of a loaded value: it could be any pointer that was ever stored."""
_known: WeakKeyDictionary[Program, set[str]] = WeakKeyDictionary()


def maybe_written(run: Run) -> set[Allocation]:
    """The global allocations that some store might reach."""
    program = run.job.program
    if program not in _known:
        _known[program] = _written_symbols(program)
    names = _known[program]
    arguments = zip(program.entry.function.params, run.job.arguments)
    buffers = {run.buffers[value.buffer] for p, value in arguments if isinstance(value, Pointer) and p.name in names}
    return buffers | {allocation for name, allocation in run.variables.items() if name in names}


def _written_symbols(program: Program) -> set[str]:
    """Follow parameters and variables through the arithmetic, in no particular order, to the addresses of stores."""
    entry = program.entry
    params = {param.name for param in entry.function.params}
    origins = {slot: {symbol.name} for symbol, (slot, _) in entry.symbols.items()}
    written = {_FROM_MEMORY} if len(program.routines) > 1 else set()
    escaped = set(program.variables)
    changed = True
    while changed:
        changed = False
        for op in entry.ops:
            inputs = [origins.get(source.slot, set()) for source in op.sources]
            result: set[str] = set().union(*inputs)
            if "address" in op.roles and op.kind is not Kind.PURE:
                address, *data = inputs
                if op.form.opcode in ("st", "atom", "red") or "store" in op.form:
                    written |= address
                    escaped.update(*data)
                result = {_FROM_MEMORY} | (address & params if op.form.get("SPACE") == "param" else set())
            elif op.form.opcode == "call":
                escaped |= result
            for slot in op.targets:
                if not result <= origins.setdefault(slot, set()):
                    origins[slot] |= result
                    changed = True
    return written | escaped if _FROM_MEMORY in written else written
