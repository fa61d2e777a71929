"""A kernel that is ready to run: it and all that it reaches, fused and decoded."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from gpusim.diagnostics import CompileError, InputError, Place
from gpusim.machine.decode import Decoder, Op
from gpusim.machine.instructions import SYSTEM_CALLS
from gpusim.machine.memory import FAR_SHIFT, FIRST_VARIABLE, NEAR_SHIFT, RESERVED_SHARED, ArrayView
from gpusim.machine.polling import is_poll, polling_loops
from gpusim.machine.special import UNPREDICTABLE, is_special
from gpusim.machine.syntax import Kind
from gpusim.numerics.formats import DType
from gpusim.ptx.flow import Flow, branch_targets
from gpusim.ptx.fusion import fuse
from gpusim.ptx.initialisers import symbols_in
from gpusim.ptx.ir import Function, Module, SourceName, Variable
from gpusim.ptx.types import DTYPES, size_of

MAX_SHARED_ARRAYS = 512
MAX_VARIABLE_BYTES = 2**32


def _bit_numbers(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def address_of(module: Module, name: str) -> int:
    """Of a variable or a function. It is the same in every launch. Raises ValueError for an unknown name."""
    return (FIRST_VARIABLE + [*module.variables, *module.functions].index(name)) << FAR_SHIFT


class Routine:
    """One decoded function. A register's slot is also its bit in `live`."""

    def __init__(self, function: Function) -> None:
        self.function = function = fuse(function)
        decoder = Decoder(function)
        self.ops = [decoder.decode(index, instruction) for index, instruction in enumerate(function.body)]
        self.initial, self.symbols, self.slots = decoder.initial, decoder.symbols, decoder.slots
        flow = Flow(function)
        self.live = [*flow.live, 0]
        self.targets = {op.index: branch_targets(function, op.instruction) for op in self.ops}
        self.variables = {v.name: v for v in (*function.params, *function.returns, *function.variables.values())}

        # The scheduler decides again after each run: at block boundaries, and wherever lanes may have to wait.
        self.runs: dict[int, list[Op]] = {}
        for start, block in flow.blocks.items():
            run = self.runs[start] = []
            for op in self.ops[block.start : block.stop]:
                if run and (op.kind is Kind.COLLECTIVE or run[-1].kind in (Kind.COLLECTIVE, Kind.CONTROL)):
                    run = self.runs[op.index] = []
                run.append(op)
                touched = self.live[op.index] | flow.mask(op.instruction.writes)
                op.dead = list(_bit_numbers(touched & ~flow.live_after(op.index)))
        self.polls: dict[int, list[int]] = {}

    @cached_property
    def unset(self) -> dict[int, tuple[str, Place]]:
        """Registers that some path reads before writing, as a compiler leaves `float sum;`: the name and first use."""
        found = {}
        for name, slot in self.slots.items():
            if self.live[0] >> slot & 1 and name not in self.variables:
                first = next(op.instruction for op in self.ops if name in op.instruction.reads)
                known = self.function.source_names.get(name)
                found[slot] = known.name if known else name, first.place
        return found

    @cached_property
    def peak_registers(self) -> int:
        """The most 32-bit registers that are ever live at once."""
        types = list(self.function.registers.values())
        words, doubles = (sum(1 << i for i, t in enumerate(types) if size_of(t) >= size) for size in (2, 8))
        return max((live & words).bit_count() + (live & doubles).bit_count() for live in self.live)


