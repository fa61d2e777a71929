"""A kernel that is ready to run: it and all that it reaches, fused and decoded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from gpusim.diagnostics import CompileError, InputError, Place
from gpusim.machine.address_map import SCRATCH_SHIFT, SHARED_START, function_address
from gpusim.machine.allocations import WIDEST_ACCESS, ArrayView
from gpusim.machine.cooperative import WORKSPACE_REGISTERS
from gpusim.machine.decode import Decoder, Op
from gpusim.machine.device_runtime import PREFIX
from gpusim.machine.instruction_set import effects_of, registers_read
from gpusim.machine.memory import RESERVED_SHARED
from gpusim.machine.polling import clocks_for_backing_off, polling_loops
from gpusim.machine.special import UNPREDICTABLE, is_special
from gpusim.machine.system_calls import SYSTEM_CALLS
from gpusim.numerics.formats import DType
from gpusim.ptx.effects import Control, Operation, Proxy
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.fusion import fuse
from gpusim.ptx.initialisers import symbols_in
from gpusim.ptx.ir import Function, PtxModule, SourceName, Symbol, Variable, leaves
from gpusim.ptx.linker import address_taken
from gpusim.ptx.types import DTYPES, size_of

MAX_SHARED_ARRAYS = 512
MAX_VARIABLE_BYTES = 2**32
_DYNAMIC_ALIGNMENT = 16


def _bit_numbers(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def variable_view(variable: Variable, known: SourceName | None, nbytes: int) -> ArrayView:
    """A variable as the user declared it, where that is known, and otherwise as the PTX does."""
    known = known or SourceName(variable.name, variable.type, variable.shape)
    dtype: DType = DTYPES.get(known.type, DTYPES["b8"])
    return ArrayView(known.name, dtype, (nbytes // dtype.itemsize,) if 0 in known.shape else known.shape)


class Routine:
    """One function, fused and decoded. A register's slot is also its bit in `live`."""

    def __init__(self, function: Function) -> None:
        self.function = function = fuse(function, effects_of)
        decoder = Decoder(function)
        self.ops = [decoder.decode(index, instruction) for index, instruction in enumerate(function.body)]
        self.initial, self.symbols, self.slots = decoder.initial, decoder.symbols, decoder.slots
        self.variables = {v.name: v for v in (*function.params, *function.returns, *function.variables.values())}

        flow = FlowGraph(function, effects_of)
        self.live = [*flow.live, 0]
        for op in self.ops:
            op.branch_targets = flow.targets[op.index]
            touched = self.live[op.index] | flow.mask(flow.writes[op.index])
            op.dead = list(_bit_numbers(touched & ~flow.live_after(op.index)))

        self.stretches: dict[int, list[Op]] = {}
        """What the scheduler runs in one go, by its first index: a basic block, cut wherever lanes may wait."""
        for start, block in flow.blocks.items():
            stretch = self.stretches[start] = []
            for op in self.ops[block.start : block.stop]:
                if stretch and (op.effects.is_collective or stretch[-1].reschedules):
                    stretch = self.stretches[op.index] = []
                stretch.append(op)
        self.polling_loops: dict[int, list[int]] = {}

    @property
    def calls_through_pointers(self) -> bool:
        named = {slot for slot, _ in self.symbols.values()}
        return any(op.effects.control is Control.CALL and op.sources[0].slot not in named for op in self.ops)

    @cached_property
    def unset(self) -> dict[int, tuple[str, Place]]:
        """Registers that some path reads before writing, as a compiler leaves `float sum;`: the name and first use."""
        found = {}
        for name, slot in self.slots.items():
            if self.live[0] >> slot & 1 and name not in self.variables:
                first = next(op.instruction for op in self.ops if name in registers_read(op.instruction))
                known = self.function.source_names.get(name)
                found[slot] = known.name if known else name, first.place
        return found

    @cached_property
    def peak_registers(self) -> int:
        """The most 32-bit registers that are ever live at once."""
        return max(self.words_live())

    def words_live(self, left_out: int = 0) -> list[int]:
        """Before each instruction, how many 32-bit registers are live, apart from those in the mask `left_out`."""
        types = list(self.function.registers.values())
        words, doubles = (sum(1 << i for i, t in enumerate(types) if size_of(t) >= size) & ~left_out for size in (2, 8))
        return [(live & words).bit_count() + (live & doubles).bit_count() for live in self.live]


