"""Host code that Python has loaded as a shared library. Its calls are answered as a whole program's are.

It uses Python's own device, so it meets allocations that it did not make. `shim/in_process.cpp` is the other side.
"""

from __future__ import annotations

import atexit
import ctypes
import hashlib
import mmap
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpusim.diagnostics import Finding, InputError, KernelError, Place
from gpusim.machine.allocations import Allocation
from gpusim.numerics.formats import Array
from gpusim.programs import compiler, toolchain
from gpusim.programs.api.process import AfterFault
from gpusim.programs.call_sites import Symboliser
from gpusim.programs.channel import REQUEST, Channel, ShimOperation, packed_command, unpacked_request
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.program_memory import PAGE, ProgramMemory, new_memory_file
from gpusim.runtime import context
from gpusim.runtime.callers import user_place
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import report

_WORD = ctypes.c_uint64
_ANSWER = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(ctypes.c_long))
_REPLY = ctypes.CFUNCTYPE(_WORD, ctypes.c_int, _WORD, _WORD)
_FROM_A_THREAD = "CUDA calls from a thread that C++ has started are not modelled; start the threads in Python"
_SPARE_BYTES = 1 << 22
"""How much is mapped at a time where the host has touched device memory."""
_ANONYMOUS_FIXED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x10_0000  # The last is MAP_FIXED_NOREPLACE.


def runtime_library() -> Path:
    """Compiled once, into the cache. Its symbols have a version of their own, so a real libcudart cannot take over."""
    source = compiler.runtime_source("in_process")
    target = compiler.cache_folder() / f"libgpusim-{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"
    if not target.exists():
        with compiler.scratch_folder() as scratch:
            (file := scratch / "gpusim_runtime.cpp").write_text(source, encoding="utf-8")
            flags = ["-std=c++17", "-w", "-fPIC", "-shared", f"-Wl,-Bsymbolic,--default-symver,-soname,{target.name}"]
            command = [toolchain.host_compiler(), *flags, str(file), "-ldl", "-o", str(scratch / target.name)]
            succeeded, log = toolchain.run(command, scratch)
            if not succeeded:
                raise compiler.BuildFailed(log)
            (scratch / target.name).replace(target)
    return target


class _DirectChannel(Channel):
    def __init__(self, shim: ctypes.CDLL) -> None:
        self._obey = shim.gpusim_obey
        self._obey.restype = _WORD

    def command(self, operation: ShimOperation, *operands: int) -> int:
        return int(self._obey(packed_command(operation, *operands)))


class _SharedMemory(ProgramMemory):
    """An allocation that Python made has no backing in the file."""

    def is_live(self, allocation: Allocation) -> bool:
        return allocation in self.backings or allocation in self.device.heap.addresses.live

    def bytes_of(self, allocation: Allocation) -> Array:
        return self.device.heap.bytes_of(allocation)

    def copy_from_host(self, allocation: Allocation, offset: int, address: int, nbytes: int) -> None:
        allocation.data[offset : offset + nbytes] = np.frombuffer(self.read(address, nbytes), np.uint8)

    def copy_to_host(self, address: int, allocation: Allocation, offset: int, nbytes: int) -> None:
        self.write(address, allocation.data[offset : offset + nbytes].tobytes())

    def free(self, allocation: Allocation, place: Place | None) -> None:
        if allocation not in self.backings:
            cause = "this memory belongs to a tensor or an array of Python's, which will free it"
            raise CudaError("InvalidValue", cause, "leave this call out", *allocation.origin, kind="bad-free")
        super().free(allocation, place)


class _ThreadState(threading.local):
    raised: BaseException | None = None
    """An exception cannot pass through C++, so it waits here until that code has returned to Python."""


