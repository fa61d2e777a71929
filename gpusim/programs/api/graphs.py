"""Graphs: captured from streams or built node by node, and then launched."""

from __future__ import annotations

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from gpusim.machine.lanes import Geometry
from gpusim.programs import transfers
from gpusim.programs.api.copies import ends_in_3d
from gpusim.programs.api.launches import launch_action
from gpusim.programs.api.streams import host_action
from gpusim.programs.calls import Int, Long, Pointer, Size, also_named, call
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import Action, Capture, Graph, GraphNode, NodeType
from gpusim.programs.transfers import Box, end_at
from gpusim.runtime.streams import Event, Stream

_NOT_CAPTURING, _ACTIVE, _INVALIDATED = range(3)
_TOPOLOGY_CHANGED, _NODE_TYPE_CHANGED = 2, 3
_KERNEL_NODE_PARAMS = "Q3I3IIQ"
"""The kernel, the grid, the block, the shared bytes and the arguments."""
_MEMSET_PARAMS = "QQIIQQ"
"""The destination, the pitch, the value, the size of an element, the width and the height."""


@dataclass(eq=False)
class InstantiatedGraph:
    """A graph's nodes as they were when it was instantiated, each after those that it depends on."""

    actions: dict[GraphNode, Action]
    dependencies: dict[GraphNode, list[GraphNode]]

    @classmethod
    def of(cls, graph: Graph) -> InstantiatedGraph:
        dependencies = {node: list(node.dependencies) for node in graph.nodes}
        try:
            order = list(TopologicalSorter(dependencies).static_order())
        except CycleError:
            raise CudaError("InvalidValue", "the graph's dependencies form a cycle", "remove one of them") from None
        return cls({node: node.action for node in order}, dependencies)

    @property
    def shape(self) -> list[list[int]]:
        numbers = {node: number for number, node in enumerate(self.dependencies)}
        return [sorted(numbers[node] for node in nodes) for nodes in self.dependencies.values()]

    def run(self, program: HostProgram, stream: Stream) -> None:
        """Only the edges order the nodes. So a node goes on with a dependency's stream, or else gets one of its own."""
        streams = program.device.streams
        # This must be known before the first branch runs, or its accesses would not be kept for the race check.
        is_chain = all(earlier in self.dependencies[later] for earlier, later in pairwise(self.actions))
        program.has_independent_streams |= not is_chain
        streams.record(start := Event(), stream)
        done: dict[GraphNode, Event] = {}
        chain_ends: dict[GraphNode | None, Stream] = {None: stream}
        for node, action in self.actions.items():
            continued = next((end for end in (*self.dependencies[node], None) if end in chain_ends), node)
            own = chain_ends.pop(continued, None) or Stream(blocking=False)
            for event in (start, *(done[dependency] for dependency in self.dependencies[node])):
                streams.stream_waits(own, event)
            action(own)
            streams.record(done.setdefault(node, Event()), own)
            chain_ends[node] = own
        for event in done.values():
            streams.stream_waits(stream, event)


def _graph(program: HostProgram, handle: Pointer) -> Graph:
    return program.named_by(handle, Graph, "graph", "InvalidValue")


def _instance(program: HostProgram, handle: Pointer) -> InstantiatedGraph:
    return program.named_by(handle, InstantiatedGraph, "executable graph", "InvalidValue")


def _node(program: HostProgram, handle: Pointer) -> GraphNode:
    return program.named_by(handle, GraphNode, "node", "InvalidValue")


def _nodes(program: HostProgram, array: Pointer, count: int) -> list[GraphNode]:
    return [_node(program, handle) for handle in program.memory.get(array, f"{count}Q")] if count else []


# Capture


def _capture_with(program: HostProgram, stream: Stream) -> Capture | None:
    return next((capture for capture in program.captures if stream in capture.last_nodes), None)


@call
def cudaStreamBeginCapture(program: HostProgram, stream: Pointer, mode: Int) -> None:
    queue = program.stream(stream)
    if queue is program.device.streams.default:
        raise CudaError("StreamCaptureUnsupported", "the default stream cannot be captured", "create a stream")
    if _capture_with(program, queue):
        raise CudaError("IllegalState", "this stream is being captured already", "end that capture first")
    program.captures.append(Capture(queue, program.request.thread, mode, last_nodes={queue: []}))


