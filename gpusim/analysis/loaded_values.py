"""What becomes of a value that a thread loads. If nothing looks at it, it is no signal, and no race harms it."""

from __future__ import annotations

from dataclasses import dataclass

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.observer import Step
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, MemoryScope, Operation, Wait


class Signalling:
    """What a kernel's text says about how it could synchronise through memory."""

    def __init__(self, program: Program) -> None:
        self.looked_at: set[Op] = set()
        """The strong loads and atomics whose results may have any effect."""
        self.deciding: set[Op] = set()
        """Those whose results may decide a branch."""
        for routine in program.routines.values():
            if reads := [op for op in routine.ops if op.effects.polls and op.effects.loads_from]:
                self.looked_at |= _reaching(reads, routine, only_branches=False)
                self.deciding |= _reaching(reads, routine, only_branches=True)
        ordering = [op.effects for op in program.ops if op.effects.is_fence or op.effects.is_strong]
        self.has_split_barriers = any(_is_split(op.effects) for op in program.ops)
        self.has_async_accesses = any(op.effects.completes_by for op in program.ops)
        self.releases = any(effects.releases for effects in ordering)
        narrow = [s for s in (MemoryScope.CLUSTER, MemoryScope.BLOCK) if any(e.scope is s for e in ordering)]
        self.scopes = [MemoryScope.GPU, *narrow]
        """Those that its fences and strong accesses have."""


def _is_split(effects: Effects) -> bool:
    """Whether it takes part in something whose start and end are separate instructions."""
    return effects.uses_mbarrier or effects.completes_by is not None or effects.waits_for is Wait.CLUSTER


signalling_of = once_per_program(Signalling)


def _reaching(reads: list[Op], routine: Routine, only_branches: bool) -> set[Op]:
    """The `reads` whose results reach a branch, or any effect. A value that leaves the function may do either."""
    needed = {routine.slots[value.name] for value in routine.function.returns if value.name in routine.slots}
    for op in routine.ops:
        effects = op.effects
        if op.guard is not None:
            needed.add(op.guard)
        leaves_function = effects.control is not Control.NEXT or effects.space in ("param", "local")
        if leaves_function or not (only_branches or effects.is_pure):
            needed.update(source.slot for source in op.sources)
    size = -1
    while size != len(needed):
        size = len(needed)
        for op in reversed(routine.ops):
            if needed.intersection(op.targets):
                needed.update(source.slot for source in op.sources)
    return {op for op in reads if needed.intersection(op.targets).difference(op.dead)}


@dataclass(eq=False, slots=True)
class Use:
    """Whether any lane has used what one load gave it, so far."""

    is_used: bool = False


class UnusedLoads:
    """Follows one batch's loaded values from register to register, until something other than a move reads them.

    A pipeline's load is used on every trip but the last, so this cannot be read off the kernel's text.
    """

    def __init__(self) -> None:
        self.held: dict[tuple[Frame, int], tuple[list[Use], Array]] = {}
        """For a register, the unused loads in it, and the lanes that wrote it."""
        self.just_loaded: list[Use] = []

    def on_step(self, step: Step) -> None:
        op, frame, held = step.op, step.frame, self.held
        results, self.just_loaded = self.just_loaded, []
        for slot, _ in op.sources:
            if (frame, slot) not in held:
                continue
            if op.effects.operation is Operation.MOVE:
                results += [use for use in held[frame, slot][0] if not use.is_used and use not in results]
            else:
                self._use(frame, slot)
        for slot in op.targets:
            if (frame, slot) in held:
                if step.mask is step.batch.live or step.mask is held[frame, slot][1]:
                    del held[frame, slot]
                else:  # Other lanes still hold the old value, and may yet use it.
                    self._use(frame, slot)
            if results:
                held[frame, slot] = results, step.mask
        if op.effects.control is Control.RETURN and frame.caller:
            self.assume_used(frame)

    def assume_used(self, frame: Frame | None = None) -> None:
        """Stop following the registers of one frame, or of all."""
        for key in [key for key in self.held if frame in (None, key[0])]:
            self._use(*key)

    def _use(self, frame: Frame, slot: int) -> None:
        for use in self.held.pop((frame, slot))[0]:
            use.is_used = True
