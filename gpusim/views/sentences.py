"""One plain sentence on what a step did, made from the step's own data."""

import numpy as np

from gpusim.analysis.recording import RecordedStep
from gpusim.analysis.timeline import Round
from gpusim.diagnostics import numbered, plural
from gpusim.machine.decode import Op
from gpusim.machine.instructions.matrix import atom_of
from gpusim.machine.memory import Access
from gpusim.machine.program import Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Operation, Wait
from gpusim.views import accesses
from gpusim.views.moment import Moment, round_values
from gpusim.views.text import decimal

_LEAVING = (Control.RETURN, Control.EXIT)
_COMBINING = {
    "add": "adds it to",
    "mul": "multiplies it by",
    "max": "keeps the larger of that and",
    "min": "keeps the smaller of that and",
}


def _who(mask: Array) -> str:
    return "all 32 lanes" if mask.all() else numbered("lane", np.flatnonzero(mask).tolist())


def _ending(mask: Array) -> str:
    return "s" if np.count_nonzero(mask) == 1 else ""


def _verb(mask: Array, verb: str) -> str:
    return f"{_who(mask)} {verb}{_ending(mask)}"


def sentence(moment: Moment) -> str:
    text = _sentence(moment)
    starts_with_a_name = text.split(" ")[0] in moment.changed and text.split(" ")[1] == "becomes"
    return (text if starts_with_a_name else text[0].upper() + text[1:]) + "."


def _sentence(moment: Moment) -> str:
    lanes = moment.timeline.lanes
    if fault := moment.fault:
        return f"the kernel stops here: {fault.message}"
    if moment.round:
        return _shuffle(moment, moment.round)
    if event := moment.landmark("mma"):
        return _mma(moment, event)
    if event := moment.landmark("barrier"):
        partners = "the other lanes of the mask" if event.op.effects.is_collective else "the rest of the block"
        verb = "signal" if event.op.effects.waits_for is Wait.NOTHING else "wait"
        return f"{_verb(lanes(event.mask), verb)} at a barrier, for {partners}"
    if event := moment.landmark("breakpoint"):
        return f"{_verb(lanes(event.mask), 'stop')} at a breakpoint"
    if moment.span.start == 0 and all(_only_fetches(event.op) for event in moment.events):
        return f"the warp starts, and {_verb(lanes(moment.events[0].mask), 'pick')} up the kernel's arguments"
    memory = _memory(moment)
    return "; ".join(filter(None, (memory, _assignment(moment, briefly=len(memory) > 80)))) or _control(moment)


def _shuffle(moment: Moment, round: Round) -> str:
    taking_part = round.active if round.combined is None else round.combined
    lane = moment.lane if taking_part[moment.lane] else int(taking_part.argmax())
    own, got = (
        moment.show(values[lane], type)
        for values, type in (round_values(round, x) for x in (round.sent, round.received))
    )
    source = int(round.source[lane])
    text = f"lane {lane} reads {got} from lane {source}" + (
        "" if round.active[source] else ", which is not taking part"
    )
    if round.after is None or round.operation is None:
        return f"{text}; {_verb(round.active, 'read')} at once ({round.name})"
    result, type = round_values(round, round.after)
    combining = _COMBINING.get(round.operation, f"takes its `{round.operation}` with")
    covered = plural(int(round.covers[lane]).bit_count(), "lane")
    return f"{text} and {combining} its own {own}, giving {moment.show(result[lane], type)}, which now covers {covered}"


def _mma(moment: Moment, event: RecordedStep) -> str:
    atom, timeline = atom_of(event.op.form), moment.timeline
    text = f"the warp multiplies A ({atom.m} x {atom.k}) by B ({atom.k} x {atom.n}) and adds C, in one instruction"
    if (used := timeline.recording.mma_used.get(event.time)) is None:
        return text
    return f"{text}; {np.count_nonzero(used[timeline.warp])} of the {atom.m * atom.n} results go on to reach memory"


