"""What the machine says when a kernel faults."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.diagnostics import Finding, KernelError, Label, numbered, plural
from gpusim.gpus import WARP_SIZE
from gpusim.machine.address_map import REACH, SCRATCH_END
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.machine.lanes import first_lane, lane_of, row_of
from gpusim.machine.memory import Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.batch import Batch
    from gpusim.machine.decode import Op

VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


def fault(step: Step, kind: str, lanes: Array, message: str, help: str, *notes: str) -> KernelError:
    """`message` follows the name of the first thread of `lanes`."""
    batch, geometry = step.batch, step.batch.geometry
    row, thread = first_lane(lanes)
    block = batch.blocks[row]
    if others := np.count_nonzero(np.broadcast_to(lanes, batch.shape)) - 1:
        notes = (*notes, f"at least {plural(int(others), 'more thread')} fault here too")
    label = Label(step.op.instruction.place, geometry.thread_name(thread))
    return KernelError(Finding(kind, f"{geometry.who(block, thread)} {message}", (label,), notes, help, block, thread))


def undefined_behaviour(step: Step, lanes: Array, message: str, help: str, *notes: str) -> None:
    """Note a hazard, if there are any `lanes`: a rule is broken, but a GPU carries on, and so does the run."""
    note(step, "undefined-behaviour", lanes, message, help, *notes)


def note(step: Step, kind: str, lanes: Array, message: str, help: str, *notes: str, is_hint: bool = False) -> None:
    found, place = step.batch.run.broken_rules, step.op.instruction.place
    if (place, help) not in found and lanes.any():
        found[place, help] = replace(fault(step, kind, lanes, message, help).finding, notes=notes, is_hint=is_hint)


def hint(step: Step, kind: str, message: str, help: str, note: str) -> None:
    """Note something that GPUs are seen to get away with, if the step has any lanes."""
    found, place = step.batch.run.broken_rules, step.op.instruction.place
    if (place, help) not in found and step.mask.any():
        found[place, help] = replace(fault(step, kind, step.mask, message, help).finding, notes=(note,), is_hint=True)


def note_copies_in_flight(batch: Batch) -> None:
    """A hint, for a batch that has ended while a bulk copy may still use its shared memory."""
    help = "before the block exits, wait for a load's mbarrier, and for a store with `cp.async.bulk.wait_group.read 0`"
    note = "the manual does not say that shared memory outlasts its block for the sake of a copy"
    for operation in batch.in_flight.operations:
        step = Step(batch, batch.root, operation.op, operation.unread & (operation.nbytes > 0), [])
        hint(step, "copy-in-flight", "starts a copy that nobody waits for", help, note)


def _extent(name: str, shape: tuple[int, ...]) -> str:
    return f"`{name}` has " + (plural(shape[0], "element") if len(shape) == 1 else f"shape {shape}")


def bad_index(step: Step, kind: str, lanes: Array, axes: list[tuple[Array, Array]]) -> KernelError:
    subscript, at = step.op.instruction.subscript, first_lane(lanes)
    assert subscript
    index, shape = (tuple(int(lane_of(axis[side], *at)) for axis in axes) for side in (0, 1))
    name = subscript.array
    if min(index) < 0:
        help = "only a negative literal counts from the end; guard the access, as in `if i >= 0:`"
    else:
        axis = next(axis for axis, (i, extent) in enumerate(zip(index, shape)) if i >= extent)
        help = f"guard the access, as in `if i < {name}.shape[{axis}]:`"
    message = f"{VERBS[kind]} `{name}[{', '.join(map(str, index))}]`, but {_extent(name, shape)}"
    return fault(step, "out-of-bounds", lanes, message, help)


def outside(step: Step, kind: str, lanes: Array, region: Region, offset: int, size: int) -> KernelError:
    allocation, view = region.allocation, region.view_at(offset)
    if allocation and allocation.contents() is None:
        return _use_after_free(step, kind, lanes, allocation, offset)
    is_slice = view.offset > 0 and allocation is not None and allocation.kind is not MemoryKind.BORROWED
    whole = "allocation that it is a slice of" if is_slice else f"{region.space} array"
    index = (offset - view.offset) // view.dtype.itemsize
    notes = [
        f"this {size}-byte access starts at byte {offset - region.start:,} (element {index:,}), "
        f"and the {whole} has {plural(region.nbytes - region.start, 'byte')}",
        *(allocation.origin if allocation else ()),
    ]
    help = "guard the access, and check the sizes, strides and leading dimensions that the kernel was given"
    if region.space == "shared" and not region.nbytes:
        help = (
            "give the size of dynamic shared memory at launch: "
            "<<<grid, block, bytes>>>, [grid, block, 0, bytes] or --shared"
        )
    elif allocation and offset in allocation.parent_offsets:
        help = (
            f"`{view.name}` is a view of a larger NumPy array, and only the view goes to the GPU; if the kernel is "
            "meant to reach the rest, pass the whole array, or slice it on the device: `cuda.to_device(whole)[1:]`"
        )
    elif size > view.dtype.itemsize > 1:
        help += f"; after a cast to a wider type, one step of the index is {size // view.dtype.itemsize} elements"
    element = region.element(max(offset, region.nbytes) if offset >= region.start else offset)
    message = f"{VERBS[kind]} `{element}`, but {_extent(view.name, view.shape)}"
    finding = fault(step, "out-of-bounds", lanes, message, help, *notes).finding
    return KernelError(replace(finding, address=region.address + offset))


def _use_after_free(step: Step, kind: str, lanes: Array, allocation: Allocation, offset: int) -> KernelError:
    problem = "has been freed"
    if allocation.temporary:
        problem = f"was a temporary {allocation.temporary}, which ended with the launch that it was passed to"
        help = "if a kernel keeps a pointer, pass it a contiguous NumPy or device array, and keep that array"
    elif allocation.host_name:
        help = "free it only after the last launch that uses it"
    else:
        help = "a pointer does not keep its array alive: keep the array for as long as any kernel uses the pointer"
    message = f"{VERBS[kind]} `{allocation.view.element(offset)}`, but `{allocation.view.name}` {problem}"
    return fault(step, "use-after-free", lanes, message, help, *allocation.origin)


def misaligned(step: Step, kind: str, lanes: Array, region: Region, offset: int, size: int) -> KernelError:
    view = region.view_at(offset)
    notes = [f"it starts at byte {offset:,}, which leaves remainder {offset % size} when divided by {size}"]
    help = "pad the rows, or use a narrower access"
    if region.start % size:
        notes = [f"the assembler packs shared arrays, so `{view.name}` starts {region.start} bytes past a boundary"]
        help = f"declare `{view.name}` with `__align__({size})`"
    elif region.space == "global" and view.offset % size:
        notes.append(f"`{view.name}` is a slice, which starts at byte {view.offset:,} of its allocation")
        help = f"start the slice at a multiple of {size} bytes, or use a narrower access"
    if (
        view.rank > 1
        and (stride := abs(view.strides[-2]) if view.strides else view.shape[-1] * view.dtype.itemsize) % size
    ):
        notes.append(f"the row stride is {stride} bytes, not a multiple of {size}")
    message = f"{VERBS[kind]} {size} bytes at `{region.element(offset)}`, which is not {size}-byte aligned"
    return fault(step, "misaligned", lanes, message, help, *notes)


def stray(step: Step, kind: str, lanes: Array, space: str, address: int, owner: Region | None) -> KernelError:
    """An address that belongs to no region of the instruction's state space."""
    verb = VERBS[kind]
    if owner and space != "generic":
        message = f"{verb} {space} memory, but its address is that of `{owner.name}`, in {owner.space} memory"
        help = "convert the address with `cvta`, or leave the state space off the instruction"
    elif owner and address < SCRATCH_END:
        message = f"{verb} a generic address that looks like a {owner.space} offset, into `{owner.name}`"
        help = f"add `.{owner.space}` to the instruction, or convert the address with `cvta.{owner.space}`"
    elif space in ("global", "generic") and abs(address) < REACH:
        message = f"{verb} through a null pointer" + (f" (at byte offset {address:,})" if address else "")
        help = "pass an array for every pointer that the kernel uses"
    else:
        message = f"{verb} {space} address {address % 2**64:#x}, which is far from every array"
        help = "check the index arithmetic for overflow, and that the pointer was set"
    return KernelError(replace(fault(step, "out-of-bounds", lanes, message, help).finding, address=address))


