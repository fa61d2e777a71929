"""Seeded random Python kernels: mixed types, branches, loops, shuffles and shared memory."""

import random
import runpy

import ml_dtypes
import numpy as np

COUNT = 240
BLOCKS, THREADS, COLUMNS = 2, 64, 3
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTEGERS = {"i8": np.int8, "u16": np.uint16, "i32": np.int32, "u32": np.uint32, "i64": np.int64}
TYPES = FLOATS | INTEGERS


class Writer:
    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.types = ["i32", *r.sample(sorted(FLOATS), 2), r.choice(sorted(set(INTEGERS) - {"i32"}))]
        self.variables = {f"{type}_{n}": type for type in self.types for n in range(2)}
        self.lines = []

    def leaf(self, kinds):
        r = self.random
        type = r.choice([type for type in self.types if type in kinds])
        if r.random() < 0.2:
            return f"in_{type}[t, {r.randrange(COLUMNS)}]"
        return f"{type}_{r.randrange(2)}"

    def integer(self, depth):
        r = self.random
        if depth == 0:
            return r.choice(["t", "lane"]) if r.random() < 0.2 else self.leaf(INTEGERS)
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        return r.choice(
            [
                f"({a} {r.choice('+-*&|^')} {b})",
                f"({a} {r.choice('+-*&|^')} {r.randrange(2, 99)})",
                f"({a} {r.choice(['//', '%'])} ({b} | 1))",
                f"({a} {r.choice(['//', '%'])} {r.choice([3, 8, -5])})",
                f"({a} {r.choice(['<<', '>>'])} ({b} & 15))",
                f"{r.choice(['min', 'max'])}({a}, {b})",
                f"({a} if {self.condition()} else {b})",
                f"cuda.popc({a})",
                f"i32({self.leaf(FLOATS)})",
            ]
        )

    def floating(self, depth):
        r = self.random
        if depth == 0:
            return self.leaf(FLOATS)
        a, b = self.floating(depth - 1), self.floating(r.randrange(depth))
        return r.choice(
            [
                f"({a} {r.choice('+-*')} {b})",
                f"({a} * {b} {r.choice('+-')} {self.floating(0)})",
                f"({a} {r.choice('+-*/')} {r.choice([0.3, 1.7, 3, -2.5])})",
                f"({a} / {b})",
                f"({a} + {self.integer(0)} % 7)",
                f"{r.choice(['min', 'max'])}({a}, {b})",
                f"({a} if {self.condition()} else -{b})",
                f"abs({a})",
            ]
        )

    def condition(self):
        r = self.random
        kinds = r.choice([FLOATS, INTEGERS])
        test = f"{self.leaf(kinds)} {r.choice(['<', '<=', '>', '!=', '>='])} {self.leaf(kinds)}"
        return test + r.choice(["", "", f" and lane % {r.randrange(2, 5)}", f" or t < {r.randrange(99)}"])

    def statement(self, indent, together, in_loop):
        """`together` says that every thread gets here, so that shuffles and barriers are allowed."""
        r, emit = self.random, lambda text: self.lines.append("    " * indent + text)
        name = r.choice(sorted(self.variables))
        type, roll = self.variables[name], r.random()
        if roll < 0.15 and indent < 4:
            emit(f"if {self.condition()}:")
            self.block(indent + 1, False, in_loop)
            if r.random() < 0.5:
                emit("else:")
                self.block(indent + 1, False, in_loop)
        elif roll < 0.27 and indent < 3:
            uniform = r.random() < 0.5
            emit(f"for i{indent} in range({r.randrange(2, 4) if uniform else f'{self.integer(0)} & 3'}):")
            self.block(indent + 1, together and uniform, not uniform)
        elif roll < 0.32 and in_loop:
            emit(f"if {self.condition()}:")
            emit("    " + r.choice(["break", "continue"]))
        elif 0.32 < roll < 0.5 and together:
            shuffle, width = r.choice(["shfl", "shfl_up", "shfl_down", "shfl_xor"]), r.choice([8, 16, 32, 32])
            distance = r.choice([str(r.randrange(32)), f"{self.integer(0)} & 31"])
            emit(f"{name} = {type}({name} + cuda.{shuffle}_sync(0xFFFFFFFF, {name}, {distance}, {width}))")
        elif 0.5 < roll < 0.55 and together:
            emit(f"i32_0 = i32(i32_0 ^ cuda.ballot_sync(0xFFFFFFFF, {self.condition()}))")
        elif 0.55 < roll < 0.6 and together:
            emit(f"shared_{type}[cuda.threadIdx.x] = {name}")
            emit("cuda.syncthreads()")
            emit(f"{name} = shared_{type}[{self.integer(0)} & {THREADS - 1}]")
            emit("cuda.syncthreads()")
        else:
            emit(f"{name} = {type}({(self.floating if type in FLOATS else self.integer)(r.randrange(1, 4))})")

    def block(self, indent, together, in_loop, count=None):
        for _ in range(count or self.random.randrange(1, 4)):
            self.statement(indent, together, in_loop)

    def source(self):
        self.block(1, True, False, 10)
        return "\n".join(
            [
                "from gpusim import cuda",
                "@cuda.jit",
                f"def kernel({', '.join(f'in_{type}, out_{type}' for type in self.types)}):",
                "    t, lane = cuda.grid(1), cuda.laneid",
                *(f"    shared_{type} = cuda.shared.array({THREADS}, {type})" for type in self.types),
                *(f"    {name} = in_{type}[t, {name[-1]}]" for name, type in self.variables.items()),
                *self.lines,
                *(f"    out_{type}[t, {name[-1]}] = {name}" for name, type in self.variables.items()),
            ]
        )

    def values(self, type):
        r, count = self.random, BLOCKS * THREADS * COLUMNS
        if type in INTEGERS:
            numbers = [r.getrandbits(r.choice([3, 8, 64])) for _ in range(count)]
            return np.array(numbers, np.uint64).astype(TYPES[type]).reshape(-1, COLUMNS)
        limits = ml_dtypes.finfo(TYPES[type])
        hard = [0.0, -0.0, float("inf"), float(limits.max), float(limits.smallest_subnormal) * 5]
        numbers = [r.choice(hard) if r.random() < 0.03 else r.uniform(-4, 4) for _ in range(count)]
        return np.array(numbers).astype(TYPES[type]).reshape(-1, COLUMNS)


def launch(seed, folder):
    writer, file = Writer(seed), folder / f"random_{seed}.py"
    file.write_text(writer.source() + "\n", encoding="utf-8")
    module = runpy.run_path(str(file), TYPES)
    arrays = [x for type in writer.types for x in (writer.values(type), np.zeros((BLOCKS * THREADS, 2), TYPES[type]))]
    return module["kernel"][BLOCKS, THREADS].bind(*arrays)
