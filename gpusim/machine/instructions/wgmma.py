"""`wgmma`: Hopper's MMA. A warpgroup of four warps issues it, and goes on while the tensor cores work.

Here it is computed when it is issued. The checks know that on a GPU it lasts until the wait: `analysis/accumulators.py`
for its registers, and the race check for its shared memory.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from gpusim.gpus import WARPGROUP_SIZE
from gpusim.machine import addressing, faults
from gpusim.machine.instructions import mma
from gpusim.machine.instructions.descriptors import CHUNK_BYTES, SharedMatrix, shared_matrices
from gpusim.machine.instructions.warp import from_threads
from gpusim.machine.lanes import both, by_value, first_lane, lane_of
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Completion, Effects, ExecutionUnit, Operation, Proxy, Wait

_SHAPES = " ".join(f"m64n{n}k{k}" for n in range(8, 257, 8) for k in (8, 16, 32, 64, 256))
_IMMEDIATES = {"scale_a": (1, -1), "scale_b": (1, -1), "transpose_a": (0, 1), "transpose_b": (0, 1)}
_BY_WHOLE_WARP = Effects(ExecutionUnit.TENSOR, waits_for=Wait.WHOLE_WARP)


def _multiplies(form: Form) -> Effects:
    return replace(
        mma.multiplies(form),
        accumulates=True,
        loads_from="b_descriptor",
        space="shared",
        completes_by=Completion.MMA_GROUP,
        proxy=Proxy.ASYNC,
        waits_for=Wait.WARPGROUP,
    )


def wgmma(step: Step, *arguments: Array | list[Array]) -> list[Array]:
    """D = A B + D, or A B alone if `scale_d` is false. B is in shared memory; A is there or in registers."""
    _check_immediates(step)
    for matrix in shared_matrices(step.op, step.inputs, step.batch.geometry).values():
        _load(step, matrix)
    return mma.mma(step)


def _check_immediates(step: Step) -> None:
    for role, value in zip(step.op.roles, step.inputs):
        if role in _IMMEDIATES and (value.size > 1 or value.item() not in _IMMEDIATES[role]):
            message = f"gives `wgmma` a {role.replace('_', '-')} that is not the constant "
            message += " or ".join(map(str, _IMMEDIATES[role]))
            raise faults.fault(step, "bad-operand", step.mask, message, "see this instruction in the PTX manual")


def _load(step: Step, matrix: SharedMatrix) -> None:
    """Read a matrix from shared memory. Its chunks are left in the step's accesses, where `mma.mma` finds them."""
    threads = step.batch.geometry.thread_ids
    given = step.inputs[step.op.sources_of(f"{matrix.name}_descriptor")[0]].view(np.int64)
    descriptor = from_threads(given, threads - threads % WARPGROUP_SIZE)
    message = f"gives `wgmma` another descriptor for {matrix.name.upper()} than the first thread of its warpgroup does"
    help = "describe the whole warpgroup's tile in all 128 threads: the hardware gives each warp its rows"
    faults.undefined_behaviour(step, step.mask & (given != descriptor), message, help)

    origin = _origin(step, (descriptor & 0x3FFF) * CHUNK_BYTES)
    for turn, position in enumerate(matrix.positions):
        chunk = threads % WARPGROUP_SIZE + turn * WARPGROUP_SIZE
        at = Location(origin + matrix.addresses(descriptor, chunk % matrix.chunks))
        lanes = step.mask if chunk.max() < matrix.chunks else both(step.mask, chunk < matrix.chunks)
        addressing.load(step, at, CHUNK_BYTES, UNSIGNED[8], mask=lanes, position=position)


def _origin(step: Step, start: Array) -> Array:
    """A descriptor has room only for a real address. This is what to add to that, to get ours for the same array."""
    first = int(lane_of(start, *first_lane(step.mask)))
    origin = np.full((1, 1), step.batch.shared_address(first) - first)
    for real, lanes in by_value(start, step.mask):
        if (own := step.batch.shared_address(real) - real) != origin.item(0) or origin.size > 1:
            origin = np.where(lanes, own, origin)
    return origin


def _register(inputs: str, immediates: list[str]) -> None:
    for a_in_registers, is_sparse in product((False, True), (False, True) if inputs != "b1" else (False,)):
        operands = ["d[]:b32", "a[]:b32" if a_in_registers else "a_descriptor:b64", "b_descriptor:b64"]
        operands += ["metadata:b32", "selector:u32"] * is_sparse + ["scale_d:pred"]
        operands += [f"{name}:s32" for name in immediates if not (a_in_registers and name == "transpose_a")]
        modifiers = ".registers" * a_in_registers + ".SPARSE" * is_sparse + "{.satfinite}{.BITS}{.popc}"
        notation = f"wgmma.mma_async.sync.aligned{modifiers}.SHAPE.D.A.B {', '.join(operands)}"
        choices = {"SHAPE": _SHAPES, "D": mma.SUMS, "A": inputs, "B": inputs, "SPARSE": "sp", "BITS": "and"}
        instruction(notation, _multiplies, mma.fragment_lengths, **choices)(wgmma)


_register("f16 bf16", list(_IMMEDIATES))
_register("tf32 e4m3 e5m2", ["scale_a", "scale_b"])
_register("s8 u8", [])
_register("b1", [])


@instruction("wgmma.fence.sync.aligned", replace(_BY_WHOLE_WARP, operation=Operation.FENCE_REGISTERS))
@instruction("wgmma.commit_group.sync.aligned", replace(_BY_WHOLE_WARP, commits=Completion.MMA_GROUP))
@instruction("wgmma.wait_group.sync.aligned n:u32", replace(_BY_WHOLE_WARP, awaits=Completion.MMA_GROUP))
def order(step: Step, n: Array | None = None) -> None:
    """The work is done already, so these only tell the checks what is ordered."""
