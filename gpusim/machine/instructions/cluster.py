"""A cluster's barrier, and addresses in a neighbour's shared memory."""

import numpy as np

from gpusim.machine.address_map import in_block_of_rank, rank_of
from gpusim.machine.clusters import Clusters
from gpusim.machine.instructions.declarations import INTEGER
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, ExecutionUnit, MemoryOrder, MemoryScope, Wait


def _arrival(form: Form) -> Effects:
    order = MemoryOrder(form.get("SEM", "release"))
    return Effects(ExecutionUnit.CONTROL, order=order, scope=MemoryScope.CLUSTER, uses_hidden_state=True)


_WAITS = Effects(
    ExecutionUnit.CONTROL,
    order=MemoryOrder.ACQUIRE,
    scope=MemoryScope.CLUSTER,
    waits_for=Wait.CLUSTER,
    control=Control.SYNCHRONISE,
)


@instruction("barrier.cluster.arrive{.SEM}{.aligned}", _arrival, SEM="release relaxed")
def cluster_arrive(step: Step) -> None:
    step.batch.scheduler.condition(Clusters).arrive(step)


@instruction("barrier.cluster.wait{.acquire}{.aligned}", _WAITS)
def cluster_wait(step: Step) -> None:
    """Wait until every thread of the cluster has arrived, or exited. It is reported when the wait is over."""
    step.batch.scheduler.condition(Clusters).wait(step)


@instruction("mapa{.shared::cluster}.T d, a, rank:u32", INTEGER, T="u32 u64")
def mapa(form: Form, a: Array, rank: Array) -> Array:
    """The address of the same place in the shared memory of the cluster's block with this rank."""
    return in_block_of_rank(a.astype(np.int64), rank.astype(np.int64)).astype(a.dtype)


@instruction(
    "getctarank{.shared::cluster}.T d:u32, a", Effects(ExecutionUnit.INTEGER, uses_hidden_state=True), T="u32 u64"
)
def getctarank(step: Step, a: Array) -> Array:
    """The rank of the block whose shared memory an address is in."""
    rank = rank_of(a.astype(np.int64))
    return np.where(rank < 0, step.batch.rows % step.batch.geometry.cluster_blocks, rank).astype(np.uint32)