@call
def cudaStreamIsCapturing(program: HostProgram, stream: Pointer, result: Pointer) -> None:
    capture = _capture_with(program, program.stream(stream))
    program.memory.put(
        result, "i", _NOT_CAPTURING if capture is None else _ACTIVE if capture.is_valid else _INVALIDATED
    )


@call
def cudaStreamEndCapture(program: HostProgram, stream: Pointer, result: Pointer) -> None:
    queue = program.stream(stream)
    if (capture := _capture_with(program, queue)) is None:
        raise CudaError("IllegalState", "this stream is not being captured", "call `cudaStreamBeginCapture` first")
    if capture.origin is not queue:
        raise CudaError("StreamCaptureUnmatched", "the capture began in another stream", "end it in that one")
    program.captures.remove(capture)
    program.memory.put(result, "Q", 0)
    if not capture.is_valid:
        raise CudaError("StreamCaptureInvalidated", "an earlier error has spoilt the capture", "mend that first")
    followed = {dependency for node in capture.graph.nodes for dependency in node.dependencies}
    if any(node not in followed and node not in capture.last_nodes[queue] for node in capture.graph.nodes):
        help = "record an event after that work, and let this stream wait for it"
        raise CudaError("StreamCaptureUnjoined", "another stream's work was never joined back to this one", help)
    program.memory.put(result, "Q", program.new_handle(capture.graph))


# Building


@call
def cudaGraphCreate(program: HostProgram, result: Pointer, flags: Int) -> None:
    check_flags(flags, 0)
    program.memory.put(result, "Q", program.new_handle(Graph()))


@call
def cudaGraphDestroy(program: HostProgram, graph: Pointer) -> None:
    _graph(program, graph)
    program.destroy(graph)


@call
def cudaGraphClone(program: HostProgram, result: Pointer, graph: Pointer) -> None:
    copies = {node: GraphNode(node.type, node.action, []) for node in _graph(program, graph).nodes}
    for node, copy in copies.items():
        copy.dependencies = [copies[dependency] for dependency in node.dependencies]
    program.memory.put(result, "Q", program.new_handle(Graph(list(copies.values()))))


def _add(program: HostProgram, where: tuple[Pointer, Pointer, Pointer, Size], type: NodeType, action: Action) -> None:
    """`where` has the parameters that every call for a new node starts with."""
    result, graph, dependencies, count = where
    node = _graph(program, graph).add(type, action, _nodes(program, dependencies, count))
    program.memory.put(result, "Q", program.new_handle(node))


def _kernel_action(program: HostProgram, parameters: Pointer) -> Action:
    kernel, gx, gy, gz, bx, by, bz, shared_bytes, arguments = program.memory.get(parameters, _KERNEL_NODE_PARAMS)
    return launch_action(program, kernel, Geometry((gx, gy, gz), (bx, by, bz)), arguments, shared_bytes)


@call
def cudaGraphAddKernelNode(
    program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size, parameters: Pointer
) -> None:
    _add(program, (result, graph, after, count), NodeType.KERNEL, _kernel_action(program, parameters))


@call
def cudaGraphAddMemcpyNode(
    program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size, parameters: Pointer
) -> None:
    if (copy := ends_in_3d(program, parameters)) is None:
        raise CudaError("InvalidValue", "the node would copy nothing", "give an extent of at least 1 on each axis")
    _add(program, (result, graph, after, count), NodeType.MEMCPY, transfers.copy_action(program, *copy))


@call
def cudaGraphAddMemsetNode(
    program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size, parameters: Pointer
) -> None:
    address, pitch, value, size, width, height = program.memory.get(parameters, _MEMSET_PARAMS)
    if size not in (1, 2, 4) or (box := Box(width * size, height)).is_empty:
        raise CudaError("InvalidValue", "the node would set nothing", "give an extent, and elements of 1, 2 or 4 bytes")
    target = end_at(program, None, address, box, pitch if height > 1 else 0)
    action = transfers.fill_action(program, target, value.to_bytes(4, "little")[:size])
    _add(program, (result, graph, after, count), NodeType.MEMSET, action)


