"""One running program: the state that its calls share, and the answering of each call."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from gpusim.analysis.footprint import Touch
from gpusim.diagnostics import Finding, InputError
from gpusim.gpus import Gpu
from gpusim.machine.allocations import Allocation
from gpusim.numerics.formats import Array
from gpusim.programs.call_sites import CallSite, Symboliser
from gpusim.programs.calls import CALLS
from gpusim.programs.channel import CallRequest, ProgramEnded
from gpusim.programs.failures import CudaError, Failures, LibraryError, error_code
from gpusim.programs.in_flight import InFlight
from gpusim.programs.modules import ProgramKernel, ProgramModule, ProgramSymbol
from gpusim.programs.program_memory import ProgramMemory
from gpusim.programs.queues import Action, Capture, NodeType, ProgramStream
from gpusim.runtime import context
from gpusim.runtime.execution import note_unchecked, report_fault
from gpusim.runtime.schedule import Task
from gpusim.runtime.streams import Event, Stream, Work

_T = TypeVar("_T")
_NULL_STREAM, _LEGACY_STREAM, _PER_THREAD_STREAM = 0, 1, 2
_FIRST_HANDLE = 0x6770_7573_0000
_GLOBAL_MODE, _THREAD_LOCAL_MODE = 0, 1


@dataclass
class DeviceSettings:
    """What a program may set. `cudaDeviceReset` puts it all back."""

    flags: int = 0
    cache_config: int = 0
    limits: dict[int, int] = field(default_factory=dict)
    pool_attributes: dict[int, bytes] = field(default_factory=dict)


class HostProgram:
    help_for_device_pointer = "copy it to the host with `cudaMemcpy` first, or allocate it with `cudaMallocManaged`"

    def __init__(self, memory: ProgramMemory, pid: int, gpu: Gpu, say: Callable[[str], None]) -> None:
        """`say` shows a remark of gpusim's own."""
        self.pid, self.gpu, self._say = pid, gpu, say
        self.memory, self.device, self.settings = memory, memory.device, DeviceSettings()
        self.channel = memory.channel
        self.channel.answer = self._answer
        self.in_flight, self.failures = InFlight(self.memory), Failures()
        self.symboliser = Symboliser(f"/proc/{pid}/exe")
        self.kernels: dict[int, ProgramKernel] = {}
        self.symbols: dict[int, ProgramSymbol] = {}
        """Both go by the address of what stands for them on the host."""
        self.variables: dict[ProgramSymbol, tuple[Allocation, Array]] = {}
        """Those that have been placed in memory, each with its initial bytes."""
        self.texture_objects: dict[Allocation, bytes] = {}
        """Surface objects too, each with the descriptions that it was created from."""
        self.relocatable = ProgramModule()
        self.placed_modules: set[ProgramModule] = set()
        self.captures: list[Capture] = []
        self.unprinted: list[tuple[Work, CallSite, str]] = []
        """What kernels have printed. It reaches the program's output when the host waits for them."""
        self.has_independent_streams = False
        """Whether any stream does not wait for the default one."""
        self.is_simulating = self.has_crashed = False
        self.last_call: CallSite | None = None
        self.exit_status: Callable[[int], int] = lambda status: status
        """Has the last word on the status that the program exits with."""
        self._handles: dict[int, object] = {}
        self._handle_numbers = itertools.count(_FIRST_HANDLE, 16)
        self._thread_streams: dict[int, Stream] = defaultdict(ProgramStream)
        self._said: set[str] = set()
        self.request = CallRequest("", 0, False, b"", b"")
        self.site = CallSite("", b"", self.symboliser)
        """The call that is being answered, and where it was made."""

    def _answer(self, request: CallRequest) -> int:
        if (call := CALLS.get(request.name)) is None:
            raise InputError("this program was built by another version of gpusim; build it again")
        outer = self.request, self.site  # A host function may make a call within a call.
        self.request, self.site = request, CallSite(request.name, request.frames, self.symboliser)
        failures = self.failures
        try:
            was_healthy = not failures.sticky
            result = (
                call.function(self, *call.arguments(request.arguments)) if was_healthy or not call.needs_context else 0
            )
            if failures.sticky and call.needs_context:
                failures.set_last(request.thread, failures.sticky)
                return failures.sticky
            return result or 0
        except (CudaError, LibraryError) as error:
            return failures.failed(request.thread, self.site, error)
        finally:
            self.last_call = self.site
            self.request, self.site = outer

    def say_once(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            self._say(remark)

    @contextmanager
    def simulating(self) -> Iterator[None]:
        """While this lasts, the program's death interrupts the simulation."""
        self.is_simulating = True
        try:
            yield
        except ProgramEnded:
            note_unchecked("a launch that was still running when the program ended")
            raise
        finally:
            self.is_simulating = False

    # Handles

    def new_handle(self, thing: object) -> int:
        self._handles[handle := next(self._handle_numbers)] = thing
        return handle

    def handle_of(self, thing: object) -> int:
        return next((handle for handle, known in self._handles.items() if known is thing), 0) or self.new_handle(thing)

    def all_of(self, kind: type[_T]) -> list[_T]:
        return [thing for thing in self._handles.values() if isinstance(thing, kind)]

    def find(self, handle: int, kind: type[_T]) -> _T | None:
        thing = self._handles.get(handle)
        return thing if isinstance(thing, kind) else None

    def named_by(self, handle: int, kind: type[_T], noun: str, error: str = "InvalidResourceHandle") -> _T:
        if (thing := self.find(handle, kind)) is None:
            is_destroyed = handle in self._handles and self._handles[handle] is None
            cause = f"this {noun} has been destroyed" if is_destroyed else f"this {noun} was never created"
            raise CudaError(error, cause, f"create the {noun} first, and destroy it only after its last use")
        return thing

    def destroy(self, handle: int) -> None:
        self._handles[handle] = None

    # Streams

    def stream(self, handle: int = _NULL_STREAM) -> Stream:
        if handle == _PER_THREAD_STREAM or (handle == _NULL_STREAM and self.request.per_thread_default_stream):
            return self._thread_streams[self.request.thread]
        if handle in (_NULL_STREAM, _LEGACY_STREAM):
            return self.device.streams.default
        return self.named_by(handle, ProgramStream, "stream")

    def capture_of(self, stream: Stream) -> Capture | None:
        """The capture that a stream's work goes into. Raises CudaError if work there would spoil one."""
        for capture in self.captures:
            if stream in capture.last_nodes:
                if not capture.is_valid:
                    raise CudaError("StreamCaptureInvalidated", "an earlier error has spoilt this stream's capture")
                return capture
            if stream is self.device.streams.default and any(other.blocking for other in capture.last_nodes):
                cause = "the default stream would have to wait for a stream that is being captured"
                raise capture.spoil(CudaError("StreamCaptureImplicit", cause, "use the Async call, on that stream"))
        return None

    def forbid_during_capture(self, stream: Stream | None = None, always: bool = False) -> None:
        """For a call that waits for the GPU, or allocates. A graph could not replay it."""
        for capture in self.captures:
            is_own = capture.thread == self.request.thread
            is_guarded = capture.mode == _GLOBAL_MODE or (capture.mode == _THREAD_LOCAL_MODE and is_own)
            if always or is_guarded or stream in capture.last_nodes:
                cause = f"`{self.site.name}` cannot be called while a stream is being captured"
                raise capture.spoil(CudaError("StreamCaptureUnsupported", cause, "call it before or after the capture"))

    def submit(self, stream: Stream, type: NodeType, action: Action) -> None:
        """Do some work now; or, if its stream is being captured, add it to the graph."""
        if capture := self.capture_of(stream):
            capture.last_nodes[stream] = [capture.graph.add(type, action, capture.last_nodes[stream])]
        else:
            action(stream)

    def issue(
        self,
        stream: Stream,
        what: str,
        site: CallSite,
        touches: list[Touch],
        task: Callable[[], Task | None] = lambda: None,
    ) -> None:
        """Note a piece of work that is no launch. `what` names it, as in "the copy"; `task` gives its time."""
        streams = self.device.streams
        self.in_flight.add(streams.issue(stream, task() if streams.schedule.is_timing else None), what, site, touches)

    def wait_for(self, point: Stream | Event | None = None) -> None:
        """The host waits: for a stream, an event, or else the whole device."""
        if point is None:
            self.device.streams.host_waits_for_all()
        else:
            self.device.streams.host_waits(point)
        self.in_flight.forget_finished()
        if self.unprinted:
            self.memory.print("".join(text for work, _, text in self.unprinted if work.is_finished))
            self.unprinted = [printed for printed in self.unprinted if not printed[0].is_finished]
        self.failures.sticky = self.failures.sticky or self.failures.fault_in_flight

    def kernel_faulted(self, fault: Finding) -> None:
        """As on a GPU, the program hears of it when it next waits, and can then no longer use the device."""
        error = {"misaligned": "MisalignedAddress", "bad-mask": "IllegalInstruction", "deadlock": "LaunchTimeout"}
        error |= {"private-pointer": "InvalidAddressSpace", "repeated-free": "LaunchFailure"}
        error |= {"bad-copy": "IllegalInstruction", "bad-mbarrier": "LaunchFailure", "exited-block": "LaunchFailure"}
        if fault.kind == "assertion":
            name = "LaunchFailure" if "`trap`" in fault.message else "Assert"
        else:
            name = error.get(fault.kind, "IllegalAddress")
        self.failures.fault_in_flight = error_code(name)

    def host_faulted(self, fault: Finding) -> None:
        report_fault(fault)
        self.failures.finish()

    def caller_notes(self) -> tuple[str, ...]:
        """For a finding: what has called the program's code, if that is not where the process starts."""
        return ()

    def host_memory_at(self, address: int) -> tuple[str, str]:
        """What a finding calls the host's memory that a kernel was given, and the remedy."""
        return "the host's memory", "allocate it with `cudaMalloc`, copy the data there, and pass that pointer"

    @property
    def checks(self) -> bool:
        return context.current().check
