"""One plain sentence on what a step did, made from the step's own data."""

import numpy as np

from gpusim.analysis.recording import OUTPUTS, RecordedStep
from gpusim.analysis.timeline import Round
from gpusim.analysis.variables import call_stack
from gpusim.diagnostics import Place, plural
from gpusim.gpus import WARP_SIZE, WARPGROUP_SIZE
from gpusim.machine.allocations import ArrayView
from gpusim.machine.decode import Op
from gpusim.machine.instructions.matrix import atom_of
from gpusim.machine.instructions.mma_operands import keeps_c
from gpusim.machine.lanes import FULL_MASK
from gpusim.machine.memory import Access
from gpusim.machine.program import Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Operation, Wait
from gpusim.views import accesses
from gpusim.views.moment import Moment, round_values
from gpusim.views.phrases import agreeing, verb, who
from gpusim.views.pipelines import of_block
from gpusim.views.synchronisation import synchronisation
from gpusim.views.text import decimal

_MOST_ARRAYS, _MOST_ROUNDINGS = 3, 4
"""The most that a sentence names. A line with more roundings has probably called a function such as `expf`."""
_ACCESS_VERBS = {
    "load": ("read", ""),
    "store": ("write", ""),
    "atomic": ("atomically update", ""),
    "issue": ("start", "copying to "),
}
_COMBINING = {
    "add": "adds it to",
    "mul": "multiplies it by",
    "max": "keeps the larger of that and",
    "min": "keeps the smaller of that and",
}


def sentence(moment: Moment) -> str:
    text = _sentence(moment)
    starts_with_a_name = any(text.startswith(f"{name} becomes") for name in moment.changed)
    return (text if starts_with_a_name else text[0].upper() + text[1:]) + "."


def _sentence(moment: Moment) -> str:
    lanes = moment.timeline.lanes
    if fault := moment.fault:
        return f"the kernel stops here: {fault.message}"
    if moment.round:
        return _shuffle(moment, moment.round)
    if event := moment.landmark("mma"):
        return _mma(moment, event)
    if synchronises := synchronisation(moment):
        return "; ".join(filter(None, (_memory(moment), synchronises)))
    if event := moment.landmark("breakpoint"):
        return f"{verb(lanes(event.mask), 'stop')} at a breakpoint"
    if start := _start(moment):
        return start
    memory = _memory(moment)
    done = [*filter(None, (memory, _assignment(moment, briefly=len(memory) > 80)))]
    return "; ".join(filter(None, (*done, _control(moment, only_if_notable=bool(done)))))


def _start(moment: Moment) -> str:
    """The sentence for a step that only takes the arguments of the kernel, or of a device function; otherwise ""."""
    first, events = moment.events[0], moment.events
    only_takes = all(_only_fetches(event.op) or event.accesses for event in events) and not moment.accesses
    if first.op.index > 0 or not only_takes or not any(event.op.effects.space == "param" for event in events):
        return ""
    mask = moment.timeline.lanes(first.mask)
    if first.frame.caller is None:
        return f"the warp starts, and {verb(mask, 'pick')} up the kernel's arguments"
    return f"{verb(mask, 'enter')} `{moment.stack[0].function}`" if moment.stack[0].function else ""


def _shuffle(moment: Moment, round: Round) -> str:
    taking_part = round.active if round.combined is None else round.combined
    lane = moment.lane if taking_part[moment.lane] else int(taking_part.argmax())
    timeline, source = moment.timeline, int(round.source[lane])

    def shown(raw: Array, event: RecordedStep) -> str:
        """`event` is the one whose result it is."""
        values, type = round_values(round, raw)
        is_garbage = 0 in event.garbage and timeline.lanes(event.garbage[0])[lane].any()
        return "an undefined value" if is_garbage else moment.show(values[lane], type)

    shuffle = next(event for event in moment.events if event.source_threads is not None)
    text = f"lane {lane} reads {shown(round.received, shuffle)} from lane {source}"
    text += "" if round.active[source] else ", which is not taking part"
    if round.after is None or round.operation is None or round.combined_at not in moment.span:
        return f"{text}; {verb(round.active, 'read')} at once ({round.name})"
    sender = int(timeline.lanes(shuffle.producers[0])[lane]) // OUTPUTS
    own = shown(round.sent, timeline.recording.events[sender]) if sender >= 0 else shown(round.sent, shuffle)
    combining = _COMBINING.get(round.operation, f"takes its `{round.operation}` with")
    result, covered = shown(round.after, timeline.events[round.combined_at]), int(round.covers[lane]).bit_count()
    text += f" and {combining} its own {own.removeprefix('an ')}"
    return f"{text}, giving {result}, which now covers {plural(covered, 'lane')}"


