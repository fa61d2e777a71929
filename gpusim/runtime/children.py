"""A grid's descendants, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from gpusim.analysis.child_races import ChildRaces
from gpusim.analysis.footprint import Footprint, Touch, merged_touches
from gpusim.diagnostics import Finding, InputError, Place
from gpusim.machine.children import Child, Copy, Fill
from gpusim.machine.grid import Run
from gpusim.machine.job import Job, PtxText
from gpusim.machine.lanes import Geometry
from gpusim.machine.observer import Observer
from gpusim.machine.program import Program
from gpusim.ptx.parser import parse

RunGrid = Callable[[Job, Sequence[Observer], tuple[str, ...]], Run]
"""Runs one grid, with some observers and the notes that its findings get."""

MAX_DESCENDANTS = 2**17
_THREADS = 256
_TRANSFER = """.version 8.0
.target sm_75
.address_size 64
.entry transfer(.param .u64 target, .param .u64 source, .param .u64 bytes) {{
  .reg .b64 %i, %target, %source, %bytes;
  .reg .b32 %block, %thread, %byte;
  .reg .pred %is_past;
  ld.param.u64 %target, [target];
  ld.param.u64 %source, [source];
  ld.param.u64 %bytes, [bytes];
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, {threads}, %i;
  setp.ge.u64 %is_past, %i, %bytes;
  @%is_past ret;
  {fetch}
  add.u64 %target, %target, %i;
  st.u8 [%target], %byte;
  ret;
}}"""
_FETCH = {Copy: "add.u64 %source, %source, %i; ld.u8 %byte, [%source];", Fill: "cvt.u32.u64 %byte, %source;"}


@cache
def _transfer_kernel(fetch: str, place: Place) -> tuple[Program, PtxText]:
    """As on a GPU, a kernel's copy or memset is itself a kernel. Here it has a thread for each byte."""
    text = _TRANSFER.format(threads=_THREADS, fetch=fetch)
    module = parse(text, "transfer.ptx")
    function = module.functions["transfer"]
    function.body = [replace(instruction, place=place) for instruction in function.body]
    return Program(module, function.name), PtxText(lambda: text)


def _job_of(child: Child, root: Job) -> Job:
    if isinstance(work := child.work, Job):
        return work
    program, ptx = _transfer_kernel(_FETCH[type(work)], child.issuer.place)
    return replace(
        root,
        name="cudaMemcpyAsync" if isinstance(work, Copy) else "cudaMemsetAsync",
        program=program,
        ptx=ptx,
        geometry=Geometry((max(-(-(work.nbytes % 2**64) // _THREADS), 1), 1, 1), (_THREADS, 1, 1)),
        shared_bytes=0,
        parameters=tuple(value.to_bytes(8, "little", signed=True) for value in work),
        arrays=(),
        stored_through=frozenset(),
        is_cooperative=False,
    )


@dataclass
class _Parent:
    """A grid whose own threads have ended. It is complete only when its children are."""

    job: Job
    waiting: Iterator[Child]
    races: ChildRaces | None
    touches: list[Touch]
    """Its own, and those of its descendants so far."""
    as_child: Child | None


class Family:
    """Runs a grid and its descendants, depth first: a child's own children run before its next sibling."""

    def __init__(
        self, root: Job, run_grid: RunGrid, observers: Sequence[Observer], on_child: Callable[[Job], None], check: bool
    ) -> None:
        self._root, self._run_grid, self._observers = root, run_grid, observers
        self._on_child, self._check = on_child, check
        self.findings: list[Finding] = []
        self.partly_checked: set[str] = set()
        """The kernels that may have a race with their children which was missed."""

    def run(self) -> None:
        stack, count = [self._start(self._root, None, ())], 0
        while stack:
            if (child := next(stack[-1].waiting, None)) is None:
                self._complete(stack.pop(), stack[-1] if stack else None)
                continue
            parent, issuer = stack[-1].job, child.issuer
            if (count := count + 1) > MAX_DESCENDANTS:
                raise InputError(
                    f"`{self._root.name}` has led to over {MAX_DESCENDANTS:,} child grids, which would take too long "
                    f"to simulate; check that the launch at {issuer.place} has an end"
                )
            self._on_child(job := _job_of(child, self._root))
            who = f"{parent.geometry.who(issuer.block, issuer.thread)} of `{parent.name}`"
            stack.append(self._start(job, child, (f"in `{job.name}`, which {who} launched at {issuer.place}",)))

    def _start(self, job: Job, as_child: Child | None, lineage: tuple[str, ...]) -> _Parent:
        races = ChildRaces(job) if self._check and job.program.has_children else None
        footprint = Footprint() if self._check and as_child else None
        run = self._run_grid(job, [*filter(None, (races, footprint)), *self._observers], lineage)
        return _Parent(job, iter(run.children.in_order()), races, footprint.touches if footprint else [], as_child)

    def _complete(self, done: _Parent, parent: _Parent | None) -> None:
        if done.races:
            self.findings += done.races.findings
            self.partly_checked |= set() if done.races.is_complete else {done.job.name}
        if parent and parent.races and done.as_child:
            touches = merged_touches(done.touches)
            parent.races.add_child(done.as_child, touches)
            parent.touches += touches if parent.as_child else []
