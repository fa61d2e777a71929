"""Shadow values, and how they pass through loads, copies and arithmetic. `undefined.py` tracks and reports them.

A register's shadow is (blocks, threads, bytes). It has 0 for each defined byte, and for any other the *origin*, a
number that says where the undefined value arose. None stands for a shadow that is all zeros.
"""

from __future__ import annotations

import numpy as np

from gpusim.analysis.dataflow import routes
from gpusim.machine.instructions import matrix
from gpusim.machine.instructions.descriptors import shared_matrices
from gpusim.machine.instructions.mma_operands import keeps_c
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.tensor_map import CHUNK
from gpusim.numerics.formats import Array

HARMFUL = 1 << 62
"""Set in every origin but that of a mere copy of unwritten global memory."""
CLEAN = np.zeros((1, 1, 1), np.int64)


def sized(shadow: Array | None, size: int) -> Array:
    """A shadow with exactly `size` bytes for each lane. One that is too narrow taints them all."""
    shadow = CLEAN if shadow is None else shadow[..., :size]
    return np.broadcast_to(shadow if shadow.shape[2] in (1, size) else any_byte(shadow), (*shadow.shape[:2], size))


def any_byte(shadow: Array) -> Array:
    """One origin for each lane, if any of its bytes has one."""
    return np.asarray(shadow.max(axis=2, keepdims=True))


def harmful(shadow: Array) -> Array:
    """The shadow of something computed from these bytes. Unlike a mere copy, it is reported when it is stored."""
    return np.where(shadow, shadow | HARMFUL, 0)


def joined(shadows: list[Array | None], size: int) -> Array:
    """The shadows of several registers of `size` bytes, end to end."""
    return np.concatenate(np.broadcast_arrays(*(sized(shadow, size) for shadow in shadows)), axis=2)


def through_copy(store: Access, loaded: list[tuple[Access, Array]]) -> Array | None:
    """The shadow of what a bulk copy stores."""
    chunks = None
    for load, origins in loaded:
        if any(load is source for source in store.copied_from or ()):
            padded = np.pad(origins, ((0, 0), (0, 0), (load.position, CHUNK - load.position - load.size)))
            chunks = padded if chunks is None else np.maximum(chunks, padded)
    return None if chunks is None else chunks[..., store.position : store.position + store.size]


def all_loaded(step: Step, loaded: list[tuple[Access, Array]]) -> Array:
    """The shadows of all the bytes that an instruction loads for each lane."""
    total = max(access.position + access.size for access in step.accesses)
    shadow = np.zeros((max(len(origins) for _, origins in loaded), step.batch.shape[1], total), np.int64)
    for access, origins in loaded:
        part = shadow[..., access.position : access.position + access.size]
        np.maximum(part, origins, out=part)
    return shadow


def through_load(step: Step, loaded: list[tuple[Access, Array]]) -> list[Array | None]:
    """The loaded bytes' shadows, in the registers where the load puts those bytes."""
    shadow = all_loaded(step, loaded)
    if step.result_bytes is not None:
        return [any_byte(part) if (part := shadow[..., where]).size else None for where in step.result_bytes]
    if step.byte_permutation is not None:
        shadow = matrix.permute_in_warp(step.batch.geometry, shadow, step.byte_permutation)
    return list(np.split(shadow, len(step.op.targets), axis=2))


def through_arithmetic(step: Step, inputs: list[Array | None]) -> list[Array | None]:
    """The shadow of each result. A bad byte spoils only the bytes that depend on it, by `dataflow.py`."""
    outputs: list[Array | None] = [None] * len(step.outputs)
    for route in routes(step):
        if (shadow := inputs[route.input]) is not None:
            origin = any_byte(
                shadow
                if shadow.shape[2] == 1
                else sized(shadow, step.inputs[route.input].itemsize)[..., route.input_bytes]
            )
            if route.when is not ALL:
                origin = np.where(route.when[..., None], origin, 0)
            if route.output_bytes != slice(None):
                reached = np.zeros(step.outputs[route.output].itemsize, np.int64)
                reached[route.output_bytes] = 1
                origin = origin * reached
            before = outputs[route.output]
            outputs[route.output] = origin if before is None else np.maximum(before, origin)
    return outputs


def through_mma(step: Step, inputs: list[Array | None], loaded: Array | None = None) -> list[Array | None]:
    """A bad row of A spoils only that row of D, and a bad column of B only that column.

    `loaded` is the shadow of what it read from shared memory.
    """
    op, geometry = step.op, step.batch.geometry
    atom, shared = matrix.atom_of(op.form), shared_matrices(op, step.inputs, geometry)

    def shadow_of(name: str) -> Array:
        indices, size = op.sources_of(name), matrix.element_dtype(op.form, name).itemsize
        by_byte = loaded
        if name not in shared:
            parts = [inputs[index] for index in indices]
            by_byte = None if all(part is None for part in parts) else joined(parts, max(size, 4))
        if by_byte is None:
            return CLEAN[None]
        by_value = by_byte.reshape(*by_byte.shape[:2], -1, size).max(axis=3)
        return shared[name].among(by_value) if name in shared else matrix.to_matrices(geometry, atom, name, by_value)

    c = np.where(geometry.by_warp(keeps_c(step))[..., 0], shadow_of("c"), 0) if keeps_c(step).any() else 0
    d = harmful(np.maximum(np.maximum(shadow_of("a").max(axis=0), shadow_of("b").max(axis=0)[:, None]), c))
    if not d.any():
        return []
    d = np.broadcast_to(d, (atom.n, atom.m, d.shape[2], geometry.warps))
    by_byte = np.repeat(matrix.to_fragments(atom, "c", d), matrix.element_dtype(op.form, "d").itemsize, axis=2)
    return list(np.split(by_byte, len(op.targets), axis=2))
