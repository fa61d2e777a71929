"""A program's memory, on both sides: the device's allocations, and the host's own bytes.

All device memory lies in one sparse file that both processes have open, and a device pointer is a real address in the
program. Managed and pinned allocations are mapped there. Device allocations are not, so the host faults on them.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.diagnostics import InputError, Place
from gpusim.machine.allocations import Allocation, MemoryKind, byte_flags
from gpusim.numerics.formats import Array
from gpusim.programs.call_sites import CallSite
from gpusim.programs.channel import Channel, ShimOperation
from gpusim.programs.failures import CudaError
from gpusim.runtime import computer_memory
from gpusim.runtime.device import Device

PAGE = mmap.PAGESIZE
_STAGING_BYTES = 1 << 20
"""The start of the file, through which small things pass."""
_ARENA_BYTES = 1 << 28
_NEARBY = 1 << 19
"""An address this close to an allocation is taken for a pointer into it that has gone astray."""
_MOST_MANAGED_BYTES = 1 << 38
_LONGEST_STRING = 1 << 16
_HOST_VISIBLE = (MemoryKind.MANAGED, MemoryKind.PINNED)
_CLOSE_ON_EXEC = 1


def new_memory_file() -> int:
    """It is libc's `memfd_create`, because conda's builds of Python lack `os.memfd_create`."""
    file: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"gpusim", _CLOSE_ON_EXEC)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def whole_pages(nbytes: int) -> int:
    return -(-nbytes // PAGE) * PAGE


def element_at(allocation: Allocation, offset: int) -> str:
    """For a message. Until a kernel has been given the allocation, the type of its elements is not known."""
    view = allocation.view
    return f"byte {offset:,} of `{view.name}`" if view.dtype.itemsize == 1 else f"`{view.element(offset)}`"


@dataclass
class Backing:
    """Where an allocation's bytes are in the file."""

    data: Array
    offset: int
    arena: mmap.mmap
    arena_offset: int
    is_mapped: bool = False
    flags: int = 0
    """As given to `cudaHostAlloc`."""
    site: CallSite | None = None
    """The call that allocated it, if it is for the program to free."""