def _mma(moment: Moment, event: RecordedStep) -> str:
    atom, timeline = atom_of(event.op.form), moment.timeline
    adds_c, warps = timeline.lanes(keeps_c(event)).any(), WARPGROUP_SIZE // WARP_SIZE
    shapes = f"x {atom.k}) by B ({atom.k} x {atom.n}){' and adds C' if adds_c else ''}"
    if event.op.effects.waits_for is Wait.WARPGROUP:
        text = f"the warpgroup starts a `wgmma`, which multiplies A ({warps * atom.m} {shapes}"
        whose = "this warp's"
    else:
        text, whose = f"the warp multiplies A ({atom.m} {shapes}, in one instruction", "the"
    if (used := timeline.recording.mma_used.get(event.time)) is None:
        return text
    return f"{text}; {np.count_nonzero(used[timeline.warp])} of {whose} {atom.m * atom.n} results go on to reach memory"


def _memory(moment: Moment) -> str:
    if not moment.accesses:
        return ""
    timeline = moment.timeline
    if all(access.copied_from is not None and access.values is not None for _, access in moment.accesses):
        names = dict.fromkeys(f"`{moment.view_of(access).name}`" for _, access in moment.accesses)
        return f"the copies into {' and '.join(names)} land"
    by_array: dict[tuple[str, ArrayView], list[tuple[RecordedStep, Access]]] = {}
    for event, access in moment.accesses:
        kind = "issue" if access.kind == "store" and access.values is None else access.kind
        by_array.setdefault((kind, moment.view_of(access)), []).append((event, access))
    parts, before = [], ("", "")
    for (kind, view), group in list(by_array.items())[:_MOST_ARRAYS]:
        mask = np.any([timeline.lanes(access.mask) for _, access in group], axis=0)
        subject, (action, rest) = who(mask), _ACCESS_VERBS[kind]
        start = f"{subject} " * (subject != before[0]) + f"{agreeing(mask, action)} {rest}" * (
            (subject, kind) != before
        )
        parts.append(start + accesses.summary(timeline, group, view) + of_block(moment.rank_of(group[0][1])))
        before = subject, kind
    return " and ".join(parts) + ", among others" * (len(by_array) > _MOST_ARRAYS)


def _assignment(moment: Moment, briefly: bool) -> str:
    roundings = moment.roundings if len(moment.roundings) <= _MOST_ROUNDINGS and not moment.has_garbage else []
    if not (changed := [name for name in moment.changed if not _is_told_as_memory(moment, name)]):
        is_arithmetic = roundings and roundings[-1].operation is not Operation.CVT
        return f"lane {moment.lane} computes {roundings[-1].formula(decimal)}" if is_arithmetic else ""
    name = changed[-1]
    version = moment.variables[name]
    lane = moment.lane if version.written[moment.lane] else int(version.written.argmax())
    value, written = moment.text(version, lane), version.values[version.written]
    others = f" (also set: {', '.join(changed[:-1][-3:])})" if changed[:-1] else ""
    if version.garbage[lane]:
        return f"lane {lane} makes {name} from an undefined value, so that is undefined too"
    if briefly:
        return f"lane {lane} gets {name} = {value}"
    if (
        roundings
        and roundings[-1].operation is not Operation.CVT
        and lane == moment.lane
        and roundings[-1].result.tobytes() == version.values[lane].tobytes()
    ):
        return f"lane {lane} sets {name} = {roundings[-1].formula(decimal)} = {value}"
    if len({item.tobytes() for item in written}) == 1 and not version.garbage[version.written].any():
        return f"{name} becomes {value} in {who(version.written)}{others}"
    each = "each lane" if version.written.all() else f"each of {who(version.written)}"
    return f"{each} gets its own {name}{others}: in lane {lane} it is {value}"


def _is_told_as_memory(moment: Moment, name: str) -> bool:
    """An element of a local array is a variable too, but its store has been described already."""
    return any(name.startswith(f"{array.view.name}[") for array in moment.arrays)


