"""Fat binaries: the containers in which nvcc embeds a source file's device code."""

import struct
from collections.abc import Iterator

from gpusim.diagnostics import InputError

HEADER = struct.Struct("<IHHQ")
"""The magic number, a version, the header's size, and the size of the entries after it."""
_ENTRY = struct.Struct("<HHIQ")
"""The kind of code, a version, the entry's header's size, and the size of the code after it."""
_MAGIC, _PTX = 0xBA55ED50, 1
MAX_BYTES = 2**30
DAMAGED = "the program's device code is damaged; build it again"


def size_of(header: bytes) -> int:
    if len(header) < HEADER.size:
        raise InputError(DAMAGED)
    magic, _, header_bytes, entry_bytes = HEADER.unpack_from(header)
    if magic != _MAGIC or header_bytes < HEADER.size or header_bytes + entry_bytes > MAX_BYTES:
        raise InputError(DAMAGED)
    return int(header_bytes + entry_bytes)


def ptx_in(fatbin: bytes) -> str:
    offset = HEADER.unpack_from(fatbin)[2]
    while offset + _ENTRY.size <= len(fatbin):
        kind, _, header_bytes, code_bytes = _ENTRY.unpack_from(fatbin, offset)
        code = fatbin[offset + header_bytes : offset + header_bytes + code_bytes]
        if kind == _PTX and b".version" in code[:4096]:
            return code.rstrip(b"\0").lstrip().decode(errors="replace")
        offset += max(header_bytes + code_bytes, _ENTRY.size)
    raise InputError("part of the program holds no plain PTX; compile each of its .cu files with `gpusim nvcc`")


def all_ptx_in(object_file: bytes) -> Iterator[str]:
    mark = HEADER.pack(_MAGIC, 1, HEADER.size, 0)[:8]
    start = object_file.find(mark)
    while start >= 0:
        end = start + size_of(object_file[start : start + HEADER.size])
        yield ptx_in(object_file[start:end])
        start = object_file.find(mark, end)
