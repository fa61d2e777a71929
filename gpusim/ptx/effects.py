"""What an instruction does, besides computing a value: the vocabulary in which each one declares itself.

Each instruction states its `Effects` where it is defined, in `machine/instructions/`. The flow analysis, the checks,
the counters and the stepper ask those, and never an opcode's name. So a new instruction needs no change to any of them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property

from gpusim.numerics.formats import Format
from gpusim.ptx.ir import Instruction, registers_in


class ExecutionUnit(Enum):
    """The part of an SM that executes an instruction."""

    INTEGER = "integer arithmetic, logic and moves"
    FLOAT = "f32 and 16-bit floating-point arithmetic"
    DOUBLE = "f64 arithmetic"
    SPECIAL = "special functions, such as ex2, and floating-point conversions"
    TENSOR = "the tensor core"
    LOAD_STORE = "memory accesses, and shuffles"
    CONTROL = "branches, calls and barriers"


class Operation(StrEnum):
    """The function that an instruction computes, if an analysis can make use of knowing it."""

    OTHER = auto()
    # These pass bytes on, or combine each byte on its own.
    MOVE = auto()
    RESIZE = auto()
    SELECT = auto()
    PERMUTE = auto()
    SHL = auto()
    SHR = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    # Arithmetic
    ADD = auto()
    SUB = auto()
    MUL = auto()
    FMA = auto()
    MAD = auto()
    """An integer multiply-add."""
    DIV = auto()
    REM = auto()
    NEG = auto()
    ABS = auto()
    MIN = auto()
    MAX = auto()
    CVT = auto()
    RCP = auto()
    SQRT = auto()
    RSQRT = auto()
    EX2 = auto()
    LG2 = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    # These only atomics compute.
    INC = auto()
    DEC = auto()
    EXCH = auto()
    CAS = auto()
    # These a warp does together.
    SHUFFLE = auto()
    LOAD_MATRIX = auto()
    MMA = auto()
    # These find their address in a descriptor, from coordinates.
    TEXTURE = auto()
    SURFACE = auto()
    # Others
    CONVERT_ADDRESS = auto()
    BREAKPOINT = auto()
    FENCE_MBARRIER_INIT = auto()
    SCAN_BITS = auto()
    FENCE_REGISTERS = auto()


class MemoryOrder(StrEnum):
    """How an access is ordered with those of other threads, in the terms of PTX's memory consistency model."""

    WEAK = auto()
    VOLATILE = auto()
    UNSTATED = auto()
    """An atomic that names no order, such as CUDA's `atomicAdd`. See `Effects.acquires`."""
    RELAXED = auto()
    ACQUIRE = auto()
    RELEASE = auto()
    ACQ_REL = auto()


class MemoryScope(Enum):
    """The threads for which a fence or an atomic access holds."""

    BLOCK = auto()
    CLUSTER = auto()
    GPU = auto()
    SYSTEM = auto()


class Proxy(Enum):
    """The path by which an access reaches memory. A store through one is seen through another only after a fence."""

    GENERIC = "ordinary loads and stores"
    ASYNC = "bulk copies, and the reads of `wgmma`"
    TENSORMAP = "a tensor copy's read of its tensor map"


class Completion(Enum):
    """How threads learn that an asynchronous operation is over. Until then, its accesses may still be going on."""

    MBARRIER = "a phase of the mbarrier that it names completes"
    BULK_GROUP = "its thread commits it to a group, and waits for that group"
    MMA_GROUP = "its warpgroup commits it to a group, and any warp of the four waits for that group"


class Wait(Enum):
    """What must happen before a lane gets past an instruction."""

    NOTHING = "it goes straight on"
    NAMED_LANES = "the lanes in its `membermask` get there too"
    WHOLE_WARP = "all 32 lanes of its warp get to this very instruction"
    WARPGROUP = "all 128 lanes of its warpgroup get to this very instruction"
    BARRIER = "a barrier completes"
    COPIES = "its own asynchronous copies land"
    PHASE = "it has tested an mbarrier's phase, for which a loop around it waits"
    CLUSTER = "its cluster's barrier completes"
    REGISTERS = "its block has enough registers to spare"


class Control(Enum):
    """Where a lane goes after an instruction."""

    NEXT = "to the next instruction"
    BRANCH = "to a label"
    SWITCH = "to one label of a table"
    CALL = "into a function, and later to the next instruction"
    RETURN = "back to the caller; from the kernel itself, out"
    EXIT = "out of the kernel"
    TRAP = "nowhere: the launch faults"
    SYNCHRONISE = "to a wait condition, which later sends it to the next instruction"