class Program:
    """A kernel, with the functions and variables of its module that it can reach.

    Making one raises CompileError, by name and line, for anything in the kernel that is not modelled.
    """

    def __init__(self, module: PtxModule, entry: str) -> None:
        self.module = module
        self.routines: dict[str, Routine] = {}
        self.variables: dict[str, Variable] = {}
        """The global and constant variables that the kernel uses."""
        self.shared: dict[tuple[str, str], Variable] = {}
        """By (function, name); the function is "" at module level."""
        self.refused: dict[str, CompileError] = {}
        """Functions that are not modelled, but that only a function pointer could lead to."""
        self.system_calls: set[str] = set()
        self.synchronises_grid = False
        """Whether it asks for the barrier that only a cooperative launch has."""
        self._kernels_named: set[str] = set()
        if "blocksareclusters" in (kernel := module.functions[entry]).directives:
            raise CompileError.at(
                kernel.place, "`.blocksareclusters` is not modelled", "use `__cluster_dims__`", "unsupported"
            )
        self._reach_all(entry)
        self.entry = self.routines[entry]
        self.calls_through_pointers = any(routine.calls_through_pointers for routine in self.routines.values())
        if self.calls_through_pointers:
            self._reach_possible_callees()
        callable_names = (*self.routines, *self.refused, *SYSTEM_CALLS)
        self.functions_at = {function_address(name): name for name in callable_names if name in module.functions}
        if len(self.shared) > MAX_SHARED_ARRAYS:
            raise InputError(f"a kernel may have at most {MAX_SHARED_ARRAYS} shared arrays; merge some")

        callees_poll = any(op.effects.polls for r in self.routines.values() if r is not self.entry for op in r.ops)
        for routine in self.routines.values():
            routine.polling_loops = polling_loops(routine.ops, routine.live, callees_poll)
        self.polls = any(routine.polling_loops for routine in self.routines.values())
        self.polls_memory = self.polls and any(
            op.effects.polls and op.effects.loads_from and _is_used(op) for op in self.ops
        )
        """Whether it may wait for a flag, and not only for mbarriers."""
        self.has_breakpoint = any(op.effects.operation is Operation.BREAKPOINT for op in self.ops)

    def _reach_all(self, function: str) -> None:
        self._pending = [(function, self.module.functions[function].place)]
        while self._pending:
            self._reach(*self._pending.pop())

    def _reach_possible_callees(self) -> None:
        """Another kernel may have stored the pointer, so it could lead to any function whose address is taken."""
        for name in address_taken(self.module, effects_of):
            before = dict(self.routines), dict(self.variables), dict(self.shared)
            try:
                self._reach_all(name)
            except CompileError as error:
                self.routines, self.variables, self.shared = before
                self.refused[name] = error

    def _reach(self, name: str, place: Place) -> None:
        module = self.module
        self.synchronises_grid |= name.removeprefix("%") in WORKSPACE_REGISTERS
        if self.routines and name in module.functions and module.functions[name].is_entry:
            self._kernels_named.add(name)
            return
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
        elif name in SYSTEM_CALLS and function:
            self.system_calls.add(name)
        else:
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

    @cached_property
    def shared_addresses(self) -> dict[tuple[str, str], int]:
        """All `extern` arrays are the one dynamic allocation.

        The others lie far apart, but the low bits of each address are those that the assembler's packing gives it. A
        debug build is packed in another order, which says nothing about the real one, so there each starts aligned.
        """
        packed = self._packed_shared(WIDEST_ACCESS if self.entry.function.debug else 1)
        end = max((start + self.shared[key].nbytes for key, start in packed.items()), default=0)
        alignment = max([_DYNAMIC_ALIGNMENT, *(v.alignment for v in self.shared.values() if v.extern)])
        addresses = {}
        for number, (key, variable) in enumerate(self.shared.items(), 2):
            if variable.extern:
                addresses[key] = (1 << SCRATCH_SHIFT) + SHARED_START + end + -end % alignment
            else:
                addresses[key] = (number << SCRATCH_SHIFT) + (SHARED_START + packed[key] if key in packed else 0)
        return addresses

    def _packed_shared(self, least_alignment: int = 1) -> dict[tuple[str, str], int]:
        """Where each static shared array starts on a GPU. The order was read off the assembler's machine code."""
        if not self.shared:
            return {}
        module, kernel = self.module, self.entry.function
        callees = [function for function in module.functions.values() if function.name != kernel.name]
        order = [
            *(("", name) for name, variable in module.variables.items() if variable.visible),
            *((kernel.name, name) for name in kernel.variables),
            *(("", name) for name, variable in module.variables.items() if not variable.visible),
            *((function.name, name) for function in callees for name in function.variables),
        ]
        starts, end = {}, 0
        for key in order:
            if (variable := self.shared.get(key)) and not variable.extern:
                starts[key] = end + -end % max(variable.alignment, least_alignment)
                end = starts[key] + variable.nbytes
        return starts

    @cached_property
    def _source_names(self) -> dict[str, SourceName]:
        tables = [*(routine.function.source_names for routine in self.routines.values()), self.module.source_names]
        return {key: name for table in tables for key, name in table.items()}

    def view_of(self, variable: Variable, nbytes: int) -> ArrayView:
        return variable_view(variable, self._source_names.get(variable.name), nbytes)

    @cached_property
    def static_shared_bytes(self) -> int:
        return max((start + self.shared[key].nbytes for key, start in self._packed_shared().items()), default=0)

    @cached_property
    def parameter_offsets(self) -> list[int]:
        """Where each parameter starts when they are packed together, and lastly where they end."""
        offsets = [0]
        for parameter in self.entry.function.params:
            offsets[-1] += -offsets[-1] % parameter.alignment
            offsets.append(offsets[-1] + parameter.nbytes)
        return offsets

    @property
    def parameter_bytes(self) -> int:
        return self.parameter_offsets[-1]

    @cached_property
    def has_children(self) -> bool:
        """Whether it may launch grids, or issue copies."""
        return any(re.search("Launch|Async", name) for name in self.system_calls)

    @cached_property
    def family(self) -> dict[int, Program]:
        """The kernels that it and its descendants may launch, by their addresses."""
        family: dict[int, Program] = {}
        parents = [self] if self.has_children else []
        for parent in parents:  # The list grows on the way.
            for name in sorted(parent._kernels_named):
                if not self.module.functions[name].body:
                    raise _unknown(name, parent.entry.function.place, declared=True)
                if (address := function_address(name)) not in family:
                    family[address] = Program(self.module, name)
                    family[address].family = family
                    parents.append(family[address])
        return family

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
        for routine in self.routines.values():
            harmless = clocks_for_backing_off(routine.ops) | _arrivals_at_the_grid_barrier(routine.ops)
            for op in routine.ops:
                for reason in _reasons_to_differ(op, gpu) if op not in harmless else ():
                    found.setdefault(reason, op.instruction.place)
        return [f"{reason} ({place.brief})" for reason, place in found.items()]


