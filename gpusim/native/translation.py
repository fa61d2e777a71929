"""One function of a kernel, as one native function. It runs a batch's blocks, one after another.

Within a block it sweeps over the places where lanes stand. A section runs each of its threads in turn, as far as the
thread's next stop. A collective runs for each warp that is all there. Once nothing moves, a barrier lets the block
through if every thread has reached it. The lanes that are left go back to the scheduler.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpusim.gpus import WARP_SIZE, TensorCore
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.native import cells, collectives
from gpusim.native.accesses import Screens
from gpusim.native.code import BOOL, I64, U8, U16, Code, Value, Variable, where
from gpusim.native.facts import facts_of
from gpusim.native.hint_facts import hint_facts
from gpusim.native.interface import WINDOW_BYTES, Argument, Failure, Settings, tick
from gpusim.native.jit import Compiled
from gpusim.native.plan import Role, plan_of
from gpusim.native.quick_paths import LANES, quick_paths, run_paths
from gpusim.native.registers import FileLayout, Registers
from gpusim.native.sections import Section, Sections
from gpusim.native.threads import SectionCode, ThreadCode

if TYPE_CHECKING:
    from gpusim.native.crossing import Entry

ABSENT = 0xFFFF
"""The place of a lane that takes no part."""
TRIPS_PER_TICK = 2**19
_OPTIMISING_A_LINE = 30e-6
"""The seconds that LLVM takes to optimise a line of its assembly language."""
_FOUR_PLACES = 0x0001000100010001
"""Times a place's number, it is a 64-bit word of four lanes that all stand there."""


class KernelTranslation:
    """A kernel's functions, for one choice of settings."""

    def __init__(self, program: Program, settings: Settings, core: TensorCore) -> None:
        facts = facts_of(program)
        scratch = cells.scratch_layout(facts.syncs_warps)
        global_ = cells.global_layout(facts.syncs_warps, facts.syncs_blocks, settings.has_few_lanes)
        self.screens = Screens(settings, scratch, facts.scratch_granule, global_, facts.global_granule)
        self.core, self.hints = core, hint_facts(program, settings)
        self.sites = {op: number for number, op in enumerate(op for op in program.ops if op.effects.touches_memory)}
        self.flag_stores = facts.flag_stores
        self.site_count = len(self.sites)
        self.routines = {routine: Translation(self, program, routine) for routine in program.routines.values()}
        self.most_places = max(len(translation.sections.places) for translation in self.routines.values())


class Translation:
    """One function. It is compiled when it is first needed."""

    def __init__(self, kernel: KernelTranslation, program: Program, routine: Routine) -> None:
        self.routine, self.facts = routine, facts_of(program).routines[routine]
        self.core, self.screens, self.hints, self.sites = kernel.core, kernel.screens, kernel.hints, kernel.sites
        self.flag_stores = kernel.flag_stores
        name, faulting = self.screens.settings.faulting or ("", 0)
        self.faulting = routine.ops[faulting] if name == routine.function.name else None
        self.sections = Sections(plan_of(program), routine, self.faulting)
        self.layout = FileLayout(self.sections, self.facts, self.screens.settings.check)
        self.entries: dict[int, Entry] = {}
        self.seconds, self.cost_of_optimising, self.is_optimised = 0.0, 0.0, False
        self._compiled: Compiled | None = None

    def _code(self, is_optimised: bool) -> Code:
        code = Code(1)
        [arguments] = code.arguments
        fuel, counts = code.variable(I64, TRIPS_PER_TICK), code.buffer(8 * len(self.sections.numbers))
        with code.loop(0, arguments.field(Argument.ROWS, is_constant=True)) as row:
            BlockCode(self, row, fuel, counts, is_optimised).run()
        code.finish(0)
        return code

    def compiled(self) -> Compiled:
        """Tiered compilation: quick at first, and optimised once the code has run for as long as optimising takes."""
        if self._compiled is None:
            code = self._code(is_optimised=False)
            self._compiled, self.cost_of_optimising = Compiled(code, optimise=False), _OPTIMISING_A_LINE * len(code)
        if not self.is_optimised and self.seconds >= self.cost_of_optimising:
            self._compiled, self.is_optimised = Compiled(self._code(is_optimised=True)), True
        return self._compiled


