"""Where each kind of memory lies among the 64-bit addresses.

Everything lies far from everything else, so a stray address still tells which array it was meant for.
"""

import hashlib

SCRATCH_SHIFT = 20
SCRATCH_END = 1 << 31
"""The addresses of shared or local array number n have n << SCRATCH_SHIFT in them. They fit 32 bits, as on a GPU.

The bits below are a shared array's real address, since swizzles and matrix descriptors are made of those.
"""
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


def function_address(name: str) -> int:
    """It follows from the name alone, so it is the same in every kernel and in every run."""
    number = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest(), "little")
    return FUNCTIONS.start + 16 * number
