"""Random programs with copies, mbarriers and proxy fences, against a brute-force reading of the memory model."""

import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

import gpusim

ACTORS = [(rank, thread) for rank in (0, 1) for thread in (0, 1, 32)]
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"


class RandomProgram:
    """All its accesses are to one chunk of block 0's shared memory. Each mbarrier is used for one phase only.

    It is made in an order in which it could run, along with the graph of what happens before what.
    """

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.code, self.last, self.before = defaultdict(list), {}, []
        self.accesses, self.fences, self.barriers = [], [], 0
        actor, unfinished = r.choice(ACTORS), []
        for _ in range(r.randint(2, 4)):
            unfinished += r.choice([self.load, self.store, self.fetch, *[self.put] * (actor[0] == 0)])(actor)
            while r.random() < 0.8:
                if unfinished and r.random() < 0.7:
                    actor = unfinished.pop()(actor)
                elif r.random() < 0.4:
                    self.fences.append(self.add(actor, "fence.proxy.async;"))
                else:
                    actor = self.signal(actor)
            actor = r.choice(ACTORS) if r.random() < 0.1 else actor
        for finish in unfinished:
            finish(actor)

    def node(self, *causes):
        self.before.append({earlier for cause in causes for earlier in (cause, *self.before[cause])})
        return len(self.before) - 1

    def add(self, actor, line, *causes):
        self.code[actor].append(line)
        self.last[actor] = self.node(*causes, *([self.last[actor]] if actor in self.last else []))
        return self.last[actor]

    def new_barrier(self, rank):
        self.barriers += 1
        return f"[bar+{8 * self.barriers}]", f"[%bar{rank}+{8 * self.barriers}]"

    def wait(self, actor, barrier, *causes):
        label = f"W{len(self.before)}"
        self.add(actor, f"{label}: mbarrier.try_wait.parity.shared.b64 %p, {barrier}, 0; @!%p bra {label};", *causes)
        return actor

    def signal(self, actor):
        to = self.random.choice(ACTORS)
        own, mapped = self.new_barrier(to[0])
        return self.wait(to, own, self.add(actor, f"mbarrier.arrive.shared::cluster.b64 _, {mapped};"))

    def load(self, actor):
        at = self.add(actor, "ld.shared::cluster.u32 %r, [%tile+8]; add.u32 %sum, %sum, %r;")
        self.accesses.append((at, at, False, False))
        return []

    def store(self, actor):
        at = self.add(actor, f"st.shared::cluster.u32 [%tile+8], {len(self.before) + 100};")
        self.accesses.append((at, at, True, False))
        return []

    def fetch(self, actor):
        own, mapped = self.new_barrier(0)
        arrival = self.add(actor, f"mbarrier.arrive.expect_tx.shared::cluster.b64 _, {mapped}, 16;")
        copy = f"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%out+4096], 16, {mapped};"
        start = self.add(actor, copy)
        end = self.node()
        self.accesses.append((start, end, True, True))
        return [lambda now: self.wait(now if now[0] == 0 else self.random.choice(ACTORS[:3]), own, arrival, end)]

    def put(self, actor):
        copy = f"cp.async.bulk.global.shared::cta.bulk_group [%out+{512 + 16 * len(self.accesses)}], [tile], 16;"
        start, end = self.add(actor, f"{copy} cp.async.bulk.commit_group;"), self.node()
        self.accesses.append((start, end, False, True))
        self.code[actor, "stores"].append(end)

        def finish(_):
            self.add(actor, "cp.async.bulk.wait_group.read 0;", *self.code[actor, "stores"])
            return actor

        return [finish]

    @property
    def verdict(self):
        unfenced = False
        for (_, end, writes, is_async), (start, _, also_writes, then_async) in itertools.combinations(self.accesses, 2):
            if (writes or also_writes) and end not in self.before[start]:
                return "race"
            if writes and not is_async and then_async:
                unfenced |= not any(end in self.before[fence] and fence in self.before[start] for fence in self.fences)
        return "missing-fence" if unfenced else "clean"

    @property
    def ptx(self):
        inits = "".join(f"@%p mbarrier.init.shared.b64 [bar+{8 * n + 8}], 1;" for n in range(self.barriers))
        parts = [
            f"setp.ne.u32 %p, %who, {64 * rank + thread}; @%p bra N{rank}_{thread};\n"
            + "\n".join(self.code[rank, thread])
            + f"\nN{rank}_{thread}:"
            for rank, thread in self.random.sample(ACTORS, len(ACTORS))
        ]
        return f""".version 8.7
        .target sm_90a
        .address_size 64
        .visible .entry k(.param .u64 out) {{ .shared .align 16 .b8 tile[16]; .shared .b64 bar[{self.barriers + 1}];
        .reg .b32 %who, %tile, %bar0, %bar1, %r, %sum; .reg .b64 %out; .reg .pred %p; ld.param.u64 %out, [out];
        mov.u32 %r, %tid.x; mov.u32 %who, %ctaid.x; mad.lo.u32 %who, %who, 64, %r; mov.u32 %sum, 0;
        mapa.shared::cluster.u32 %tile, tile, 0; mapa.shared::cluster.u32 %bar0, bar, 0;
        mapa.shared::cluster.u32 %bar1, bar, 1; setp.eq.u32 %p, %r, 0;
        @%p st.shared.v4.u32 [tile], {{1, 2, 3, 4}}; {inits} fence.proxy.async; {SYNC}
        {" ".join(parts)}
        {SYNC} mad.wide.u32 %out, %who, 4, %out; st.global.u32 [%out], %sum; ret; }}"""


def compare(seeds, folder):
    verdicts = Counter()
    for seed in seeds:
        program = RandomProgram(seed)
        (folder / "k.ptx").write_text(program.ptx, encoding="utf-8")
        launch = gpusim.load(folder / "k.ptx")["k"][2, 64, 0, 0, 2].bind(np.zeros(2048, np.int32))
        kinds = {finding.kind for finding in gpusim.check(launch)}
        assert kinds <= {"race", "missing-fence"}, seed
        assert max(kinds, default="clean") == program.verdict, seed
        verdicts[program.verdict] += 1
    return verdicts


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 200), marks=pytest.mark.slow)])
def test_the_check_agrees_with_the_model(seeds, tmp_path):
    verdicts = compare(seeds, tmp_path)
    assert min(verdicts[kind] for kind in ("race", "missing-fence", "clean")) > 0