def _arrivals_at_the_grid_barrier(ops: list[Op]) -> set[Op]:
    """The atomics on the driver's counter. What they return only decides when the waiting ends."""
    names = {f"%{name}" for name in WORKSPACE_REGISTERS}
    pointers: set[int] = set()
    arrivals = set()
    for op in ops:
        is_read = any(isinstance(x, Symbol) and x.name in names for x in op.instruction.operands)
        if is_read or any(source.slot in pointers for source in op.sources):
            if op.effects.is_pure:
                pointers.update(op.targets)
            elif op.effects.stores_to:
                arrivals.add(op)
    return arrivals


def _is_used(op: Op) -> bool:
    return bool(op.targets) and op.targets[0] not in op.dead


def _reasons_to_differ(op: Op, gpu: str) -> Iterator[str]:
    effects = op.effects
    is_atomic = bool(effects.stores_to) and effects.loads_from == effects.stores_to
    if is_atomic and effects.rounds_to:
        yield "floating-point atomics are order-dependent"
    elif effects.proxy is Proxy.ASYNC and effects.operation is Operation.ADD and op.form.get("T", "f")[0] in "bf":
        yield "bulk reductions of floating-point numbers are order-dependent"
    elif is_atomic and _is_used(op):
        yield "the value that an atomic returns is order-dependent"
    elif effects.approximate and gpu != "h100":
        yield "approximate functions give an H100's bits, the only ones measured"
    elif effects.operation is Operation.MMA and gpu in ("rtx5080", "t4"):
        yield "this GPU's tensor-core rule was read, not measured"
    for operand in op.instruction.operands:
        for leaf in leaves(operand):
            if isinstance(leaf, Symbol) and leaf.name in UNPREDICTABLE:
                yield f"{leaf.name} depends on timing, which is not modelled"


def _unknown(name: str, place: Place, declared: bool) -> CompileError:
    if name.startswith(PREFIX):
        call = "cuda" + name.removeprefix(PREFIX)
        return CompileError.at(place, f"`{call}` in a kernel is not modelled", "call it on the host", "unsupported")
    if declared:
        return CompileError.at(
            place,
            f"`{name}` is declared but not defined",
            "define it in this file, or link with -rdc=true",
            "unsupported",
        )
    message = f"`{name}` is not a declared register or variable, nor a special register that is modelled"
    return CompileError.at(place, message, "declare it, or check its spelling", "syntax")
