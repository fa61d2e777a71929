"""What the probes of matrix, video and other instructions share: a kernel as plain data, and hard inputs for it."""

import zlib
from dataclasses import dataclass

import numpy as np

import gpusim
from gpusim.numerics.formats import FORMATS

KINDS = ("ordinary", "wide", "tiny", "special")
BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "e4m3": 8, "e5m2": 8}
BITS |= {"s32": 32, "s8": 8, "u8": 8, "s4": 4, "u4": 4, "b1": 1}


@dataclass
class Probe:
    """`body` finds its thread's inputs at `in`, its block's at `start`, and puts its results at `out`."""

    body: str
    inputs: np.ndarray
    """(blocks, threads, words)"""
    out_words: int
    shared_bytes: int = 0

    @property
    def ptx(self):
        _, threads, words = self.inputs.shape
        return f""".version 8.7
            .target sm_90a
            .address_size 64
            .extern .shared .align 1024 .b8 tile[];
            .visible .entry probe(.param .u64 inputs, .param .u64 results) {{
            .reg .b32 t, n; .reg .b64 in, out, start;
            mov.u32 t, %tid.x; mov.u32 n, %ctaid.x; ld.param.u64 start, [inputs]; ld.param.u64 out, [results];
            mad.wide.u32 start, n, {4 * threads * words}, start; mad.wide.u32 in, t, {4 * words}, start;
            mad.lo.u32 n, n, {threads}, t; mad.wide.u32 out, n, {4 * self.out_words}, out;
            {self.body}
            ret; }}"""

    def launch(self, folder):
        (folder / "probe.ptx").write_text(self.ptx, encoding="utf-8")
        blocks, threads, _ = self.inputs.shape
        kernel = gpusim.load(folder / "probe.ptx")["probe"][blocks, threads, 0, self.shared_bytes]
        return kernel.bind(np.ascontiguousarray(self.inputs), np.zeros((blocks, threads, self.out_words), np.uint32))


def generator(name):
    """NumPy promises that this one's numbers never change."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def words(random, type, kind, shape, is_sum=False):
    """32-bit words full of numbers of `type`. `is_sum` makes them the size of products, and not of factors."""
    raw = random.randint(0, 2**32, shape, np.uint32)
    if type not in FORMATS:
        near_limits = (raw & 0x80003FFF) ^ np.where(raw >> 31, 0, 0x7FFFFFFF).astype(np.uint32)
        return near_limits if is_sum and kind != "ordinary" else raw
    fmt = FORMATS["f32" if type == "tf32" else type]
    items = raw.view(f"u{fmt.dtype.itemsize}")
    fraction, one = fmt.precision - 1, 1 - fmt.min_exponent
    exponents = {
        "wide": (max(one - 20, 0), one + min(one, 20 if fmt.width > 16 else 7)),
        "tiny": (0, 3) if is_sum or one < 100 else (one // 2 - 9, one // 2 + 2),
    }.get(kind, (one - 3, one + 3))
    exponent = random.randint(*exponents, items.shape).astype(items.dtype)
    items = items & (fmt.sign_bit | (1 << fraction) - 1) | exponent << fraction
    if kind != "ordinary":
        items[random.random_sample(items.shape) < (0.4 if kind == "tiny" else 0.1)] &= fmt.sign_bit
    if kind == "special":
        top = fmt.infinity_bits
        extremes = np.array([top, top | fmt.sign_bit, fmt.sign_bit - 1, top + 1, top - 1, 1], items.dtype)
        chosen = random.random_sample(items.shape) < 0.02
        items[chosen] = random.choice(extremes, chosen.sum())
    return items.view(np.uint32)


def vector(name, count):
    return "{" + ", ".join(f"{name}{n}" for n in range(count)) + "}"


def loads(name, count, first_word, bits=32):
    return "".join(f"ld.global.b{bits} {name}{n}, [in+{4 * first_word + bits // 8 * n}];" for n in range(count))


def stores(name, count, bits=32):
    return "".join(f"st.global.b{bits} [out+{bits // 8 * n}], {name}{n};" for n in range(count))