def read_only(step: Step, lanes: Array, region: Region, offset: int) -> KernelError:
    why = "a read-only array" if region.space == "global" else f"in {region.space} memory"
    message = f"writes `{region.element(offset)}`, but `{region.name}` is {why}"
    return fault(step, "read-only", lanes, message, "pass a writable NumPy array, such as `np.array(x)`")


def _warp_lanes(step: Step, lanes: Array) -> str:
    row, thread = first_lane(lanes)
    warp = row_of(step.batch.geometry.by_warp(lanes), row)[thread // WARP_SIZE]
    return numbered("lane", np.flatnonzero(warp).tolist())


def not_in_mask(step: Step, lanes: Array, members: Array) -> KernelError:
    mask = int(lane_of(members, *first_lane(lanes)))
    message = f"runs `{step.op.instruction.spelling}` but is missing from its mask {mask:#x}"
    help = "the mask lists who takes part, and switches nobody off: name every lane that gets here, or add an `if`"
    return fault(step, "bad-mask", lanes, message, help, f"in that warp the missing are {_warp_lanes(step, lanes)}")


def masks_differ(step: Step, lanes: Array, members: Array) -> KernelError:
    mask = int(lane_of(members, *first_lane(lanes)))
    message = f"runs `{step.op.instruction.spelling}` with mask {mask:#x}, but lanes that it names give another mask"
    return fault(step, "bad-mask", lanes, message, "all the lanes named in a mask must pass that same mask")


def partial_warp(step: Step, lanes: Array) -> KernelError:
    message = f"runs `{step.op.instruction.spelling}`, which needs all 32 lanes, with only {_warp_lanes(step, lanes)}"
    help = "make the block a multiple of 32 threads, and let whole warps branch or return together"
    return fault(step, "bad-mask", lanes, message, help)


def deadlock(batch: Batch, waiting: list[tuple[Op, Array, str]], *notes: str) -> KernelError:
    """`waiting` has each group's instruction, its lanes, and what they are doing there."""
    row, thread = min(first_lane(mask) for _, mask, _ in waiting)
    geometry, block = batch.geometry, batch.blocks[row]
    labels = tuple(
        Label(op.instruction.place, f"{geometry.threads_in(mask, row)}: {doing}")
        for op, mask, doing in sorted(waiting, key=lambda group: group[0].instruction.place.line)
        if row_of(mask, row).any()
    )
    message = f"every thread left in {geometry.block_name(block)} waits for something that will never happen"
    help = "all the threads that a barrier or a mask names must reach it, and someone must set what a loop polls"
    return KernelError(Finding("deadlock", message, labels, notes, help, block, thread))
