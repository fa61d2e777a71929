"""Where a number came from: the loads, shuffles and roundings behind it, found by walking a recording backwards."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpusim.analysis.contents import Memory
from gpusim.analysis.dataflow import routes
from gpusim.analysis.exact import Rounding, rounded_format
from gpusim.analysis.recording import OUTPUTS, Recording
from gpusim.analysis.values import InMemory, InRegisters, Value
from gpusim.diagnostics import Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.instructions import matrix, sparsity
from gpusim.machine.instructions.descriptors import shared_matrices
from gpusim.machine.instructions.mma_operands import keeps_c, negates
from gpusim.machine.lanes import lane_of
from gpusim.machine.memory import Access, Region
from gpusim.numerics.formats import FORMAT_OF, Array, DType
from gpusim.ptx.effects import Operation
from gpusim.ptx.types import DTYPES

MAX_NODES = 100_000
_MOVERS = {Operation[name] for name in ("MOVE", "RESIZE", "CVT", "SELECT", "PERMUTE", "SHL", "SHR", "AND", "OR")}
"""These often only move a value's bytes about, and are then left out of the tree."""


@dataclass(eq=False)
class Node:
    """A value, how it arose, and the values that it was made from."""

    kind: str
    """input, constant, operation, shuffle, memory, atomic or untraced."""
    label: str
    value: Any
    place: Place | None = None
    thread: int | None = None
    rounding: Rounding | None = None
    children: list[Node] = field(default_factory=list, repr=False)
    time: int = 0


class Piece(NamedTuple):
    """Some bytes of one thread's operand or result."""

    event: int
    number: int
    """Which operand, or which result."""
    thread: int
    byte: int
    dtype: DType


def value_of(array: Array, thread: int, byte: int, dtype: DType) -> Any:
    raw = lane_of(array, 0, thread).tobytes()[byte : byte + dtype.itemsize]
    return np.frombuffer(raw.ljust(dtype.itemsize, b"\0"), dtype)[0]


