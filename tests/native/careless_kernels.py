"""Seeded random kernels that share memory, with and without the barriers that they need."""

import random
import runpy

import numpy as np

from gpusim import cuda

THREADS, BLOCKS = 64, 3
_SIZE = THREADS * BLOCKS


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.care = self.random.choice([0.7, 0.95, 1])
        self.counting = self.random.choice(["cuda.atomic.add(counts, int(abs(x[i]) * 3) % 4, 1)", "counts[1] = 7"])
        self.keeps_order = "atomic" in self.counting and self.random.random() < 0.7

    def slips(self):
        return self.random.random() > self.care

    def condition(self):
        r = self.random
        return r.choice([f"t < {r.randrange(70)}", f"t % {r.randrange(2, 5)} == 0", "x[i] > 0", "b == 1", "lane < 7"])

    def exchange(self):
        """Each thread stores a value, and then loads another's."""
        r = self.random
        array, own = r.choice([("s", "t"), ("s", "t"), ("halves", "t"), ("out", "i")])
        distance = r.choice([1, 5, 16, 32, 33, *([64] if array == "out" and self.slips() else [])])
        barriers = ["cuda.syncthreads()", *(["cuda.syncwarp()"] if distance < 32 or self.slips() else [])]
        store = [f"{array}[{own}] = v"]
        if self.slips():
            store = r.choice([[f"if {self.condition()}:", "    " + store[0]], [f"{array}[{own} // 2] = v"]])
        before, after = ([] if self.slips() else [r.choice(barriers)] for _ in range(2))
        return [*store, *before, f"v += {array}[({own} ^ {distance}) % {array}.size]", *after]

    def alone(self):
        r = self.random
        offset = r.choice([" + 1", " - 1"]) if self.slips() else ""
        usual = [
            f"v = v * 0.5 + x[(i * {r.randrange(9)}) % {_SIZE}]",
            f"out[i{offset}] += v",
            f"v += x[i{offset}]",
            f"mine[t % 4] = v; v += mine[(t{offset}) % 4]",
            self.counting,
        ]
        ordered = ["cuda.atomic.add(sums, t % 2, v)", "v += cuda.atomic.add(counts, 4, 1)", "if t == 3: print(b, v)"]
        slips = ["v += fresh[i]", "v += counts[0]", "v += later", "v = v / (t - 9)", "v += t * 99999999 + t", "return"]
        slips += ["counts[t % 2] = 7", "counts[1] = 8"]
        return r.choice(slips if self.slips() else usual + ordered * self.keeps_order)

    def block(self, indent, together, count):
        r = self.random
        for _ in range(count):
            roll, lines = r.random(), []
            if roll < 0.3 and indent < 3:
                heads = {f"if {self.condition()}:": False, f"for k{indent} in range(t % 3):": False}
                heads |= {f"for k{indent} in range(2):": True, f"for k{indent} in range(b):": True, "if b != 1:": True}
                head = r.choice(list(heads))
                self.lines.append("    " * indent + head)
                self.block(indent + 1, together and heads[head], r.randrange(1, 4))
            elif roll < 0.55 and (together or self.slips()):
                lines = self.exchange()
            elif roll < 0.65 and together:
                lines = [f"v += cuda.shfl_{r.choice(['xor', 'down'])}_sync(0xFFFFFFFF, v, {r.randrange(32)})"]
            else:
                lines = [self.alone()]
            self.lines += ["    " * indent + line for line in lines]

    def source(self):
        self.block(1, True, 5)
        return "\n".join(
            [
                "@cuda.jit",
                "def kernel(x, out, sums, counts, fresh):",
                "    t, b, i, lane = cuda.threadIdx.x, cuda.blockIdx.x, cuda.grid(1), cuda.laneid",
                f"    s, halves = cuda.shared.array({THREADS}, np.float32), cuda.shared.array({THREADS}, np.float16)",
                "    v, mine = x[i], cuda.local.array(4, np.float32)",
                f"    if {self.condition()}:",
                "        later = v",
                *self.lines,
                "    out[i] = v",
            ]
        )


def launch(seed, folder):
    file = folder / f"careless_{seed}.py"
    file.write_text(Writer(seed).source() + "\n", encoding="utf-8")
    kernel = runpy.run_path(str(file), {"cuda": cuda, "np": np})["kernel"]
    x, out, sums = (np.random.default_rng(n).standard_normal(_SIZE, np.float32) for n in range(3))
    return kernel[BLOCKS, THREADS].bind(x, out, sums[:2], np.zeros(5, np.int32), cuda.device_array(_SIZE, np.float32))
