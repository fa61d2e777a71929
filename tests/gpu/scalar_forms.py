"""Probes of the one-lane instructions that a spelling alone does not describe: video, 128-bit and a few others."""

import random
from functools import partial
from itertools import product

import numpy as np

from tests.gpu.forms import LANES, pool
from tests.gpu.kernels import Probe, generator, loads

SIGNS, PARTS = ("u32", "s32"), ("", "", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
FORMS_EACH = 60


def lines_probe(lines, type="u32"):
    """Each line computes d from a, b and c, and gives one word of the results."""
    body = ".reg .b32 a, b, c, d; .reg .b16 h<4>; .reg .pred p, q;"
    body += "ld.global.b32 a, [in]; ld.global.b32 b, [in+4]; ld.global.b32 c, [in+8];"
    body += "".join(f"\n{line}; st.global.b32 [out+{4 * n}], d;" for n, line in enumerate(lines))
    inputs = pool(type)[:3].T.astype(np.uint32)
    if type == "u32":  # Also the limits of each byte and half.
        inputs[: LANES // 4] = generator("bytes").choice(np.uint8([0, 1, 127, 128, 255]), (LANES // 4, 12)).view("u4")
    return Probe(body, inputs[None], len(lines))


def _types(r, count):
    return ".".join(r.choice(SIGNS) for _ in range(count))


def _scalar_video(r, opcode):
    """Every spelling and destination, with sources picked at random."""
    modifiers = [SIGNS, SIGNS, SIGNS, ("", "sat")]
    if opcode == "vset":
        modifiers = [SIGNS, SIGNS, COMPARISONS]
    elif opcode in ("vshl", "vshr"):
        modifiers = [SIGNS, SIGNS, ("u32",), ("", "sat"), ("clamp", "wrap")]
    for chosen, result in product(
        product(*modifiers), (" d", ".add d", ".min d", ".max d", *(f" d{p}" for p in PARTS[2:]))
    ):
        for a, b in [(r.choice(PARTS), r.choice(PARTS))] + [("", "")] * result.endswith("d"):
            yield f"{'.'.join(filter(None, (opcode, *chosen)))}{result}, a{a}, b{b}{', c' * (result != ' d')}"


def _vmad(r):
    a, b, c = r.choice([("", "", ""), ("", "", ""), ("-", "", ""), ("", "-", ""), ("", "", "-"), ("-", "-", "-")])
    modifiers = (
        r.choice(["", "" if a or b or c else ".po"]) + r.choice(["", ".sat"]) + r.choice(["", ".shr7", ".shr15"])
    )
    return f"vmad.{_types(r, 3)}{modifiers} d, {a}a{r.choice(PARTS)}, {b}b{r.choice(PARTS)}, {c}c"


def _simd_video(r, opcode):
    count = int(opcode[-1])
    letter = "h" if count == 2 else "b"
    spelling = f"{opcode}.{_types(r, 3)}{r.choice(['', '.sat', '.add'])}"
    if opcode.startswith("vset"):
        spelling = f"{opcode}.{_types(r, 2)}.{r.choice(COMPARISONS)}{r.choice(['', '.add'])}"
    mask = "".join(map(str, sorted(r.sample(range(count), r.randint(1, count)), reverse=True)))
    chosen = ["".join(str(r.randrange(2 * count)) for _ in range(count)) for _ in "ab"]
    d, a, b = (r.choice(["", f".{letter}{digits}"]) for digits in (mask, *chosen))
    return f"{spelling} d{d}, a{a}, b{b}, c"


def video_lines(opcode):
    r = random.Random(opcode)
    if opcode == "vmad":
        return [_vmad(r) for _ in range(5 * FORMS_EACH)]
    return [_simd_video(r, opcode) for _ in range(FORMS_EACH)] if opcode[-1] in "24" else list(_scalar_video(r, opcode))


VIDEO = [f"v{name}" for name in ("add", "sub", "absdiff", "min", "max", "shl", "shr", "mad", "set")]
VIDEO += [f"v{name}{n}" for name in ("add", "sub", "avrg", "absdiff", "min", "max", "set") for n in (2, 4)]
_HALVES = "mov.b32 {h0, h1}, a; mov.b32 {h2, h3}, b;"
OTHERS = {
    "integer pairs": (
        [f"{name}.{type} d, a, b" for name, type in product(("add", "min", "max"), ("s16x2", "u16x2"))]
        + ["min.relu.s16x2 d, a, b", "max.s16x2.relu d, a, b"],
        "u32",
    ),
    "saturating multiply-add": (["mad.hi.sat.s32 d, a, b, c", "mad24.hi.sat.s32 d, a, b, c"], "u32"),
    "carries between additions and subtractions": (
        [
            f"{first} d, a, b; {second} d, c, b"
            for first, second in product(("add.cc.u32", "sub.cc.u32"), ("addc.u32", "subc.u32"))
        ]
        + ["sub.cc.u32 d, a, b; madc.lo.u32 d, a, b, c", "mad.lo.cc.u32 d, a, b, c; subc.u32 d, a, b"]
        + ["add.cc.u32 d, a, b; subc.cc.u32 d, b, c; addc.u32 d, 0, 0"],
        "u32",
    ),
    "cvt.pack": (
        [f"cvt.pack.sat.{sign}16.s32 d, a, b" for sign in "su"]
        + [f"cvt.pack.sat.{sign}{bits}.s32.b32 d, a, b, c" for sign, bits in product("su", (2, 4, 8))],
        "u32",
    ),
    "lop3 with a predicate": (
        [
            f"setp.lt.u32 q, a, b; lop3.{operation}.b32 d|p, a, b, c, {table}, q; {result}"
            for operation, table, result in product(
                ("or", "and"), (0x80, 0x1A), ("mov.b32 d, d", "selp.b32 d, 1, 0, p")
            )
        ],
        "u32",
    ),
    "cvt to tf32": (
        [f"cvt.{how}.tf32.f32 d, a" for how in ("rna.satfinite", "rn", "rz", "rn.relu", "rz.relu")],
        "f32",
    ),
    "xorsign f32": (
        [
            f"{op}{ftz}{nan}.xorsign.abs.f32 d, a, b"
            for op, ftz, nan in product(("min", "max"), ("", ".ftz"), ("", ".NaN"))
        ],
        "f32",
    ),
}
for _type in ("f16", "bf16"):
    _forms = [f"{op}{nan}.xorsign.abs.{_type}" for op, nan in product(("min", "max"), ("", ".NaN"))]
    _lines = [f"{form}x2 d, a, b" for form in _forms]
    _lines += [f"{_HALVES} {form} h0, h0, h2; mov.b32 d, {{h0, h1}}" for form in _forms]
    OTHERS[f"xorsign {_type}"] = _lines, f"{_type}x2"


def wide_words(space):
    """128-bit moves, loads, stores and atomics. Even threads compare with what is there, and odd ones do not."""
    body = f""".reg .b128 x, y, z; .reg .b64 R<4>, at; .reg .b32 odd; .reg .pred p; .shared .align 16 .b8 cells[2048];
        mov.u64 at, cells; mad.wide.u32 at, t, 16, at; {"mov.u64 at, out;" * (space == "global")}
        {loads("R", 4, 0, 64)} mov.b128 x, {{R0, R1}}; ld.global.b128 y, [in+16]; st.{space}.b128 [at], x;
        and.b32 odd, t, 1; setp.ne.u32 p, odd, 0; @p xor.b64 R1, R1, 0x100; mov.b128 z, {{R0, R1}};
        atom.{space}.cas.b128 z, [at], z, y; st.global.b128 [out+16], z;
        mov.b128 {{R0, R1}}, y; mov.b128 x, {{R1, R0}}; mov.b128 y, x;
        atom.relaxed.gpu.{space}.exch.b128 z, [at], y; st.relaxed.gpu.global.b128 [out+32], z;
        ld.relaxed.gpu.{space}.b128 z, [at]; mov.b128 {{R2, R3}}, z; st.global.v2.b64 [out+48], {{R3, R2}};"""
    return Probe(body, generator(space).randint(0, 2**32, (1, 128, 8), np.uint32), 16)


def vector_extreme(operation, type):
    suffix, count = (".v4", 4) if type.endswith("x2") else (".v8", 8)
    registers = "{" + ", ".join(f"V{n}" for n in range(count)) + "}"
    body = f""".reg .b32 W<4>; .reg .b{128 // count} V<8>; ld.global.v4.b32 {{W0, W1, W2, W3}}, [in];
        st.global.v4.b32 [out], {{W0, W1, W2, W3}}; {loads("V", count, 4, 128 // count)}
        red.global.{operation}.noftz{suffix}.{type} [out], {registers};"""
    numbers = pool(type.removesuffix("x2") + "x2").astype(np.uint32).reshape(2, -1, 4)
    return Probe(body, np.concatenate(numbers, axis=1)[None], 4)


PROBES = {opcode: lambda opcode=opcode: lines_probe(video_lines(opcode)) for opcode in VIDEO}
PROBES |= {name: partial(lines_probe, *arguments) for name, arguments in OTHERS.items()}
PROBES |= {f"b128 in {space}": partial(wide_words, space) for space in ("global", "shared")}
for _pair in product(("min", "max"), ("f16", "bf16", "f16x2", "bf16x2")):
    PROBES[f"red.{'.'.join(_pair)}"] = partial(vector_extreme, *_pair)