class Walker:
    """Builds the nodes for one recording. It keeps a worklist and does not recurse, as chains can be thousands long."""

    def __init__(self, recording: Recording) -> None:
        self.events, self.block = recording.events, recording.block
        self._geometry = recording.job.geometry
        self._recording = recording
        self._nodes: dict[Piece, Node] = {}
        self._unexplained: list[tuple[Node, Piece]] = []
        self._stores: dict[Region, list[int]] = defaultdict(list)
        for number, event in enumerate(self.events):
            for region in {a.region for a in event.own_accesses if a.kind != "load" and a.values is not None}:
                self._stores[region].append(number)

    def explain_operand(self, piece: Piece) -> Node:
        return self._finished(self._operand(piece))

    def explain_result(self, piece: Piece) -> Node:
        return self._finished(self._result(piece))

    def explain_element(self, region: Region, offset: int, value: Any, number: int, thread: int = 0) -> Node:
        """An element that has `value` after an event."""
        node = Node("input", "", value)
        self._explain_memory(node, number + 1, region, offset, thread)
        if found := self._last_store(number + 1, region, offset, thread):
            op = found[1].operation.op if found[1].operation else self.events[found[0]].op
            node.place, node.thread = op.instruction.place, author(found[1], found[2])
        return self._finished(node)

    def explain_value(self, value: Value, thread: int, number: int, memory: Memory) -> Node:
        """One thread's variable, as it is after an event. Of a pair of halves, the first is explained."""
        dtype = DTYPES[value.type.removesuffix("x2")]
        node = Node("constant", "", value_of(value.reading.values[None], thread, 0, dtype))
        if isinstance(value, InRegisters) and (producer := value.producer(thread)):
            return self.explain_result(Piece(*producer, thread, 0, dtype))
        if isinstance(value, InMemory) and (found := memory.locate(int(value.addresses[thread]))):
            return self.explain_element(*found, node.value, number, thread)
        return node

    def _finished(self, root: Node) -> Node:
        while self._unexplained:
            node, piece = self._unexplained.pop()
            if len(self._nodes) > MAX_NODES:
                node.kind, node.label = "untraced", f"not traced: the tree is cut at {MAX_NODES:,} nodes"
            else:
                self._explain(node, piece)
        return root

    def _producer(self, piece: Piece) -> Piece | None:
        code = int(lane_of(self.events[piece.event].producers[piece.number], 0, piece.thread))
        return None if code < 0 else piece._replace(event=code // OUTPUTS, number=code % OUTPUTS)

    def _operand(self, piece: Piece) -> Node:
        if result := self._producer(piece):
            return self._result(result)
        return self._given(piece)

    def _given(self, piece: Piece) -> Node:
        """An operand that no instruction produced: a special register, an address or a constant."""
        event = self.events[piece.event]
        slot = event.op.sources[piece.number].slot
        name = next((symbol.name for symbol, (at, _) in event.frame.routine.symbols.items() if at == slot), "")
        if unset := event.frame.routine.unset.get(slot):
            name = f"{unset[0]}, never assigned"
        return Node("input" if name else "constant", name, value_of(event.inputs[piece.number], *piece[2:]))

    def _result(self, piece: Piece) -> Node:
        while moved := self._moved_from(piece):
            if (earlier := self._producer(moved)) is None:
                return self._given(moved)
            piece = earlier
        if piece not in self._nodes:
            event = self.events[piece.event]
            value, instruction = value_of(event.outputs[piece.number], *piece[2:]), event.op.instruction
            node = self._nodes[piece] = Node(
                "operation", instruction.opcode, value, instruction.place, piece.thread, time=event.time
            )
            self._unexplained.append((node, piece))
        return self._nodes[piece]

    def _sources(self, piece: Piece) -> list[tuple[int, slice]]:
        """The operands that a result's first byte depends on, in this lane."""
        event = self.events[piece.event]
        return [
            (route.input, route.input_bytes)
            for route in routes(event)
            if route.output == piece.number
            and piece.byte in range(8)[route.output_bytes]
            and lane_of(route.when, 0, piece.thread)
        ]

    def _moved_from(self, piece: Piece) -> Piece | None:
        """The operand that this result is a mere copy of, if there is one."""
        event = self.events[piece.event]
        effects = event.op.effects
        if len(event.accesses) == 1 and self._only_passes_through(event.accesses[0].region):
            return self._stored_by_thread(piece)
        if effects.operation not in _MOVERS or not effects.is_pure or event.op.instruction.undefined:
            return None
        wanted = value_of(event.outputs[piece.number], *piece[2:]).tobytes()
        for index, part in self._sources(piece):
            fits = part.start is not None and part.start + piece.dtype.itemsize <= event.inputs[index].itemsize
            if fits and value_of(event.inputs[index], piece.thread, part.start, piece.dtype).tobytes() == wanted:
                return piece._replace(number=index, byte=part.start)
        return None

    def _only_passes_through(self, region: Region) -> bool:
        """Arguments go through local memory, and so do many of a debug build's variables. They count as registers."""
        recording = self._recording
        return region.space == "local" and (not recording.is_local_array(region) or region in recording.call_parameters)

    def _stored_by_thread(self, loaded: Piece) -> Piece | None:
        """The operand of the store that a load from local memory finds, if one store made all of it."""
        event, thread = self.events[loaded.event], loaded.thread
        load = event.accesses[0]
        offset = int(lane_of(load.offset, 0, thread)) + loaded.number * (load.size // len(event.outputs)) + loaded.byte
        if not (found := self._last_store(loaded.event, load.region, offset, thread)) or found[1].kind != "store":
            return None
        number, store, _ = found
        position = store.position + offset - int(lane_of(store.offset, 0, thread))
        stored = self.stored_piece(number, thread, position, loaded.dtype)
        values = self.events[number].inputs[stored.number], event.outputs[loaded.number]
        is_same = value_of(values[0], *stored[2:]).tobytes() == value_of(values[1], *loaded[2:]).tobytes()
        return stored if is_same else None

    def _explain(self, node: Node, piece: Piece) -> None:
        event = self.events[piece.event]
        if event.op.instruction.undefined:
            node.kind, node.label = "input", f"{event.op.instruction.undefined}, never assigned"
        elif event.source_threads is not None:
            source = int(lane_of(event.source_threads, 0, piece.thread))
            node.kind, node.label = "shuffle", f"from lane {source % WARP_SIZE}"
            if event.absent is not None and lane_of(event.absent, 0, piece.thread):
                node.label += ", which takes no part: undefined"
            else:
                node.children = [self._operand(piece._replace(number=0, thread=source))]
        elif event.op.effects.operation is Operation.TEXTURE:
            node.kind, node.label = "input", _texels_read(event.accesses, piece.thread)
        elif event.accesses and event.op.effects.operation is not Operation.MMA:
            self._explain_load(node, piece)
        elif event.byte_permutation is not None:
            own = piece.thread % WARP_SIZE
            lane, byte = divmod(int(event.byte_permutation[own, piece.byte]), 4)
            node.kind, node.label = "shuffle", f"from lane {lane}"
            node.children = [self._operand(piece._replace(number=0, thread=piece.thread - own + lane, byte=byte))]
        else:
            self._explain_arithmetic(node, piece)

    def _explain_arithmetic(self, node: Node, piece: Piece) -> None:
        effects = self.events[piece.event].op.effects
        if effects.operation is Operation.MMA:
            node.children, rounds = self._mma_terms(piece), node.value.dtype in FORMAT_OF
        else:
            fmt = rounded_format(effects)
            node.children, rounds = self._operands(piece), fmt is not None and fmt.dtype == node.value.dtype
        if rounds:
            node.rounding = Rounding(effects.operation, tuple(child.value for child in node.children), node.value)

    def _operands(self, piece: Piece) -> list[Node]:
        event, children = self.events[piece.event], []
        if event.op.effects.is_collective:  # a vote or a reduction
            first = piece.thread - piece.thread % WARP_SIZE
            threads = [t for t in range(first, first + WARP_SIZE) if lane_of(event.mask, 0, t)]
            return [self._operand(Piece(piece.event, 0, thread, 0, event.inputs[0].dtype)) for thread in threads]
        for index, part in dict(self._sources(piece)).items():
            half = part.start is not None and event.op.effects.packed
            byte, dtype = (piece.byte, piece.dtype) if half else (0, event.inputs[index].dtype)
            children.append(self._operand(Piece(piece.event, index, piece.thread, byte, dtype)))
        return children

    def _mma_terms(self, piece: Piece) -> list[Node]:
        """C's element, and then each pair of factors. Integers narrower than a byte are shown by the byte."""
        event = self.events[piece.event]
        op, (warp, lane) = event.op, divmod(piece.thread, WARP_SIZE)
        atom, sums = matrix.atom_of(op.form), matrix.element_dtype(op.form, "d")
        value = (event.outputs[0].itemsize * piece.number + piece.byte) // sums.itemsize
        column, row = divmod(int(atom.elements("c")[lane, value]), atom.m)
        rows_of_b = np.arange(atom.extents("a")[1])
        if "metadata" in op.roles:
            rows_of_b = sparsity.positions(op, event.inputs, self._geometry)[:, row, 0, warp]

        is_added = lane_of(keeps_c(event), 0, piece.thread)
        terms = [self._mma_element(piece, "c", column, row) if is_added else Node("constant", "", sums.type(0))]
        for stored, k in enumerate(rows_of_b.tolist()):
            a = self._mma_element(piece, "a", stored, row)
            if negates(event):
                a = Node("operation", "neg", -a.value, op.instruction.place, piece.thread, None, [a], event.time)
            terms += [a, self._mma_element(piece, "b", k, column)]
        return terms

    def _mma_element(self, piece: Piece, name: str, column: int, row: int) -> Node:
        event = self.events[piece.event]
        op, (warp, lane) = event.op, divmod(piece.thread, WARP_SIZE)
        atom, dtype = matrix.atom_of(op.form), matrix.element_dtype(op.form, name)
        if shared := shared_matrices(op, event.inputs, self._geometry).get(name):
            thread, position = (int(x[column, row, warp]) for x in shared.owners)
            access = _access_at(event.accesses, thread, position)
            assert access is not None and access.values is not None
            byte = position - access.position
            node = Node("input", "", value_of(access.values, thread, byte, dtype))
            self._explain_memory(
                node, piece.event, access.region, int(lane_of(access.offset, 0, thread)) + byte, thread
            )
            return node
        owner, position = divmod(int(atom.owners(name)[column, row]), atom.elements(name).shape[1])
        register, byte = divmod(position * dtype.itemsize, max(dtype.itemsize, 4))
        return self._operand(
            Piece(piece.event, op.sources_of(name)[register], piece.thread - lane + owner, byte, dtype)
        )

    def _explain_load(self, node: Node, piece: Piece) -> None:
        event, thread = self.events[piece.event], piece.thread
        total = max(access.position + access.size for access in event.accesses)
        if event.byte_permutation is None:
            position = piece.number * (total // len(event.outputs)) + piece.byte
        else:
            byte = event.outputs[0].itemsize * piece.number + piece.byte
            lane, position = divmod(int(event.byte_permutation[thread % WARP_SIZE, byte]), total)
            thread += lane - thread % WARP_SIZE
        access, found = _access_at(event.accesses, thread, position), _touching(event.accesses, thread, position)
        if access and found and access.owners is not None:
            node.kind, node.label = (
                "input",
                f"{found[0].element(found[1])} of the cluster's block {access.owners.item()}",
            )
        elif found:
            self._explain_memory(node, piece.event, *found, thread)

    def _explain_memory(self, node: Node, before: int, region: Region, offset: int, thread: int) -> None:
        node.kind, node.label = "input", region.element(offset)
        if found := self._last_store(before, region, offset, thread):
            self._explain_store(node, found[0], found[1], offset, found[2])
        elif region.is_scratch:
            node.label += ", never written"

    def _last_store(self, before: int, region: Region, offset: int, thread: int) -> tuple[int, Access, int] | None:
        """Its event, its access and the thread that made it. In local memory, only `thread`'s own count."""
        stores = self._stores[region]
        for number in (stores[at] for at in range(bisect_left(stores, before) - 1, -1, -1)):
            for access in reversed(self.events[number].own_accesses):
                if access.region is region and access.kind != "load" and access.values is not None:
                    hit = access.mask & (access.offset <= offset) & (offset < access.offset + access.size)
                    writers = np.flatnonzero(np.broadcast_to(hit, (1, max(hit.shape[1], thread + 1)))[0])
                    if len(writers := writers[writers == thread] if region.space == "local" else writers):
                        return number, access, int(writers[-1])
        return None

    def _explain_store(self, node: Node, number: int, access: Access, offset: int, thread: int) -> None:
        position = access.position + offset - int(lane_of(access.offset, 0, thread))
        node.kind, is_incoming = "memory", any(access is each for each in self.events[number].incoming)
        source = _touching(access.copied_from or [], thread, position)
        if is_incoming and not (source and source[0].space == "global"):
            node.kind, node.label = "input", f"{node.label}, sent by a block of the cluster"
        elif access.kind == "atomic" and self.events[number].op.effects.stored:
            node.kind, node.label = "atomic", f"{node.label}, after atomic updates"
            node.children = self._updates(number, access.region, offset, node.value.dtype)
        elif access.kind == "atomic" or (access.copied_from is None and access.operation):
            node.kind, node.label = "untraced", f"{node.label}, after an asynchronous update, not traced"
        elif access.copied_from is None:
            node.children = [self._operand(self.stored_piece(number, thread, position, node.value.dtype))]
        elif source:
            node.children = [Node("input", source[0].element(source[1]), node.value)]
            if source[0].space == "shared" and access.region.space == "global":  # It is read when the copy is issued.
                self._explain_memory(node.children[0], number, *source, thread)
        else:
            node.kind, node.label = "input", f"{node.label}, filled in by a copy from outside its source"

    def explain_stored(self, number: int, access: Access, offset: int, thread: int, dtype: DType) -> Node:
        """What one lane of an event's access brings to an element."""
        position = access.position + offset - int(lane_of(access.offset, 0, thread))
        if access.copied_from is None:
            return self.explain_operand(self.stored_piece(number, thread, position, dtype))
        load = _access_at(access.copied_from, thread, position)
        assert load and load.values is not None
        node = Node("input", "", value_of(load.values, thread, position - load.position, dtype))
        self._explain_memory(
            node, number, load.region, int(lane_of(load.offset, 0, thread)) + position - load.position, thread
        )
        return self._finished(node)

    def _updates(self, last: int, region: Region, offset: int, dtype: DType) -> list[Node]:
        """What this block's atomics brought to a word, back to its last plain store."""
        updates: list[Node] = []
        for number in reversed(self._stores[region][: bisect_left(self._stores[region], last) + 1]):
            for access in (each for each in self.events[number].accesses if each.owners is None):
                threads = np.flatnonzero(access.mask & (access.offset == offset)) if access.region is region else ()
                if len(threads) and access.kind == "store":
                    return updates
                updates[:0] = [self._operand(self.stored_piece(number, int(thread), 0, dtype)) for thread in threads]
        return updates

    def stored_piece(self, number: int, thread: int, position: int, dtype: DType) -> Piece:
        event = self.events[number]
        indices = event.op.sources_of(event.op.effects.stored)
        index, byte = divmod(position, event.inputs[indices[0]].itemsize)
        return Piece(number, indices[index], thread, byte, dtype)


def author(access: Access, lane: int) -> int:
    """The thread behind a lane's access. A bulk copy is spread over all lanes, but one thread started it."""
    return lane if access.issuer is None else int(lane_of(access.issuer, 0, lane))


def _access_at(accesses: list[Access], thread: int, position: int) -> Access | None:
    """The access that has the byte at `position`, of those that a thread loaded."""
    return next((a for a in accesses if 0 <= position - a.position < a.size and lane_of(a.mask, 0, thread)), None)


def _texels_read(accesses: list[Access], thread: int) -> str:
    texels = [a.region.element(int(lane_of(a.offset, 0, thread))) for a in accesses if lane_of(a.mask, 0, thread)]
    return f"a texture fetch from {', '.join(texels) or 'outside the texture'}"


def _touching(accesses: list[Access], thread: int, position: int) -> tuple[Region, int] | None:
    """Where that byte lies in memory."""
    if access := _access_at(accesses, thread, position):
        return access.region, int(lane_of(access.offset, 0, thread)) + position - access.position
    return None