@call
def cudaGraphAddHostNode(
    program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size, parameters: Pointer
) -> None:
    _add(
        program,
        (result, graph, after, count),
        NodeType.HOST,
        host_action(program, *program.memory.get(parameters, "QQ")),
    )


@call
def cudaGraphAddEmptyNode(program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size) -> None:
    _add(program, (result, graph, after, count), NodeType.EMPTY, lambda _: None)


@call
def cudaGraphAddChildGraphNode(
    program: HostProgram, result: Pointer, graph: Pointer, after: Pointer, count: Size, child: Pointer
) -> None:
    """The node has a copy of the child, so later changes to that do not reach it."""
    copy = InstantiatedGraph.of(_graph(program, child))
    _add(program, (result, graph, after, count), NodeType.GRAPH, lambda stream: copy.run(program, stream))


@call
def cudaGraphAddDependencies(
    program: HostProgram, graph: Pointer, earlier: Pointer, later: Pointer, edge_data: Pointer, count: Size
) -> None:
    _graph(program, graph)
    for first, second in zip(_nodes(program, earlier, count), _nodes(program, later, count)):
        if first in second.dependencies:
            raise CudaError("InvalidValue", "the graph has this dependency already", "add it once")
        second.dependencies.append(first)


@call
def cudaGraphGetNodes(program: HostProgram, graph: Pointer, result: Pointer, count: Pointer) -> None:
    nodes = _graph(program, graph).nodes
    if result:
        (room,) = program.memory.get(count, "Q")
        nodes = nodes[:room]
        program.memory.put(result, f"{room}Q", *map(program.handle_of, nodes), *[0] * (room - len(nodes)))
    program.memory.put(count, "Q", len(nodes))


@call
def cudaGraphNodeGetType(program: HostProgram, node: Pointer, result: Pointer) -> None:
    program.memory.put(result, "i", _node(program, node).type)


# Launching


@also_named("cudaGraphInstantiateWithFlags")
@call
def cudaGraphInstantiate(program: HostProgram, result: Pointer, graph: Pointer, flags: Long) -> None:
    program.memory.put(result, "Q", program.new_handle(InstantiatedGraph.of(_graph(program, graph))))


@call
def cudaGraphLaunch(program: HostProgram, instance: Pointer, stream: Pointer) -> None:
    graph = _instance(program, instance)

    def run(on: Stream) -> None:
        with program.device.streams.schedule.in_graph():
            graph.run(program, on)

    program.submit(program.stream(stream), NodeType.GRAPH, run)


@call
def cudaGraphUpload(program: HostProgram, instance: Pointer, stream: Pointer) -> None:
    _instance(program, instance)


@call
def cudaGraphExecKernelNodeSetParams(
    program: HostProgram, instance: Pointer, node: Pointer, parameters: Pointer
) -> None:
    graph, kernel_node = _instance(program, instance), _node(program, node)
    if kernel_node not in graph.actions:
        raise CudaError(
            "InvalidValue", "this node is not in that graph", "give a node of the graph that was instantiated"
        )
    graph.actions[kernel_node] = _kernel_action(program, parameters)


@call
def cudaGraphExecUpdate(program: HostProgram, instance: Pointer, graph: Pointer, result: Pointer) -> None:
    old, new = _instance(program, instance), InstantiatedGraph.of(_graph(program, graph))
    pairs = list(zip(old.dependencies, new.dependencies))
    problem = 0
    if old.shape != new.shape:
        problem = _TOPOLOGY_CHANGED
    elif any(before.type != after.type for before, after in pairs):
        problem = _NODE_TYPE_CHANGED
    program.memory.put(result, "iQQ", problem, 0, 0)
    if problem:
        raise CudaError("GraphExecUpdateFailure", "the new graph has other nodes or edges", "instantiate it afresh")
    old.actions |= {before: after.action for before, after in pairs}


@call
def cudaGraphExecDestroy(program: HostProgram, instance: Pointer) -> None:
    _instance(program, instance)
    program.destroy(instance)