class InProcessHost(HostProgram):
    """One serves all the libraries of a process."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._shim, file, gpu = ctypes.CDLL(str(runtime_library())), new_memory_file(), context.current_gpu()
        memory = _SharedMemory(DEVICE, _DirectChannel(self._shim), file, gpu.memory_bytes)
        super().__init__(memory, os.getpid(), gpu, say)
        self._thread, self._calls_under_way = _ThreadState(), 0
        self._symbolisers: dict[bytes, Symboliser] = {}
        self._spare_pages: list[range] = []
        self._callbacks = _ANSWER(self._on_call), _REPLY(self._on_question)
        self._shim.gpusim_connect(*self._callbacks, file, ctypes.pythonapi.PyGILState_GetThisThreadState)
        atexit.register(self._disconnect)

    def _disconnect(self) -> None:
        self._shim.gpusim_connect(None, None, -1, None)
        self.close_symbolisers()

    def close_symbolisers(self) -> None:
        while self._symbolisers:
            self._symbolisers.popitem()[1].close()

    @contextmanager
    def called(self) -> Iterator[None]:
        """Put this around each call from Python into a library."""
        with DEVICE.lock:
            self._before_call()
        try:
            yield
        finally:
            # What the simulator has raised replaces the exception by which the shim left the C++ code.
            if self._shim.gpusim_has_refused_a_thread():
                self.raise_later(InputError(_FROM_A_THREAD))
            raised, self._thread.raised = self._thread.raised, None
            self._after_call()
            if raised:
                raise raised from None

    def _before_call(self) -> None:
        self._calls_under_way += 1
        if self._calls_under_way == 1:
            self._shim.gpusim_catch_faults(True)

    def _after_call(self) -> None:
        with DEVICE.lock:
            self._calls_under_way -= 1
            if self._calls_under_way == 0:
                self._shim.gpusim_catch_faults(False)
            while self._spare_pages:
                pages = self._spare_pages.pop()
                self.channel.command(ShimOperation.UNMAP, pages.start, len(pages))
            self.in_flight.forget_finished()
            if collector := context.current().collector:
                collector.partly_checked |= self.in_flight.partly_checked
            self.failures.set_last(threading.get_native_id(), 0)
            self.failures.finish()

    def _on_call(self, request: int, library: bytes, result: ctypes._Pointer[ctypes.c_long]) -> bool:
        try:
            with DEVICE.lock:
                call = unpacked_request(ctypes.string_at(request, REQUEST.size))
                if self._thread.raised and call.name.endswith("LaunchKernel"):
                    return False
                DEVICE.heap.collect()
                self.gpu = context.current_gpu()
                self.symboliser = self._symbolisers.setdefault(library, Symboliser(os.fsdecode(library)))
                result[0] = self._answer(call)
                self._print_output()
                if call.name == "gpusimHostFault":
                    result[0] = self._after_host_fault(result[0], int.from_bytes(call.arguments[:8], "little"))
        except BaseException as error:
            self.raise_later(error)
            return False
        return True

    def _on_question(self, question: int, a: int, b: int) -> int:
        try:
            return self.reply(question, a, b)
        except BaseException as error:
            self.raise_later(error)
            return 0

    def reply(self, question: int, a: int, b: int) -> int:
        """To `gpusim_ask`."""
        raise NotImplementedError

    def raise_later(self, error: BaseException) -> None:
        self._thread.raised = self._thread.raised or error

    def _print_output(self) -> None:
        """Python's own waits are not seen here, so what a kernel prints appears at once."""
        printed, self.unprinted = self.unprinted, []
        for _, _, text in printed:
            (context.current().output or sys.stdout.write)(text)

    def caller_notes(self) -> tuple[str, ...]:
        return (f"called from {user_place()}",)

    def kernel_faulted(self, fault: Finding) -> None:
        """As for every launch from Python, the fault is raised at once, and the device stays usable."""
        raise KernelError(fault)

    def host_faulted(self, fault: Finding) -> None:
        if fault.kind == "crash":  # Python is about to die, so nobody else could show it.
            sys.stdout.flush()
            print(fault, file=sys.stderr, flush=True)
        elif self._thread.raised is None:
            report(fault := replace(fault, notes=(*fault.notes, *self.caller_notes())))
            self.raise_later(KernelError(fault))

    def _after_host_fault(self, verdict: int, address: int) -> int:
        """To stop here would end Python. So the code goes on with blank memory, and the fault is raised afterwards."""
        if verdict != AfterFault.STOP:
            return verdict
        start, libc = address - address % PAGE, ctypes.CDLL(None)
        libc.mmap.restype = _WORD
        for size in (_SPARE_BYTES, PAGE):
            access = mmap.PROT_READ | mmap.PROT_WRITE
            if libc.mmap(_WORD(start), _WORD(size), access, _ANONYMOUS_FIXED, -1, _WORD(0)) == start:
                self._spare_pages.append(range(start, start + size))
                return AfterFault.RETRY
        print(self._thread.raised, file=sys.stderr, flush=True)
        return AfterFault.CRASH