class ProgramMemory:
    def __init__(self, device: Device, channel: Channel, file: int, capacity: int) -> None:
        self.device, self.channel, self._file = device, channel, file
        self.capacity, self.used = capacity, 0
        self.backings: dict[Allocation, Backing] = {}
        """Of the allocations that live."""
        self.registered: dict[range, Allocation] = {}
        """Host memory that `cudaHostRegister` has pinned, and the copy of it that kernels work on."""
        self._mapped = self._file_bytes = 0
        self._strings: dict[bytes, int] = {}
        self._staging = self._new_arena(_STAGING_BYTES)
        self._arena, self._arena_start, self._arena_used = self._staging, 0, _STAGING_BYTES

    # The device's side

    def _new_arena(self, nbytes: int) -> mmap.mmap:
        try:
            os.ftruncate(self._file, self._file_bytes + nbytes)
            arena = mmap.mmap(self._file, nbytes, offset=self._file_bytes)
        except OSError as error:
            limit = {errno.EFBIG: "ulimit -f", errno.EMFILE: "ulimit -n"}.get(error.errno or 0, "ulimit -v")
            raise InputError(
                f"this computer cannot map {nbytes:,} more bytes for the GPU's memory ({error.strerror}); "
                f"use smaller arrays, or raise `{limit}`"
            ) from None
        self._file_bytes += nbytes
        return arena

    def new_backing(self, nbytes: int) -> Backing:
        """No part of the file is used twice. It is sparse, so only what lives takes room."""
        padded = whole_pages(max(nbytes, 1))
        if self._arena_used + padded > len(self._arena):
            start = self._file_bytes
            try:
                self._arena = self._new_arena(max(padded, _ARENA_BYTES))
            except InputError:  # Under a limit on its files or addresses, a smaller one may still fit.
                self._arena = self._new_arena(max(padded, _STAGING_BYTES))
            self._arena_start, self._arena_used = start, 0
        within, self._arena_used = self._arena_used, self._arena_used + padded
        return Backing(
            np.frombuffer(self._arena, np.uint8, nbytes, within), self._arena_start + within, self._arena, within
        )

    def allocate(self, nbytes: int, kind: MemoryKind, name: str, place: Place | None) -> Allocation:
        if kind is MemoryKind.MANAGED and self.capacity - self.used < nbytes < _MOST_MANAGED_BYTES:
            raise InputError(f"managed memory beyond the GPU's own is not modelled; ask for less than {nbytes:,} bytes")
        if nbytes > self.capacity - self.used:
            cause = f"{nbytes:,} bytes are asked for, but only {self.capacity - self.used:,} are free"
            help = "check the size for a negative number or an overflow" if nbytes >= 2**62 else "use smaller arrays"
            raise CudaError("MemoryAllocation", cause, help)
        backing = self.new_backing(nbytes)
        allocation = self.device.heap.adopt(backing.data, kind, name)
        allocation.exposed, allocation.host_name, allocation.made_at = True, name, place
        if kind is MemoryKind.DEVICE:  # What the host writes to the other kinds cannot be seen.
            allocation.defined = byte_flags(nbytes)
        self.used += nbytes
        self.keep(allocation, backing, mapped=kind in _HOST_VISIBLE)
        return allocation

    def keep(self, allocation: Allocation, backing: Backing, mapped: bool) -> None:
        self.backings[allocation], backing.is_mapped = backing, mapped
        size = whole_pages(allocation.nbytes)
        if mapped and not self.channel.command(ShimOperation.MAP, allocation.address, backing.offset, size):
            backing.is_mapped = False
            self.free(allocation, None)
            cause = "the system gives the program no more mappings, and each managed or pinned allocation needs one"
            raise CudaError("MemoryAllocation", cause, "allocate fewer, larger arrays")
        self._mapped += mapped

    def free(self, allocation: Allocation, place: Place | None) -> None:
        backing, size = self.backings.pop(allocation), whole_pages(max(allocation.nbytes, 1))
        if backing.is_mapped:
            self.channel.command(ShimOperation.UNMAP, allocation.address, size)
            self._mapped -= 1
        backing.arena.madvise(mmap.MADV_REMOVE, backing.arena_offset, size)
        self.used -= allocation.nbytes
        self.device.heap.free(allocation, place)

    def check_room(self, nbytes: int, what: str) -> None:
        """The file takes up memory only where it has been written. These bytes may have been, or may be new."""
        computer_memory.require(nbytes - 512 * os.fstat(self._file).st_blocks, what)

    def allocation_at(self, address: int) -> Allocation | None:
        """The one that a pointer is into or close to, even if it has been freed. None for the host's own memory."""
        return self.device.heap.addresses.table.nearest(address, _NEARBY)

    def is_live(self, allocation: Allocation) -> bool:
        return allocation in self.backings

    def bytes_of(self, allocation: Allocation) -> Array:
        """Of one that lives, as an array that the heap knows."""
        return self.backings[allocation].data

    def is_host_visible(self, allocation: Allocation) -> bool:
        return allocation in self.backings and self.backings[allocation].is_mapped

    @property
    def has_host_visible(self) -> bool:
        return self._mapped > 0

    def registration_at(self, address: int) -> tuple[range, Allocation] | None:
        return next(((span, copy) for span, copy in self.registered.items() if address in span), None)

    # The host's side

    def copy_from_host(self, allocation: Allocation, offset: int, address: int, nbytes: int) -> None:
        self._transfer(ShimOperation.READ, address, self.backings[allocation].offset + offset, nbytes)

    def copy_to_host(self, address: int, allocation: Allocation, offset: int, nbytes: int) -> None:
        self._transfer(ShimOperation.WRITE, address, self.backings[allocation].offset + offset, nbytes)

    def _transfer(self, operation: ShimOperation, address: int, file_offset: int, nbytes: int) -> None:
        if (done := self.channel.command(operation, address, file_offset, nbytes)) == nbytes:
            return
        verb = "read" if operation is ShimOperation.READ else "write"
        if not address:
            raise CudaError("InvalidValue", "a pointer that it needs is null", "check that its memory was allocated")
        if not done:
            cause = f"the host pointer {address:#x} leads to no memory that the program may {verb}"
            raise CudaError("InvalidValue", cause, "check that the pointer was set; a value may need `&` before it")
        cause = f"it needs {nbytes:,} bytes of host memory, but the program may {verb} only about {done:,} there"
        raise CudaError("InvalidValue", cause, "check the size of the host's array", kind="copy-overrun")

    def _visible_bytes(self, address: int, nbytes: int) -> Array | None:
        """Managed and pinned memory is used directly, since the program's own mapping of it may be protected."""
        allocation = self.allocation_at(address)
        if (
            allocation
            and self.is_host_visible(allocation)
            and 0 <= address - allocation.address <= allocation.nbytes - nbytes
        ):
            return self.backings[allocation].data[address - allocation.address :][:nbytes]
        return None

    def read(self, address: int, nbytes: int) -> bytes:
        """From the host's memory."""
        if (visible := self._visible_bytes(address, nbytes)) is not None:
            return visible.tobytes()
        parts = []
        for start in range(0, nbytes, _STAGING_BYTES):
            size = min(nbytes - start, _STAGING_BYTES)
            self._transfer(ShimOperation.READ, address + start, 0, size)
            parts.append(self._staging[:size])
        return b"".join(parts)

    def write(self, address: int, data: bytes) -> None:
        if (visible := self._visible_bytes(address, len(data))) is not None:
            visible[:] = np.frombuffer(data, np.uint8)
            return
        for start in range(0, len(data), _STAGING_BYTES):
            part = data[start : start + _STAGING_BYTES]
            self._staging[: len(part)] = part
            self._transfer(ShimOperation.WRITE, address + start, 0, len(part))

    def get(self, address: int, format: str) -> tuple[Any, ...]:
        """Values in a format of `struct`, laid out as C lays them out."""
        return struct.unpack(format, self.read(address, struct.calcsize(format)))

    def put(self, address: int, format: str, *values: Any) -> None:
        self.write(address, struct.pack(format, *values))

    def string(self, address: int) -> str:
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_STRING:  # The page after its end may not exist.
            text += self.read(address + len(text), PAGE - (address + len(text)) % PAGE)
        return text.partition(b"\0")[0].decode(errors="replace")

    def constant_string(self, text: bytes) -> int:
        """The address of a string on the program's heap, which is never freed."""
        if text not in self._strings:
            self._strings[text] = self.channel.command(ShimOperation.ALLOCATE, len(text) + 1)
            self.write(self._strings[text], text + b"\0")
        return self._strings[text]

    def heap_block_size(self, address: int) -> int:
        """If the host's `malloc` or `new` gave this very address, how many bytes were asked for; otherwise 0."""
        return self.channel.command(ShimOperation.BLOCK_SIZE, address)

    def print(self, text: str, stream: int = 1) -> None:
        """Through the program's own `stdout` or `stderr`, so that the order is what it is on a GPU."""
        data = text.encode()
        for start in range(0, len(data), _STAGING_BYTES):
            part = data[start : start + _STAGING_BYTES]
            self._staging[: len(part)] = part
            self.channel.command(ShimOperation.PRINT, stream, 0, len(part))
