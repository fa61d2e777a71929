"""The race check against the PTX manual's memory model: litmus patterns, and random programs judged by brute force."""

import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest

import gpusim
from tests.helpers import ptx_kernel

_GRID_INDEX = "mov.u32 %r7, %ctaid.x; mov.u32 %r6, %ntid.x; mad.lo.u32 %r8, %r7, %r6, %t;"
BLOCK = 64
DATA, FLAG, OTHER_FLAG = range(3)


class Step(NamedTuple):
    """An instruction, such as "ld.acquire.gpu", and the threads of the grid that execute it. A barrier has them all."""

    spelling: str
    threads: tuple[int, ...] = ()
    word: int = FLAG

    def has(self, *modifiers):
        return bool(set(modifiers) & set(self.spelling.split(".")))


def findings(steps, folder):
    """Steps are guarded and not branched round, so they run in the order given. Every loaded value decides a branch."""
    code = [_GRID_INDEX]
    for number, step in enumerate(steps, 1):
        if step.has("bar"):
            code.append(f"{step.spelling};")
            continue
        code.append("setp.ne.u32 %p1, %t, %t;")
        code += [f"setp.eq.or.u32 %p1, %r8, {thread}, %p1;" for thread in step.threads]
        at = f"[%out+{4 * step.word}]"
        operands = {
            "ld": f".global.u32 %r2, {at}",
            "st": f".global.u32 {at}, {number}",
            "atom": f".global.add.u32 %r2, {at}, 1",
            "red": f".global.add.u32 {at}, 1",
        }
        code.append(f"@%p1 {step.spelling}{operands.get(step.spelling.split('.')[0], '')};")
        if step.has("ld", "atom"):
            code.append("setp.eq.u32 %p2, %r2, 7777; @%p2 trap;")
    launch = ptx_kernel(folder, "\n".join(code))[2, BLOCK].bind(np.zeros(4, np.int32))
    return [finding.kind for finding in gpusim.check(launch, hints=True)]


def message_passing(writer, reader, reading_thread):
    """Thread 0 writes the data and then does `writer`. Another does `reader` and then reads. `@` is the other flag."""

    def steps(text, thread):
        return [Step(word.rstrip("@"), (thread,), OTHER_FLAG if "@" in word else FLAG) for word in text.split()]

    data = Step("st", (0,), DATA), Step("ld", (reading_thread,), DATA)
    return [data[0], *steps(writer, 0), *steps(reader, reading_thread), data[1]]


@pytest.mark.parametrize(
    ("writer", "reader", "ordered_in"),
    [
        # The release patterns and acquire patterns of section 8.8
        ("st.release.gpu", "ld.acquire.gpu", "grid"),
        ("st.release.gpu st.relaxed.gpu", "ld.acquire.gpu", "grid"),
        ("fence.release.gpu st.relaxed.gpu", "ld.relaxed.gpu fence.acquire.gpu", "grid"),
        ("fence.acq_rel.gpu atom.relaxed.gpu", "atom.relaxed.gpu fence.acq_rel.gpu", "grid"),
        ("red.release.gpu", "ld.relaxed.gpu ld.acquire.gpu", "grid"),
        ("membar.gl st.volatile", "ld.volatile membar.gl", "grid"),
        ("membar.sys atom", "ld.volatile fence.sc.gpu", "grid"),
        # The Programming Guide's reduction has no fence after its atomic.
        ("membar.gl atom", "atom", "grid"),
        # Half of a pattern is missing.
        ("st.relaxed.gpu", "ld.acquire.gpu", ""),
        ("st.volatile", "ld.volatile", ""),
        ("st.release.gpu", "ld.relaxed.gpu", ""),
        ("membar.gl st.volatile", "ld.volatile", ""),
        ("membar.gl st.volatile", "membar.gl ld.volatile", ""),
        ("st.release.gpu", "atom.relaxed.gpu", ""),
        ("st.release.gpu", "red.relaxed.gpu fence.acquire.gpu", ""),
        ("fence.acquire.gpu st.relaxed.gpu", "ld.acquire.gpu", ""),
        ("st.release.gpu", "ld.relaxed.gpu fence.release.gpu", ""),
        ("st.release.gpu@ st.relaxed.gpu", "ld.acquire.gpu", ""),
        ("st.release.gpu", "ld.relaxed.gpu ld.acquire.gpu@", ""),
        # Scopes
        ("st.release.cta", "ld.acquire.cta", "block"),
        ("membar.cta st.volatile", "ld.volatile membar.gl", "block"),
        ("membar.gl st.volatile", "ld.volatile membar.cta", "block"),
    ],
)
def test_message_passing(writer, reader, ordered_in, tmp_path):
    assert ("race" not in findings(message_passing(writer, reader, 32), tmp_path)) == bool(ordered_in)
    assert (findings(message_passing(writer, reader, BLOCK), tmp_path) == []) == (ordered_in == "grid")


@pytest.mark.parametrize(("between", "expected"), [("atom.relaxed.gpu", []), ("st.relaxed.gpu", ["race"])])
def test_a_release_is_seen_through_atomics_but_not_through_a_store(between, expected, tmp_path):
    steps = message_passing("st.release.gpu", "ld.acquire.gpu", BLOCK)
    steps.insert(2, Step(between, (32,)))
    assert findings(steps, tmp_path) == expected