def _control(moment: Moment, only_if_notable: bool) -> str:
    """Where the lanes go. That is notable if they part, or if they call a function."""
    lanes, events = moment.timeline.lanes, moment.events
    mask = lanes(events[0].mask)
    destinations = _destinations(moment)
    branches = any(event.op.guard is not None and event.op.effects.control is not Control.NEXT for event in events)
    if len(destinations) > 1 and branches:
        first, *others = (
            _going(moment, *way, "jump" if number else "continue") for number, way in enumerate(destinations[:3])
        )
        return f"the warp diverges: {first}, while {' and '.join(others)}"
    there = destinations[0][1] if len(destinations) == 1 else None
    levels = len(call_stack(there)) - len(moment.stack) if there else 0
    if there and levels > 0 and (name := call_stack(there)[levels - 1].function):
        return f"{verb(mask, 'call')} `{name}`"
    if levels < 0 and moment.stack[0].function:
        return f"{verb(mask, 'return')} from `{moment.stack[0].function}`"
    if only_if_notable:
        return ""
    if there and any(
        event.taken is not None and lanes(event.taken).any() and (lanes(event.mask) & ~lanes(event.taken)).any()
        for event in events
    ):
        return f"the warp diverges within this line, and then {verb(mask, 'continue')} to {_line(moment, there)}"
    if there and branches:
        return f"the branch goes one way for {who(mask)}: to {_line(moment, there)}"
    if there and events[-1].taken is not None:
        return f"{verb(mask, 'jump')} to {_line(moment, there)}"
    if len(destinations) == 1 and there is None and any(map(_leaves, events)):
        return verb(mask, "exit")
    if len(destinations) == 1 and there is None and branches:
        return _going(moment, mask, None, "")
    names = ", ".join(list(dict.fromkeys(event.op.instruction.opcode for event in events))[:4])
    return f"{verb(mask, 'prepare')} for what follows ({names})"


def _leaves(event: RecordedStep) -> bool:
    control = event.op.effects.control
    return control is Control.EXIT or (control is Control.RETURN and event.frame.caller is None)


def _destinations(moment: Moment) -> list[tuple[Array, RecordedStep | None]]:
    """The step's lanes, grouped by the line where they next do some work: None for those that do no more.

    Moves and jumps that a compiler adds often stand on some other line, and do not count.
    """
    timeline = moment.timeline
    shift, is_link = timeline.warp * WARP_SIZE, timeline.history.cutter.is_link
    left = moment.events[0].threads & FULL_MASK << shift
    destinations: dict[Place | None, tuple[int, RecordedStep | None]] = {}
    for position in range(moment.span.stop, len(timeline.events)):
        event = timeline.events[position]
        if event.threads & left and not is_link(event) and _works(event, timeline.recording.is_debug):
            place = None if _leaves(event) else event.op.instruction.place.whole_line
            destinations[place] = destinations.get(place, (0,))[0] | event.threads & left, event if place else None
            if not (left := left & ~event.threads):
                break
    if left:
        destinations[None] = destinations.get(None, (0,))[0] | left, None
    return [
        (threads >> shift >> np.arange(WARP_SIZE) & 1 == 1, event)
        for threads, event in sorted(destinations.values(), key=lambda way: way[1] is None)
    ]


def _works(event: RecordedStep, is_debug: bool) -> bool:
    op = event.op
    is_jump = op.effects.control is Control.BRANCH and op.guard is None
    return is_debug or not (is_jump or (_only_fetches(op) and not _assigns_variable(event.frame.routine, op)))


def _going(moment: Moment, mask: Array, there: RecordedStep | None, action: str) -> str:
    recording = moment.timeline.recording
    if there is None and (recording.cut or recording.fault):
        return f"{verb(mask, 'run')} no further line in this trace"
    return verb(mask, "exit") if there is None else f"{verb(mask, action)} to {_line(moment, there)}"


def _line(moment: Moment, event: RecordedStep) -> str:
    place = event.op.instruction.place
    return f"line {place.line}" if place.file == moment.place.file else place.brief


def _only_fetches(op: Op) -> bool:
    """Whether it merely brings a value to where it is needed: a move, an address conversion, or a parameter."""
    effects = op.effects
    passes_parameter = effects.space == "param" and effects.control is Control.NEXT
    return passes_parameter or effects.operation in (Operation.MOVE, Operation.CONVERT_ADDRESS)


def _assigns_variable(routine: Routine, op: Op) -> bool:
    written = op.effects.registers_written(op.instruction)
    return op.effects.operation is Operation.MOVE and any(name in routine.function.source_names for name in written)
