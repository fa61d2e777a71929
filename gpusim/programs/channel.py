"""The conversation with a program's shim. `shim/runtime.cpp` is the other side.

The shim sends a request for each call. The simulator answers with any number of commands, each of which gets a reply,
and then with RETURN. Data does not go through the socket: it goes through a file in memory that both have open.
"""

from __future__ import annotations

import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

REQUEST = struct.Struct("<64s2Q192s256s")
_COMMAND = struct.Struct("<5Q")


class ShimOperation(IntEnum):
    RETURN = 0  # (result)
    READ = 1  # (host address, file offset, size): gives the bytes copied into the file
    WRITE = 2  # likewise, out of the file
    MAP = 3  # (address, file offset, size): gives whether it worked
    UNMAP = 4  # (address, size)
    PROTECT = 5  # (address, size, protection)
    PRINT = 6  # (1 for standard output or 2 for standard error, file offset, size)
    CALL = 7  # (function, three arguments)
    ALLOCATE = 8  # (size): gives the address of a new block on the program's heap
    BLOCK_SIZE = 9  # (address): gives the size of the heap block that starts there, or 0
    ENTRY_POINT = 10  # (a call's place in the table of calls): gives the address of its C function


class CallRequest(NamedTuple):
    name: str
    thread: int
    per_thread_default_stream: bool
    frames: bytes
    """The call stack, innermost first, as 64-bit offsets into the executable."""
    arguments: bytes


class ProgramEnded(BaseException):
    """The program's process has gone. It is no Exception, so that nothing on the way takes it for an error."""


class Channel(ABC):
    answer: Callable[[CallRequest], int]
    """Gives a call's result. Whoever serves the program sets it."""

    @abstractmethod
    def command(self, operation: ShimOperation, *operands: int) -> int:
        """Have the shim do something, and return its reply."""


def packed_command(operation: ShimOperation, *operands: int) -> bytes:
    return _COMMAND.pack(operation, *(operand % 2**64 for operand in (*operands, 0, 0, 0, 0)[:4]))


def unpacked_request(message: bytes) -> CallRequest:
    name, thread, per_thread, frames, arguments = REQUEST.unpack(message)
    return CallRequest(name.rstrip(b"\0").decode(errors="replace"), thread, bool(per_thread), frames, arguments)


class SocketChannel(Channel):
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def serve(self) -> None:
        """Answer requests until the program ends, which raises ProgramEnded."""
        while True:
            self._wait_for_reply()

    def command(self, operation: ShimOperation, *operands: int) -> int:
        self._send(operation, *operands)
        return self._wait_for_reply()

    def _wait_for_reply(self) -> int:
        """A request can come first, if a host function that the shim was told to call makes one."""
        while (request := self._receive()).name:
            self._send(ShimOperation.RETURN, self.answer(request))
        return int.from_bytes(request.arguments[:8], "little")

    def _send(self, operation: ShimOperation, *operands: int) -> None:
        try:
            self._connection.send(packed_command(operation, *operands))
        except ConnectionError:
            raise ProgramEnded from None

    def _receive(self) -> CallRequest:
        try:
            message = self._connection.recv(REQUEST.size)
        except ConnectionError:
            raise ProgramEnded from None
        if len(message) != REQUEST.size:
            raise ProgramEnded
        return unpacked_request(message)
