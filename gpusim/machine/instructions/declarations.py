"""Declarations that several families of instructions share."""

from collections.abc import Callable
from dataclasses import replace

from gpusim.machine.syntax import Form
from gpusim.numerics.formats import FORMATS
from gpusim.ptx.effects import Effects, ExecutionUnit, MemoryOrder, MemoryScope, Operation

SCOPES = "cta cluster gpu sys"
_SCOPE_NAMED = {"cta": MemoryScope.BLOCK, "gpu": MemoryScope.GPU, "gl": MemoryScope.GPU, "sys": MemoryScope.SYSTEM}
_SCOPE_NAMED["cluster"] = MemoryScope.CLUSTER

INTEGER = Effects(ExecutionUnit.INTEGER)


def operation_named(name: str) -> Operation:
    return Operation.__members__.get(name.upper(), Operation.OTHER)


def integer_operation(form: Form) -> Effects:
    """For integer instructions whose opcode is the name of their operation, such as `add` or `xor`."""
    return Effects(ExecutionUnit.INTEGER, operation_named(form.opcode))


def on_type(form: Form, effects: Effects) -> Effects:
    """`effects`, for an instruction that computes numbers of type T."""
    type = form["T"]
    return replace(effects, rounds_to=FORMATS.get(type.removesuffix("x2")), packed=type.endswith("x2"))


def float_unit(form: Form) -> ExecutionUnit:
    return ExecutionUnit.DOUBLE if form["T"] == "f64" else ExecutionUnit.FLOAT


def space_named(form: Form) -> str:
    return form.get("SPACE", "generic").partition("::")[0]


def scope_named(form: Form) -> MemoryScope:
    return _SCOPE_NAMED[form.get("SCOPE", "gpu")]


def memory_access(effects: Effects) -> Callable[[Form], Effects]:
    """`effects`, with the state space, memory order and scope that the modifiers SPACE, SEM and SCOPE name."""

    def declare(form: Form) -> Effects:
        order, space = MemoryOrder(form.get("SEM", effects.order)), space_named(form)
        reaches_cluster = form.get("SPACE") in (None, "shared::cluster")
        return replace(effects, space=space, reaches_cluster=reaches_cluster, order=order, scope=scope_named(form))

    return declare
