"""Control flow: basic blocks, and which registers are live where."""

from functools import cached_property
from itertools import pairwise

from gpusim.diagnostics import CompileError
from gpusim.ptx.ir import Function, Instruction, Symbol

_ENDS_BLOCK = ("bra", "brx", "ret", "exit", "trap", "call")


def branch_targets(function: Function, instruction: Instruction) -> list[int]:
    """Where a `bra` or `brx.idx` may go."""
    if instruction.opcode not in ("bra", "brx"):
        return []
    target = instruction.operands[-1] if instruction.operands else None
    name = target.name if isinstance(target, Symbol) else "?"
    names = function.branch_tables.get(name, ["?"]) if instruction.opcode == "brx" else [name]
    if any(name not in function.labels for name in names):
        raise CompileError.at(instruction.place, "this branch has no label to go to", "define the label", "syntax")
    return [function.labels[name] for name in names]


class Flow:
    """A function's flow graph. Blocks go by the index of their first instruction; register sets are bit masks."""

    def __init__(self, function: Function) -> None:
        self.body = body = function.body
        self.bit = {name: 1 << index for index, name in enumerate(function.registers)}
        starts = {0, len(body)}
        for index, instruction in enumerate(body):
            if instruction.opcode in _ENDS_BLOCK:
                starts.update((index + 1, *branch_targets(function, instruction)))
        self.blocks = {start: range(start, end) for start, end in pairwise(sorted(starts))}
        self.successors: dict[int, list[int]] = {}
        for start, block in self.blocks.items():
            last = body[block[-1]]
            goes_on = last.guard is not None or last.opcode not in _ENDS_BLOCK or last.opcode == "call"
            following = [block.stop] if goes_on and block.stop < len(body) else []
            self.successors[start] = branch_targets(function, last) + following
        self._block_ending_at = {block[-1]: start for start, block in self.blocks.items()}
        self._at_exit = self.mask([result.name for result in function.returns if result.space == "reg"])

    def mask(self, names: list[str]) -> int:
        return sum({self.bit[name] for name in names})

    @cached_property
    def _effects(self) -> list[tuple[int, int]]:
        """What each instruction reads, and what it surely overwrites."""
        return [(self.mask(i.reads), 0 if i.guard else self.mask(i.writes)) for i in self.body]

    @cached_property
    def live(self) -> list[int]:
        """For each instruction, the registers whose values may still be read, as it starts."""
        live, effects, changed = [0] * len(self.body), self._effects, True
        while changed:
            changed = False
            for start, block in reversed(self.blocks.items()):
                before, needed = live[start], self._live_out(start, live)
                for index in reversed(block):
                    reads, overwrites = effects[index]
                    live[index] = needed = needed & ~overwrites | reads
                changed |= needed != before
        return live

    def _live_out(self, start: int, live: list[int]) -> int:
        needed = self._at_exit
        for successor in self.successors[start]:
            needed |= live[successor]
        return needed

    def live_after(self, index: int) -> int:
        start = self._block_ending_at.get(index)
        return self.live[index + 1] if start is None else self._live_out(start, self.live)

    def straight_runs(self) -> list[list[int]]:
        """Chains of blocks that always run one after the other, each as the list of its blocks."""
        entries = dict.fromkeys(self.blocks, 0) | {0: 1}
        for successors in self.successors.values():
            for successor in successors:
                entries[successor] += 1
        runs: dict[int, list[int]] = {}
        for start, block in self.blocks.items():
            run = runs.pop(start, [])
            run.append(start)
            following, *others = self.successors[start] or [start]
            last = self.body[block[-1]]
            joins = not others and following > start and entries[following] == 1
            runs[
                following
                if joins and last.opcode != "call" and not (last.guard and last.opcode in _ENDS_BLOCK)
                else start
            ] = run
        return list(runs.values())
