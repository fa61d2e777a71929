"""`cuda.mbarrier`: a barrier in shared memory that counts arrivals, and the bytes of asynchronous copies.

A barrier is one element of a shared `uint64` array. It goes through phases. One ends when all its arrivals and bytes
have come, and the next begins at once.
"""

from typing import Any

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.types import BOOL, U32, U64, Problem
from gpusim.cuda.compiler.values import operand
from gpusim.cuda.memory import element_at
from gpusim.ptx.ir import Register, Symbol

__all__ = ["arrive", "init", "wait"]


def barrier_at(barriers: Any, index: Any) -> KernelArray:
    barrier = element_at(barriers, index)
    if barrier.space != "shared" or barrier.type != U64:
        raise Problem("an mbarrier is a `uint64` in shared memory", "make them with `cuda.shared.array(n, np.uint64)`")
    return barrier


def init(barriers: Any, index: Any, arrivals: Any) -> None:
    """One thread calls it, before a `syncthreads`. Each phase will need this many arrivals."""
    barrier = barrier_at(barriers, index)
    count = operand(arrivals, U32)
    current_builder().emit("mbarrier.init.shared.b64", barrier.address, count, subscript=barrier.subscript)


def arrive(barriers: Any, index: Any, expect_bytes: Any = None) -> None:
    """Arrive, and go on. With `expect_bytes`, the phase also waits for that many more bytes to be copied."""
    barrier = barrier_at(barriers, index)
    nbytes = [] if expect_bytes is None else [operand(expect_bytes, U32)]
    spelling = f"mbarrier.arrive{'.expect_tx' * len(nbytes)}.shared.b64"
    current_builder().emit(spelling, Symbol("_"), barrier.address, *nbytes, subscript=barrier.subscript)


def wait(barriers: Any, index: Any, phase: Any) -> None:
    """Wait until this phase has ended, counting from 0. It must be the current phase or the one before.

    That is because a barrier keeps only the parity of its phase. To a new barrier, phase -1 has just ended.
    """
    builder, barrier = current_builder(), barrier_at(barriers, index)
    parity, has_ended = operand(phase & 1, U32), builder.register(BOOL)
    address, subscript = barrier.address, barrier.subscript
    builder.code.append(again := builder.unique_name("$wait"))
    builder.emit("mbarrier.try_wait.parity.shared.b64", has_ended, address, parity, subscript=subscript)
    builder.emit("bra", Symbol(again), guard=Register(has_ended.name, negated=True))
