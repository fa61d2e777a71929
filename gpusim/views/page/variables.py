"""The data of the variables at a step."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from gpusim.analysis.contents import CellState
from gpusim.analysis.timeline import Version
from gpusim.analysis.values import InRegisters, Value
from gpusim.gpus import WARP_SIZE
from gpusim.views.moment import Moment
from gpusim.views.page.limits import MOST_VARIABLES
from gpusim.views.page.schema import Index, Table, Variable
from gpusim.views.page.values import Values, lane_bits, register_names


def _register(version: Version) -> str | None:
    """Its name in the PTX, if the variable is in the same one in every lane."""
    value = version.value
    if not isinstance(value, InRegisters):
        return None
    producers = {value.producer(version.warp * WARP_SIZE + lane) for lane in np.flatnonzero(version.assigned).tolist()}
    events = value.recording.events
    names = {at and register_names(events[at[0]].frame.routine)[events[at[0]].op.targets[at[1]]] for at in producers}
    return names.pop() if len(names) == 1 else None


class Variables:
    def __init__(self, values: Values) -> None:
        self._values = values
        self.table: Table[Variable] = Table()
        self._known: WeakKeyDictionary[Value, dict[tuple[str, int, int], Index]] = WeakKeyDictionary()

    def at(self, moment: Moment) -> dict[str, Index]:
        """The variables in the order of their declaration, then those with no value yet. Of too many, the newest."""
        by_age = sorted(moment.variables, key=lambda name: moment.variables[name].position)
        newest = {*by_age[-MOST_VARIABLES:], *moment.by_age[-1:], moment.printed}
        found = {name: self._variable(moment, name, each) for name, each in moment.variables.items() if name in newest}
        if moment.timeline.recording.is_debug:
            unset = [value for local in moment.locals for value in local.values if value.name not in moment.variables]
            for value in unset[: max(MOST_VARIABLES - len(found), 0)]:
                type = value.source_type.spelling if value.source_type else value.type
                row = self._values.rows.add([None] * WARP_SIZE)
                found[value.name] = self.table.add(
                    Variable(name=value.name, type=type, register=None, values=row, written=0)
                )
        return found

    def _variable(self, moment: Moment, name: str, version: Version) -> Index:
        known, key = self._known.setdefault(version.value, {}), (name, version.warp, version.since)
        if key not in known:
            row, written = self._row(moment, version), lane_bits(version.written)
            known[key] = self.table.add(
                Variable(name=name, type=version.declared, register=_register(version), values=row, written=written)
            )
        return known[key]

    def _row(self, moment: Moment, version: Version) -> Index:
        states = np.where(version.assigned, version.garbage * CellState.GARBAGE, CellState.UNWRITTEN)
        type = version.value.source_type
        if type and (type.target or type.is_bool or type.enumerators):
            return self._values.row(
                version.values, repr(type.spelling), states, lambda lane: moment.text(version, lane)
            )
        return self._values.row(version.values, version.type, states)