class BlockCode:
    """Emits the code for one block."""

    def __init__(self, translation: Translation, row: Value, fuel: Variable, counts: Value, in_vectors: bool) -> None:
        self._in_vectors = in_vectors
        self.translation, self.row, self._fuel, self._counts = translation, row, fuel, counts
        self.code, self.routine, self.layout = row.code, translation.routine, translation.layout
        self.numbers = translation.sections.numbers
        self.width, self._threads = self.argument(Argument.WIDTH), self.argument(Argument.THREADS)
        self.registers = self.argument(Argument.REGISTERS) + row * (self.width >> 5) * self.layout.warp_bytes
        self.by_row = self.argument(Argument.BY_ROW) + row * (8 * self.layout.columns)
        self.by_thread = self.argument(Argument.BY_THREAD)
        first = len(self.layout.by_row)
        self.shared_arrays = {
            address: [self.by_row.field(first + 2 * number + which, is_constant=True) for which in (0, 1)]
            for number, address in enumerate(self.layout.shared_arrays)
        }
        self._places = self.argument(Argument.PLACES) + row * self.width * 2

    def argument(self, field: Argument) -> Value:
        return self.code.arguments[0].field(field, is_constant=True)

    def site(self, op: Op) -> Value:
        return self.argument(Argument.SITES) + self.translation.sites[op] * WINDOW_BYTES

    def run(self) -> None:
        code, sections = self.code, self.translation.sections
        with code.loop(0, len(self.numbers)) as number:
            self._counts.set_field(number, (number == self.argument(Argument.ENTRY)).astype(I64))
        self._has_moved = code.variable(BOOL)
        code.jump(sweep := code.new_label())
        code.place(sweep)
        self._has_moved.set(False)
        for pc in self.numbers:
            if pc in sections.sections:
                self._section(sections.sections[pc])
            elif sections.waits.get(pc) is Role.COLLECTIVE:
                self._collective(self.routine.ops[pc])
            elif pc in sections.waits:
                self._barrier(self.routine.ops[pc])
        self.spend_fuel(self._threads, -1, code.constant(-1))
        code.jump_if(self._has_moved.get(), sweep)
        totals = self.argument(Argument.TOTALS)
        with code.loop(0, len(self.numbers)) as number:
            totals.set_field(number, totals.field(number) + self._counts.field(number))

    def spend_fuel(self, amount: Value | int, index: int, thread: Value) -> None:
        """Count loop trips, and tick each time that `TRIPS_PER_TICK` have run, so that Python can notice a Ctrl-C."""
        self._fuel.set(left := self._fuel.get() - amount)
        with self.code.when(left < 0, rarely=True):
            self._fuel.set(TRIPS_PER_TICK)
            stopped = self.code.call(tick().address, self.code.arguments[0], index, self.row << 32 | thread + 1)
            self.code.finish_if(stopped != 0, Failure.FAULT)

    def _count(self, pc: int) -> Value:
        return self._counts.field(self.numbers[pc])

    def _add_to_count(self, pc: int, lanes: Value | int) -> None:
        self._counts.set_field(self.numbers[pc], self._count(pc) + lanes)

    def stop(self, thread: Value, pc: int) -> None:
        (self._places + thread * 2).store(self.code.constant(self.numbers[pc], U16))
        self._arrivals[pc].set(self._arrivals[pc].get() + 1)

    def stop_lanes(self, first: Value, lanes: Value, pc: int) -> None:
        places = self._places + first * 2
        places.store(where(lanes, self.numbers[pc], places.load(U16, count=LANES)))
        self._arrivals[pc].set(self._arrivals[pc].get() + lanes.as_bits().intrinsic("ctpop"))

    def _standing_at(self, first: Value, number: int) -> Value:
        return (self._places + first * 2).load(U16, count=LANES) == number

    def _section(self, section: Section) -> None:
        code, number = self.code, self.numbers[section.entry]
        with code.when(self._count(section.entry) != 0):
            self._counts.set_field(number, 0)
            self._has_moved.set(True)
            self._arrivals = {pc: code.variable(I64, 0) for pc in section.stops}
            period, paths = self.block_period(), quick_paths(self.translation, section) if self._in_vectors else []
            with code.loop(0, self._threads, LANES) as first:
                if paths:
                    run_paths(self, first, self._standing_at(first, number), paths)
                left = code.variable(U8, self._standing_at(first, number).as_bits())
                with code.repeat_while(lambda: left.get() != 0):
                    lanes = left.get()
                    left.set(lanes & lanes - 1)
                    thread = first + lanes.intrinsic("cttz", code.constant(True, BOOL))
                    SectionCode(self, thread, period, section).run()
            for pc, arrivals in self._arrivals.items():
                self._add_to_count(pc, arrivals.get())

    def block_period(self) -> Value:
        return self.argument(Argument.BLOCK_PERIODS).field(self.row)

    def _move(self, first: Value, count: Value | int, op: Op) -> None:
        """Some lanes go on to the next instruction, together. `first` is a multiple of 32."""
        code, end = self.code, first + count
        following, whole = code.constant(self.numbers[op.index + 1], U16), end & -16
        with code.loop(first, whole, 16) as thread:
            (self._places + thread * 2).store(following.repeated(16))
        with code.loop(whole, end) as thread:
            (self._places + thread * 2).store(following)
        self._add_to_count(op.index, -first.like(count))
        self._add_to_count(op.index + 1, count)
        self._has_moved.set(True)

    def _barrier(self, op: Op) -> None:
        all_are_here = self._count(op.index) == self._threads
        with self.code.when(all_are_here & (self.argument(Argument.PASSES_BARRIERS) != 0)):
            periods = self.argument(Argument.BLOCK_PERIODS)
            periods.set_field(self.row, periods.field(self.row) + 1)
            self._move(self.code.constant(0), self._threads, op)

    def _collective(self, op: Op) -> None:
        code, here = self.code, self.numbers[op.index] * _FOUR_PLACES
        with code.when(self._count(op.index) != 0), code.loop(0, self.width, WARP_SIZE) as first:
            others = code.constant(0)
            for word in range(WARP_SIZE // 4):
                others |= (self._places + first * 2).field(word) ^ here
            leave = code.new_label()
            code.jump_if(others != 0, leave)
            collectives.emit(WarpCode(self, first, op, leave))
            self._move(first, WARP_SIZE, op)
            code.jump(leave)
            code.place(leave)


class WarpCode:
    """What a collective's native form is given: a warp whose lanes are all there."""

    def __init__(self, block: BlockCode, first: Value, op: Op, leave: str) -> None:
        self._block, self._first, self._leave = block, first, leave
        self._period = block.block_period()
        self.code, self.op, self.core = block.code, op, block.translation.core

    def lane(self, lane: Value) -> ThreadCode:
        thread = self._first + lane
        return ThreadCode(self._block, thread, self._period, Registers(self._block, thread), self.op)

    def leave_to_numpy_if(self, condition: Value) -> None:
        """Call it before anything is changed."""
        self.code.jump_if(condition, self._leave)

    def synchronise(self) -> None:
        block = self._block
        periods, warp = block.argument(Argument.WARP_PERIODS), block.row * block.width + self._first >> 5
        periods.set_field(warp, periods.field(warp) + 1)
