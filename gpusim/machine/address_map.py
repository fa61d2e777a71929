"""Where each kind of memory lies among the 64-bit addresses.

Everything lies far from everything else, so a stray address still tells which array it was meant for.
"""

import hashlib

import numpy as np

from gpusim.numerics.formats import Array

SCRATCH_SHIFT = 20
SCRATCH_END = 1 << 31
"""The addresses of shared or local array number n have n << SCRATCH_SHIFT in them. They fit 32 bits, as on a GPU.

The bits below are a shared array's real address, since swizzles and matrix descriptors are made of those.
"""
MAX_CLUSTER_BLOCKS = 16
ARRAYS_PER_RANK = 32
FIRST_RANK = (SCRATCH_END >> SCRATCH_SHIFT) - (MAX_CLUSTER_BLOCKS + 1) * ARRAYS_PER_RANK
"""Shared array n of the cluster's block with rank r has the number FIRST_RANK + r * ARRAYS_PER_RANK + n."""
SHARED_START = 1024
"""An H100 keeps the first kilobyte of a block's shared memory for itself."""

HEAP = range(0x2000_0000_0000, 0x5000_0000_0000)
"""The device's own allocations. A process leaves this range unused, so these can be real addresses in a program."""
KERNEL_HEAP = range(0x4800_B7E0_0000, HEAP.stop)
"""The part of it that kernels allocate from."""

LOANS, LOAN_SPACING = 1 << 47, 1 << 36
"""NumPy arrays that are lent to the device for one launch."""

GRID_WORKSPACE, DRIVER_TEXTS = 1 << 52, 1 << 53
"""What the driver keeps for a kernel: the barrier of a cooperative launch, and the names of errors."""

PARAMETERS, PARAMETER_SPACING = 1 << 54, 1 << 36
FUNCTIONS = range(1 << 55, 1 << 56)

WINDOW = 0x7F << 56
"""The generic address of shared or local memory is its own address plus this."""

REACH = 1 << 35
"""An address further than this from every allocation belongs to none. An `int` index into `double`s stays within it."""


def without_window(address: int) -> int:
    return address - WINDOW if 0 <= address - WINDOW < SCRATCH_END else address


def real_shared_address(address: int) -> int:
    """What a GPU would have in place of one of our shared addresses."""
    return address % (1 << SCRATCH_SHIFT)


def in_block_of_rank(address: Array, rank: Array) -> Array:
    """A shared or generic address, moved to a block of the cluster. Every rank that is too large becomes the same."""
    number = FIRST_RANK + np.minimum(rank, MAX_CLUSTER_BLOCKS) * ARRAYS_PER_RANK
    return np.asarray(address >> 32 << 32 | (number << SCRATCH_SHIFT) + address % (ARRAYS_PER_RANK << SCRATCH_SHIFT))


def rank_of(address: Array) -> Array:
    """The rank that a shared or generic address names. It is negative if the address is one of the block's own."""
    return np.asarray(((address % 2**32 >> SCRATCH_SHIFT) - FIRST_RANK) // ARRAYS_PER_RANK)


def function_address(name: str) -> int:
    """It follows from the name alone, so it is the same in every kernel and in every run."""
    number = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest(), "little")
    return FUNCTIONS.start + 16 * number
