"""A program's streams and events, and the graphs that capture work in place of running it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from gpusim.programs.failures import CudaError
from gpusim.runtime.streams import Event, Stream

Action = Callable[[Stream], None]
"""Issues one piece of work to a stream, and does it."""


class NodeType(IntEnum):
    """As in `cudaGraphNodeType`."""

    KERNEL = 0
    MEMCPY = 1
    MEMSET = 2
    HOST = 3
    GRAPH = 4
    EMPTY = 5
    EVENT_RECORD = 7
    FREE = 11


@dataclass(eq=False)
class GraphNode:
    type: NodeType
    action: Action
    dependencies: list[GraphNode]


@dataclass(eq=False)
class Graph:
    nodes: list[GraphNode] = field(default_factory=list)

    def add(self, type: NodeType, action: Action, dependencies: list[GraphNode]) -> GraphNode:
        self.nodes.append(node := GraphNode(type, action, list(dependencies)))
        return node


@dataclass(eq=False)
class Capture:
    """A graph that is being recorded from one stream, and from those that have since waited for it."""

    origin: Stream
    thread: int
    mode: int
    """0 forbids unsafe calls in every host thread, 1 in its own, and 2 in none."""
    graph: Graph = field(default_factory=Graph)
    last_nodes: dict[Stream, list[GraphNode]] = field(default_factory=dict)
    """For each stream that takes part, what its next node depends on."""
    is_valid: bool = True

    def spoil(self, error: CudaError) -> CudaError:
        self.is_valid = False
        return error


@dataclass(eq=False)
class ProgramStream(Stream):
    priority: int = 0


@dataclass(eq=False)
class ProgramEvent(Event):
    is_timed: bool = True
    captured: tuple[Capture, list[GraphNode]] | None = None