@pytest.mark.parametrize("other", ["atom.cta", "atom", "ld.volatile"])
def test_an_atomic_of_block_scope_is_atomic_only_in_its_block(other, tmp_path):
    assert findings([Step("atom.cta", (0, 1)), Step(other, (32,))], tmp_path) == []
    assert findings([Step("atom.cta", (0, 1)), Step(other, (BLOCK,))], tmp_path) == ["race"]


def closure(edges):
    """`edges` is a square matrix in which edges only go forwards."""
    reach = edges | np.eye(len(edges), dtype=bool)
    for middle in range(len(edges)):
        reach |= reach[:, [middle]] & reach[[middle]]
    return reach


def has_race(steps):
    """Sections 8.8 and 8.9, pair by pair. Barriers count as program order, so a pattern may span one."""
    events = [(n, step, thread) for n, step in enumerate(steps) for thread in sorted(step.threads)]
    every, edges = range(len(events)), np.zeros((len(events),) * 2, bool)
    for (i, (first, _, t)), (j, (second, _, u)) in itertools.combinations(enumerate(events), 2):
        between = {step.spelling for step in steps[first:second]}
        by_barrier = "bar.sync 0" in between and t // BLOCK == u // BLOCK
        edges[i, j] = t == u or by_barrier or ("bar.warp.sync -1" in between and t // 32 == u // 32)
    in_order = closure(edges)
    step, block = [event[1] for event in events], [event[2] // BLOCK for event in events]

    def observed_by(read):
        for write in reversed(range(read)):
            if step[write].has("st", "atom", "red") and step[write].word == step[read].word:
                yield write
                if step[write].has("st"):
                    return

    for read in every:
        if step[read].has("ld", "atom") and step[read].word != DATA:
            tails = [i for i in every if in_order[read, i] and (i == read or step[i].has("fence"))]
            for write in observed_by(read):
                heads = [i for i in every if in_order[i, write] and (i == write or step[i].has("fence"))]
                for head, tail in itertools.product(heads, tails):
                    in_scope = block[head] == block[tail] or not (step[head].has("cta") or step[tail].has("cta"))
                    if step[head].has("release", "acq_rel") and step[tail].has("acquire", "acq_rel") and in_scope:
                        edges[head, tail] = True
    before = closure(edges)
    data = [i for i in every if step[i].word == DATA]
    return any(not before[i, j] for i, j in itertools.combinations(data, 2) if step[i].has("st") or step[j].has("st"))


THREADS = (0, 1, 32, BLOCK, BLOCK + 1, BLOCK + 32)
FENCES = [f"fence.{order}.{scope}" for order in ("acq_rel", "acquire", "release") for scope in ("gpu", "cta")]


def random_program(r):
    """The data is handed on from thread to thread, correctly; then steps are dropped, moved, changed or added."""
    holder = r.choice(THREADS)
    steps = [Step("st", (holder,), DATA)]
    for hop in range(r.randint(1, 3)):
        taker, flag = r.choice(THREADS), FLAG + hop % 2
        scope = r.choice(["cta", "gpu"]) if taker // BLOCK == holder // BLOCK else "gpu"
        if scope == "cta" and r.random() < 0.6:
            steps.append(Step("bar.warp.sync -1" if taker // 32 == holder // 32 else "bar.sync 0"))
        else:
            fence, crowd = f"fence.acq_rel.{scope}", tuple({holder, *r.sample(THREADS, r.randint(0, 2))})
            release = r.choice([[fence, "atom.relaxed.gpu"], [fence, "red.relaxed.gpu"], ["atom.acq_rel.gpu"]])
            if r.random() < 0.3 and hop < 2:
                release, crowd = r.choice([[fence, "st.volatile"], ["st.release.gpu"]]), (holder,)
            acquire = r.choice([["ld.volatile", fence], ["atom.relaxed.gpu", fence], ["ld.acquire.gpu"]])
            steps += [Step(each, crowd, flag) for each in release] + [Step(each, (taker,), flag) for each in acquire]
        holder = taker
        if r.random() < 0.3:
            steps.append(Step(r.choice(["ld", "st"]), (holder,), DATA))
    steps.append(Step(r.choice(["ld", "st"]), (holder,), DATA))
    for _ in range(r.randint(0, 3)):
        at, change = r.randrange(len(steps)), r.randrange(5)
        if change == 0 and len(steps) > 2:
            del steps[at]
        elif change == 1:
            steps.insert(r.randrange(len(steps)), steps.pop(at))
        elif change == 2 and steps[at].has("fence"):
            steps[at] = Step(r.choice(FENCES), r.choice([steps[at].threads, (r.choice(THREADS),)]))
        elif change == 3:
            steps.insert(at, Step(r.choice(["bar.sync 0", "bar.warp.sync -1"])))
        else:
            steps.insert(at, Step(r.choice([*FENCES, "atom.relaxed.gpu"]), tuple(r.sample(THREADS, 2))))
    return steps


def test_random_programs_agree_with_brute_force(tmp_path):
    r, verdicts = random.Random(0), []
    for _ in range(150):
        steps = random_program(r)
        verdicts.append(has_race(steps))
        assert ("race" in findings(steps, tmp_path)) == verdicts[-1], steps
    assert 20 < sum(verdicts) < 130
