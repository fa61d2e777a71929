"""Where each kind of memory lies among the 64-bit addresses.

Everything lies far from everything else, so a stray address still tells which array it was meant for.
"""

import hashlib

SCRATCH_SHIFT = 20
SCRATCH_END = 1 << 31
"""Shared or local array number n starts at n << SCRATCH_SHIFT. Such addresses fit 32 bits, as on a GPU."""

HEAP = range(0x2000_0000_0000, 0x5000_0000_0000)
"""The device's own allocations. A process leaves this range unused, so these can be real addresses in a program."""

LOANS, LOAN_SPACING = 1 << 47, 1 << 36
"""NumPy arrays that are lent to the device for one launch."""

PARAMETERS, PARAMETER_SPACING = 1 << 54, 1 << 36
FUNCTIONS = range(1 << 55, 1 << 56)

WINDOW = 0x7F << 56
"""The generic address of shared or local memory is its own address plus this."""

REACH = 1 << 35
"""An address further than this from every allocation belongs to none. An `int` index into `double`s stays within it."""


def without_window(address: int) -> int:
    return address - WINDOW if 0 <= address - WINDOW < SCRATCH_END else address


def function_address(name: str) -> int:
    """It follows from the name alone, so it is the same in every kernel and in every run."""
    number = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest(), "little")
    return FUNCTIONS.start + 16 * number