def _memory(moment: Moment) -> str:
    if not moment.accesses:
        return ""
    timeline = moment.timeline
    first = moment.accesses[0][0]
    if first.op.effects.waits_for is Wait.COPIES:
        return f"the copies into `{moment.accesses[0][1].region.name}` land"
    by_array: dict[tuple[str, str], list[tuple[RecordedStep, Access]]] = {}
    for event, access in moment.accesses:
        by_array.setdefault((access.kind, access.region.name), []).append((event, access))
    verbs = {"load": "read", "store": "write", "atomic": "atomically update"}
    mask, parts, last_kind = timeline.lanes(moment.accesses[0][1].mask), [], ""
    for (kind, _), group in by_array.items():
        verb = "" if kind == last_kind else f"{verbs[kind]}{_ending(mask)} "
        parts.append(verb + accesses.summary(timeline, group))
        last_kind = kind
    return f"{_who(mask)} {' and '.join(parts[:3])}"


def _assignment(moment: Moment, briefly: bool) -> str:
    if not moment.changed:
        return f"lane {moment.lane} computes {moment.roundings[-1].formula(decimal)}" if moment.roundings else ""
    name = moment.changed[-1]
    version = moment.variables[name]
    lane = moment.lane if version.written[moment.lane] else int(version.written.argmax())
    value, written = moment.show(version.values[lane], version.type), version.values[version.written]
    others = f" (with {', '.join(moment.changed[:-1][-3:])})" if moment.changed[:-1] else ""
    if briefly:
        return f"lane {lane} gets {name} = {value}"
    if moment.roundings and moment.roundings[-1].result.tobytes() == version.values[lane].tobytes():
        return f"lane {lane} sets {name} = {moment.roundings[-1].formula(decimal)} = {value}"
    if len({item.tobytes() for item in written}) == 1:
        return f"{name} becomes {value} in {_who(version.written)}{others}"
    return f"each lane gets its own {name}{others}: in lane {lane} it is {value}"


def _control(moment: Moment) -> str:
    lanes, events = moment.timeline.lanes, moment.events
    leaving = next((e for e in events if e.op.effects.control in _LEAVING and not e.frame.caller), None)
    if leaving:
        staying = lanes(events[0].mask) & ~lanes(leaving.mask)
        exit = _verb(lanes(leaving.mask), "exit")
        return f"the warp diverges: {_verb(staying, 'continue')}, while {exit}" if staying.any() else exit
    branch = next((event for event in reversed(events) if event.taken is not None and event.op.guard is not None), None)
    if branch is None or branch.taken is None:
        names = ", ".join(list(dict.fromkeys(event.op.instruction.opcode for event in events))[:4])
        return f"{_verb(lanes(events[-1].mask), 'prepare')} for what follows ({names}); no variable changes"
    taken, rest = lanes(branch.taken), lanes(branch.mask) & ~lanes(branch.taken)
    routine = branch.frame.routine
    there, on = (_next_line(routine, index) for index in (branch.op.branch_targets[0], branch.op.index + 1))
    if not (taken.any() and rest.any()):
        return f"the branch goes one way for {_who(taken | rest)}: to {there if taken.any() else on}"
    if there == on:
        return f"the warp diverges: {_verb(rest, 'take')} one path to {on}, and {_who(taken)} another"
    return f"the warp diverges: {_verb(rest, 'continue')} to {on}, while {_verb(taken, 'jump')} to {there}"


def _next_line(routine: Routine, index: int) -> str:
    """Where a path does its next work. Moves and jumps that a compiler adds often stand on some other line."""
    first = routine.ops[index]
    for _ in routine.ops:
        op = routine.ops[index]
        if op.effects.control in _LEAVING and op.guard is None:
            return "the end"
        if op.effects.control is Control.BRANCH and op.guard is None:
            index = op.branch_targets[0]
        elif _only_fetches(op) and not _assigns_variable(routine, op):
            index += 1
        else:
            return f"line {op.instruction.place.line}"
    return f"line {first.instruction.place.line}"


def _only_fetches(op: Op) -> bool:
    """Whether it merely brings a value to where it is needed: a move, an address conversion, or a parameter."""
    effects = op.effects
    passes_parameter = effects.space == "param" and effects.control is Control.NEXT
    return passes_parameter or effects.operation in (Operation.MOVE, Operation.CONVERT_ADDRESS)


def _assigns_variable(routine: Routine, op: Op) -> bool:
    written = op.effects.registers_written(op.instruction)
    return op.effects.operation is Operation.MOVE and any(name in routine.function.source_names for name in written)
