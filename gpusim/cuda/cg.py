"""`cuda.cg`, cooperative groups: the group of all the threads in a grid."""

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.joins import JoinPoint
from gpusim.cuda.compiler.operators import select
from gpusim.cuda.compiler.types import BOOL, S32, S64, U32
from gpusim.cuda.compiler.values import compute, convert
from gpusim.cuda.threads import blockIdx, gridDim, syncthreads, threadIdx
from gpusim.machine.cooperative import COUNTER_OFFSET, WORKSPACE_REGISTERS
from gpusim.ptx.ir import Address, Group, Immediate, Symbol

__all__ = ["this_grid"]


class _GridGroup:
    described_as = "grid group"

    def sync(self) -> None:
        """Wait for every thread of the grid, and see what each wrote before.

        Each block gathers at its own barrier, while its first thread meets the other blocks' first threads.
        """
        syncthreads()
        not_first = JoinPoint("not_first")
        not_first.jump({}, unless=(threadIdx.x.read() | threadIdx.y.read() | threadIdx.z.read()) == 0)
        _meet_other_blocks()
        not_first.place_label()
        syncthreads()


def _meet_other_blocks() -> None:
    """The blocks add 2**31 to a counter between them. So its top bit flips on the last arrival, and needs no reset."""
    builder = current_builder()
    high, low = (compute("mov.u32", U32, Symbol(f"%{name}")).register for name in WORKSPACE_REGISTERS)
    counter = Address(compute("mov.b64", S64, Group((low, high))).register, COUNTER_OFFSET)
    others = convert(gridDim.x.read() * gridDim.y.read() * gridDim.z.read() - 1, U32)
    is_first_block = (blockIdx.x.read() | blockIdx.y.read() | blockIdx.z.read()) == 0
    share = select(is_first_block, compute("sub.u32", U32, Immediate(2**31), others.register), convert(1, U32))
    on_arrival = compute("atom.add.release.gpu.u32", S32, counter, share.register)

    builder.code.append(again := builder.unique_name("$wait"))
    now = compute("ld.acquire.gpu.u32", S32, counter)
    changed_bits = compute("xor.b32", S32, now.register, on_arrival.register)
    top_bit_is_same = compute("setp.ge.s32", BOOL, changed_bits.register, Immediate(0))
    builder.emit("bra", Symbol(again), guard=top_bit_is_same.register)


def this_grid() -> _GridGroup:
    """A kernel that calls its `sync()` is launched cooperatively, so all its blocks must fit on the GPU at once."""
    return _GridGroup()