class Program:
    """Raises CompileError, by name and line, for anything that is not modelled."""

    def __init__(self, module: Module, entry: str) -> None:
        self.module = module
        self.routines: dict[str, Routine] = {}
        self.variables: dict[str, Variable] = {}
        """The global and constant variables that the kernel uses."""
        self.shared: dict[tuple[str, str], Variable] = {}
        """By (function, name); the function is "" at module level."""
        self._pending = [(entry, module.functions[entry].place)]
        while self._pending:
            self._reach(*self._pending.pop())
        self.entry = self.routines[entry]
        self.functions_at = {
            self.address_of(name): name for name in (*self.routines, *SYSTEM_CALLS) if name in module.functions
        }
        if len(self.shared) > MAX_SHARED_ARRAYS:
            raise InputError(f"a kernel may have at most {MAX_SHARED_ARRAYS} shared arrays; merge some")
        callees_poll = any(is_poll(op) for r in self.routines.values() if r is not self.entry for op in r.ops)
        for routine in self.routines.values():
            routine.polls = polling_loops(routine.ops, routine.targets, routine.live, callees_poll)
        self.polls = any(routine.polls for routine in self.routines.values())
        self.has_breakpoint = any(op.form.opcode == "brkpt" for op in self.ops)

    def _reach(self, name: str, place: Place) -> None:
        module = self.module
        if name in self.routines or name in self.variables or is_special(name):
            return
        if name.startswith(RESERVED_SHARED):  # scratch space that cooperative groups uses
            self.shared["", name] = Variable(name, "shared", "b8", (1024,), place)
        elif variable := module.variables.get(name):
            self._reach_variable(variable, place)
        elif (function := module.functions.get(name)) and function.body:
            routine = self.routines[name] = Routine(function)
            for symbol, (_, instruction) in routine.symbols.items():
                if (own := routine.variables.get(symbol.name)) is None:
                    self._pending.append((symbol.name, instruction.place))
                elif own.space == "shared":
                    self.shared[name, own.name] = own
        elif name not in SYSTEM_CALLS or not function:
            raise _unknown(name, place, declared=function is not None)

    def _reach_variable(self, variable: Variable, place: Place) -> None:
        if variable.space == "shared":
            self.shared["", variable.name] = variable
        elif variable.extern:
            raise _unknown(variable.name, place, declared=True)
        elif variable.nbytes > MAX_VARIABLE_BYTES:
            raise CompileError.at(place, f"`{variable.name}` is over 4 GiB", "pass it as an argument", "unsupported")
        else:
            self.variables[variable.name] = variable
            self._pending += [(name, place) for name in symbols_in(variable)]

    def address_of(self, name: str) -> int:
        return address_of(self.module, name)

    @cached_property
    def shared_addresses(self) -> dict[tuple[str, str], int]:
        """All `extern` arrays are the one dynamic allocation."""
        return {key: (1 if v.extern else n) << NEAR_SHIFT for n, (key, v) in enumerate(self.shared.items(), 2)}

    @cached_property
    def _source_names(self) -> dict[str, SourceName]:
        tables = [*(routine.function.source_names for routine in self.routines.values()), self.module.source_names]
        return {key: name for table in tables for key, name in table.items()}

    def view_of(self, variable: Variable, nbytes: int) -> ArrayView:
        """A variable as the user declared it, where that is known."""
        known = self._source_names.get(variable.name) or SourceName(variable.name, variable.type, variable.shape)
        dtype: DType = DTYPES.get(known.type, DTYPES["b8"])
        shape = (nbytes // dtype.itemsize,) if 0 in known.shape else known.shape
        return ArrayView(known.name, dtype, shape)

    @cached_property
    def static_shared_bytes(self) -> int:
        total = 0
        for variable in self.shared.values():
            if not variable.extern and not variable.name.startswith(RESERVED_SHARED):
                total += -total % variable.alignment + variable.nbytes
        return total

    @cached_property
    def local_bytes(self) -> int:
        variables = [v for routine in self.routines.values() for v in routine.function.variables.values()]
        return sum(variable.nbytes for variable in variables if variable.space != "shared")

    @cached_property
    def constant_bytes(self) -> int:
        return sum(variable.nbytes for variable in self.variables.values() if variable.space == "const")

    @property
    def ops(self) -> Iterator[Op]:
        return (op for routine in self.routines.values() for op in routine.ops)

    def caveats(self, gpu: str) -> list[str]:
        """Why a real GPU's bits might differ from this kernel's simulated ones."""
        found: dict[str, Place] = {}
        for op in self.ops:
            form, names = op.form, [getattr(operand, "name", "") for operand in op.instruction.operands]
            if form.opcode in ("atom", "red") and form["OP"] == "add" and "f" in form["T"]:
                found.setdefault("floating-point atomics are order-dependent", op.instruction.place)
            elif form.opcode == "atom" and op.targets[0] not in op.dead:
                found.setdefault("the value that an atomic returns is order-dependent", op.instruction.place)
            elif gpu != "h100" and ("approx" in form or "full" in form):
                found.setdefault(
                    "approximate functions give an H100's bits, the only ones measured", op.instruction.place
                )
            elif gpu == "rtx5080" and form.opcode in ("mma", "wmma"):
                found.setdefault("this GPU's tensor-core rule was read, not measured", op.instruction.place)
            for name in set(names).intersection(UNPREDICTABLE):
                found.setdefault(f"{name} depends on timing, which is not modelled", op.instruction.place)
        return [f"{text} ({place.brief})" for text, place in found.items()]


def _unknown(name: str, place: Place, declared: bool) -> CompileError:
    if name.startswith("%envreg"):
        return CompileError.at(place, "grid-wide sync is not modelled", "split the kernel in two there", "unsupported")
    if name in ("malloc", "free"):
        return CompileError.at(place, f"`{name}` in a kernel is not modelled", "pass a scratch array", "unsupported")
    if declared:
        return CompileError.at(place, f"`{name}` is declared but not defined", "define it in this file", "unsupported")
    message = f"`{name}` is not a declared register or variable, nor a special register that is modelled"
    return CompileError.at(place, message, "declare it, or check its spelling", "syntax")
