"""What an extension's C++ code finds when it asks about tensors and streams."""

from __future__ import annotations

from collections import deque
from enum import IntEnum
from typing import Any

import torch

from gpusim.machine.allocations import MemoryKind
from gpusim.programs.in_process import InProcessHost
from gpusim.runtime.device import DEVICE
from gpusim.runtime.streams import Stream
from gpusim.standins.progress import say
from gpusim.standins.torch import storage, streams

_MOST_REMEMBERED = 256


class Question(IntEnum):
    """As in include/gpusim_questions.h."""

    IS_ON_GPU = 0  # (storage)
    ADDRESS = 1  # (storage, the host's address of a byte in it): gives what `data_ptr` does
    HOST_ADDRESS = 2  # (device address): gives 0 if nothing is there
    PLACE_AT = 3  # (storage, device address): the storage is over the bytes of that address
    CURRENT_STREAM = 4
    SET_STREAM = 5  # (handle): gives that of the one before
    NEW_STREAM = 6
    SYNCHRONIZE = 7


def _storage_at(pointer: int) -> Any:
    """The Python object of a `c10::StorageImpl`."""
    return torch.UntypedStorage._new_with_weak_ptr(pointer)


class TorchHost(InProcessHost):
    help_for_device_pointer = "give the pointer to a kernel, or read the tensor's `.cpu()` or `.item()`"

    def __init__(self) -> None:
        super().__init__(say)
        self._cpu_tensors: deque[range] = deque(maxlen=_MOST_REMEMBERED)
        """The bytes of the latest CPU tensors whose pointers were asked for."""

    def reply(self, question: int, a: int, b: int) -> int:
        match Question(question):
            case Question.IS_ON_GPU:
                return storage.holds_device_memory(_storage_at(a))
            case Question.ADDRESS:
                return self._address(_storage_at(a), b) if a else b
            case Question.HOST_ADDRESS:
                return self._host_address(a)
            case Question.PLACE_AT:
                self._place(_storage_at(a), b)
            case Question.CURRENT_STREAM:
                return streams.current_handle()
            case Question.SET_STREAM:
                before = streams.current_handle()
                streams.set_stream(streams.with_handle(a))
                return before
            case Question.NEW_STREAM:
                return streams.Stream().cuda_stream
            case Question.SYNCHRONIZE:
                torch.cuda.synchronize()
        return 0

    def _address(self, holder: Any, on_host: int) -> int:
        residence, span = storage.residence_in(holder), storage.span_of_storage(holder)
        if residence is None:
            self._cpu_tensors.append(span)
            return on_host
        address = storage.device_address(holder) + on_host - span.start
        if residence.kind is MemoryKind.DEVICE:
            return address
        # The host and kernels both use pinned memory, by the host's address, as after `cudaHostRegister`.
        residence.note_written()
        self.memory.registered[span] = residence.placed(holder)[1]
        return on_host

    def _host_address(self, address: int) -> int:
        with DEVICE.lock:
            allocation = DEVICE.heap.addresses.table.holding(address)
            if allocation is None or not self.memory.is_live(allocation):
                return 0
            return int(allocation.data.ctypes.data) + address - allocation.address

    def _place(self, holder: Any, address: int) -> None:
        with DEVICE.lock:
            allocation = DEVICE.heap.addresses.table.holding(address)
            assert allocation
            storage.place_over(holder, self.memory.bytes_of(allocation), allocation)

    def _before_call(self) -> None:
        super()._before_call()
        self.has_independent_streams |= streams.has_several()
        registered = self.memory.registered
        for span in [span for span, allocation in registered.items() if not self.memory.is_live(allocation)]:
            del registered[span]

    def stream(self, handle: int = 0) -> Stream:
        return streams.by_handle(handle) if handle and streams.find(handle) else super().stream(handle)

    def host_memory_at(self, address: int) -> tuple[str, str]:
        if any(address in span for span in self._cpu_tensors):
            help = "move it with `.cuda()`; a tensor that C++ makes needs the `options()` of one on the GPU"
            return "a CPU tensor", help
        return super().host_memory_at(address)