_FLOAT_OPERATIONS = {Operation.FMA: 2} | dict.fromkeys(
    map(Operation, ("add", "sub", "mul", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh")), 1
)


@dataclass(frozen=True)
class Effects:
    """One instruction's declaration. Operands go by their names in its notation."""

    unit: ExecutionUnit
    operation: Operation = Operation.OTHER
    has_result: bool = False
    """Whether it writes its first operand; it reads the others. The notation says so, by naming that operand `d`."""
    accumulates: bool = False
    """Whether it also reads that operand first, as `wgmma` does. What it reads there goes by the name `c`."""

    rounds_to: Format | None = None
    """For floating-point arithmetic, the format of its result."""
    packed: bool = False
    """Whether each register holds two numbers, which it works on separately."""
    approximate: bool = False
    """Whether the manual leaves the last bits of its result open."""

    loads_from: str = ""
    stores_to: str = ""
    """The address operands that it reads and writes memory through. An atomic names one operand as both."""
    stored: str = ""
    """The operand whose bytes go to memory."""
    tensor_map: str = ""
    """The one of those operands that points to a tensor map. The memory that is meant is the map's tensor."""
    space: str = "generic"
    reaches_cluster: bool = False
    """Whether a shared address may be that of another block of the cluster."""
    uses_mbarrier: bool = False
    order: MemoryOrder = MemoryOrder.WEAK
    scope: MemoryScope = MemoryScope.GPU
    is_fence: bool = False
    is_aligned: bool = False
    """For a barrier, whether all of a warp must reach this very instruction."""
    orders_warp: bool = False
    """Whether it orders the memory accesses of the lanes that take part, as `__syncwarp` does."""

    completes_by: Completion | None = None
    """Set for an asynchronous operation. Its step has its accesses, though they last until it is known to be over."""
    proxy: Proxy = Proxy.GENERIC
    commits: Completion | None = None
    """It closes a group of this kind: the operations that its thread has issued since the last."""
    awaits: Completion | None = None
    """It waits for all but the newest `n` groups of this kind. That operand must be named `n`."""
    awaits_only_reads: bool = False
    """Whether the operations of those groups may still be writing afterwards."""
    fences_proxy: Proxy | None = None
    """It makes earlier ordinary stores to `space` visible through this proxy."""

    waits_for: Wait = Wait.NOTHING
    control: Control = Control.NEXT
    uses_hidden_state: bool = False
    """Whether it uses something that is no operand, such as the carry flag, the clock or which lanes are active."""

    @cached_property
    def touches_memory(self) -> bool:
        return bool(self.loads_from or self.stores_to)

    @cached_property
    def is_pure(self) -> bool:
        """Whether all that it does is to compute each lane's results from that lane's operands."""
        goes_straight_on = self.waits_for is Wait.NOTHING and self.control is Control.NEXT
        synchronises = self.is_fence or self.fences_proxy or self.commits or self.awaits or self.uses_mbarrier
        return goes_straight_on and not (self.touches_memory or synchronises or self.uses_hidden_state)

    @cached_property
    def is_collective(self) -> bool:
        """Whether several lanes of a warp execute it together."""
        return self.waits_for in (Wait.NAMED_LANES, Wait.WHOLE_WARP, Wait.WARPGROUP)

    @cached_property
    def is_strong(self) -> bool:
        """Whether its accesses are atomic or volatile. Two such do not race, if each is in the other's scope."""
        return self.touches_memory and self.order is not MemoryOrder.WEAK

    @cached_property
    def acquires(self) -> bool:
        """The manual makes an atomic that names no order relaxed, and so asks for a fence after it.

        But the Programming Guide's last-block reduction has none there, so such an atomic counts as acquiring.
        """
        return self.order in (MemoryOrder.ACQUIRE, MemoryOrder.ACQ_REL, MemoryOrder.UNSTATED)

    @cached_property
    def releases(self) -> bool:
        return self.order in (MemoryOrder.RELEASE, MemoryOrder.ACQ_REL)

    @cached_property
    def polls(self) -> bool:
        """Whether it loads in a way that sees other threads' stores, so that a loop around it may be a wait."""
        return self.waits_for is Wait.PHASE or (self.has_result and bool(self.loads_from) and self.is_strong)

    @cached_property
    def float_operations(self) -> int:
        """For each lane. A multiply-add counts as two."""
        if self.rounds_to is None:
            return 0
        return _FLOAT_OPERATIONS.get(self.operation, 0) * (2 if self.packed else 1)

    def registers_written(self, instruction: Instruction) -> list[str]:
        return registers_in(instruction.operands[:1]) if self.has_result else []

    def registers_read(self, instruction: Instruction) -> list[str]:
        read = instruction.operands[self.has_result and not self.accumulates :]
        if instruction.subscript:
            read += instruction.subscript.indices + instruction.subscript.extents
        return registers_in((*read, instruction.guard) if instruction.guard else read)


EffectsOf = Callable[[Instruction], Effects]
"""Looks up an instruction's declaration. The instruction set is a layer above, so it is passed in."""
