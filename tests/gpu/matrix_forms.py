"""Probes of `wgmma`, and of `mma` and `wmma` in their fp8, f64, sub-byte and sparse forms."""

import re
from functools import partial
from itertools import product

import numpy as np

from tests.gpu.kernels import BITS, KINDS, Probe, generator, loads, stores, vector, words

FP8, BYTES, NIBBLES = (list(product(pair, pair)) for pair in (("e4m3", "e5m2"), ("s8", "u8"), ("s4", "u4")))
IMAGE_BYTES = 16384


def _extents(shape):
    return map(int, re.findall(r"\d+", shape))


def _metadata(random, type, shape, is_ordered=True):
    """Each four bits say which two of four elements a sparse A has."""
    valid = [4, 14] if type == "tf32" else [4, 8, 9, 12, 13, 14] + [1, 2, 3, 6, 7, 11] * (not is_ordered)
    nibbles = random.choice(np.array(valid, np.uint32), (*shape, 8))
    return (nibbles << np.arange(0, 32, 4, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)


def mma(spelling, selector=None):
    """Each block has one kind of inputs."""
    random, (m, n, k) = generator(spelling), _extents(re.search(r"m\d+n\d+k\d+", spelling)[0])
    d, a, b, c = (word for word in spelling.split(".") if word in BITS)
    bits, tiles = max(BITS[a], 32), 4 if (k, a) == (4, "f16") else 1
    sizes = (m * k * BITS[a] // (1 if selector is None else 2), n * k * BITS[b], m * n * BITS[c], m * n * BITS[d])
    counts = [size * tiles // (32 * bits) for size in sizes]

    def block(kind):
        parts = [words(random, type, kind, (128, 16), name == "c") for name, type in zip("abc", (a, b, c))]
        return np.concatenate([*parts, _metadata(random, a, (128, 2), "ordered" in spelling)], axis=1)

    body = f".reg .b{bits} A<8>, B<8>; .reg .b32 E0;"
    body += "".join(f".reg .{t if t in ('f32', 'f64') else 'b32'} {name}<8>;" for name, t in (("C", c), ("D", d)))
    body += "".join(loads(name, count, 16 * at, bits) for at, (name, count) in enumerate(zip("ABC", counts)))
    operands = ", ".join(vector(name, counts["ABCD".index(name)]) for name in "DABC")
    body += f"{loads('E', 1, 48)} {spelling} {operands}{'' if selector is None else f', E0, {selector}'};"
    return Probe(body + stores("D", counts[3], bits), np.array([block(kind) for kind in KINDS]), 8)


def wmma(shape, inputs, modifiers, layouts):
    random, is_double = generator(shape + inputs), inputs == "f64"
    sums, bits = ("f64", 64) if is_double else ("s32", 32)
    a_layout, b_layout = layouts if is_double else ("row", "col")
    stride = "" if layouts[0] == "row" else f", {256 // BITS[inputs] * (2 if is_double else 1)}"
    body = f""".reg .b{bits} A0, B0; .reg .{sums} C<2>; .reg .b64 to; mad.wide.s32 to, t, -16, out;
        wmma.load.a.sync.aligned.{a_layout}.{shape}.{inputs} {{A0}}, [start]{stride};
        wmma.load.b.sync.aligned.{b_layout}.{shape}.{inputs} {{B0}}, [start+512]{stride};
        wmma.load.c.sync.aligned.{layouts[0]}.{shape}.{sums} {{C0, C1}}, [start+1024];
        wmma.mma{modifiers[0]}.sync.aligned.{a_layout}.{b_layout}.{shape}{modifiers[1]}.{sums}.{inputs}.{inputs}.{sums}
            {{C0, C1}}, {{A0}}, {{B0}}, {{C0, C1}};
        wmma.store.d.sync.aligned.{layouts[1]}.{shape}.{sums} [to], {{C0, C1}};"""
    blocks = [[words(random, inputs, kind, 256), words(random, sums, kind, 128, True)] for kind in KINDS]
    return Probe(body, np.array([np.concatenate(parts).reshape(32, 12) for parts in blocks]), 4)


def mixed_wmma(shape, d, c):
    """`wmma` alone lets C and D differ in type."""
    random, counts = generator(shape + d), {"f16": 4, "f32": 8}
    body = f""".reg .b32 A<8>, B<8>, C<8>, D<8>; .reg .b64 to; mad.wide.s32 to, t, -32, out;
        wmma.load.a.sync.aligned.row.{shape}.f16 {vector("A", 8)}, [start];
        wmma.load.b.sync.aligned.col.{shape}.f16 {vector("B", 8)}, [start+1024];
        wmma.load.c.sync.aligned.row.{shape}.{c} {vector("C", counts[c])}, [start+2048];
        wmma.mma.sync.aligned.row.col.{shape}.{d}.{c}
            {vector("D", counts[d])}, {vector("A", 8)}, {vector("B", 8)}, {vector("C", counts[c])};
        wmma.store.d.sync.aligned.row.{shape}.{d} [to], {vector("D", counts[d])};"""
    blocks = [[words(random, "f16", kind, 512), words(random, c, kind, 256, True)] for kind in KINDS]
    return Probe(body, np.array([np.concatenate(parts).reshape(32, 24) for parts in blocks]), 8)


def _descriptor(random, swizzle, variant, is_wide):
    """Any strides will do for a random image. Later variants start within a row, or off the pattern's boundary."""
    start = (0, 32, 128 * random.randint(1, 8), 16 * random.randint(64))[variant]
    base_offset = (0, 0, start >> 7, random.randint(8))[variant]
    unit = 128 if variant < 3 else 16
    leading, stride = (unit * random.randint(1, (384 if is_wide else 1280) // unit + 1) for _ in range(2))
    return [start >> 4 | leading >> 4 << 16, stride >> 4 | base_offset << 17 | swizzle << 30]


def wgmma(types, n, a_is_shared, immediates, selector=None, threads=128):
    """Shared memory is full of random numbers. The blocks try each swizzle and kind of input, with and without C."""
    d, a, b = (word for word in types.split(".") if word in BITS)
    k = 256 // BITS[a] * (1 if selector is None else 2)
    spelling = f"wgmma.mma_async{'' if selector is None else '.sp'}.sync.aligned.m64n{n}k{k}.{types}"
    random, count, image = generator(f"{spelling}{a_is_shared}{immediates}"), n * BITS[d] // 64, IMAGE_BYTES // threads

    def block(number):
        kind, swizzle, variant = KINDS[(number + number // 4) % 4], number % 4, number // 4
        descriptors = [
            [*_descriptor(random, (swizzle + 1) % 4, variant, False), *_descriptor(random, swizzle, variant, n > 64)]
            for _ in range(threads // 128)
        ]
        parts = [
            words(random, b, kind, (threads, image // 4)),
            np.repeat(np.array(descriptors, np.uint32), 128, axis=0),
            words(random, a, kind, (threads, 4)),
            np.full((threads, 2), number % 5 != 4, np.uint32),
            _metadata(random, a, (threads, 2)),
            words(random, d, kind, (threads, -(-count // 4) * 4), True),
        ]
        return np.concatenate(parts, axis=1)

    operands = [vector("D", count), "M0" if a_is_shared else vector("A", 4), "M1"]
    operands += [*(() if selector is None else ("E0", str(selector))), "keep", *map(str, immediates)]
    copy = "ld.global.v4.b32 {{A0, A1, A2, A3}}, [in+{0}]; st.shared.v4.b32 [at+{0}], {{A0, A1, A2, A3}};"
    body = f""".reg .b32 A<4>, E0, at; .reg .{"f32" if d == "f32" else "b32"} D<{count}>; .reg .b64 M<2>, base;
        .reg .pred keep; mov.u32 at, tile; mad.lo.u32 at, t, {image}, at;
        {"".join(copy.format(offset) for offset in range(0, image, 16))}
        fence.proxy.async; bar.sync 0; add.u64 in, in, {image};
        mov.u32 at, tile; bfe.u32 at, at, 4, 14; cvt.u64.u32 base, at;
        {loads("M", 2, 0, 64)} add.u64 M0, M0, base; add.u64 M1, M1, base;
        {loads("A", 4, 4)} {loads("E", 1, 8)} setp.ne.u32 keep, E0, 0; {loads("E", 1, 10)} {loads("D", count, 12)}
        wgmma.fence.sync.aligned;
        {spelling} {", ".join(operands)};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {stores("D", count)}"""
    return Probe(body, np.array([block(number) for number in range(16)]), count, IMAGE_BYTES)


def _dense_mmas():
    for shape, sums, (a, b) in product(("m16n8k16", "m16n8k32"), ("f16", "f32"), FP8):
        yield f"{shape}.row.col.{sums}.{a}.{b}.{sums}"
    for shape, rounding in product(("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"), ("", ".rz", ".rm", ".rp")):
        yield f"{shape}.row.col{rounding}.f64.f64.f64.f64"
    for shape, clamp, (a, b) in product(("m8n8k32", "m16n8k32", "m16n8k64"), ("", ".satfinite"), NIBBLES):
        yield f"{shape}.row.col{clamp}.s32.{a}.{b}.s32"
    for shape, (a, b) in product(("m8n8k16", "m16n8k16", "m16n8k32"), BYTES):
        yield f"{shape}.row.col.satfinite.s32.{a}.{b}.s32"
    for shape, operation in product(("m8n8k128", "m16n8k128", "m16n8k256"), ("and", "xor")):
        yield f"{shape}.row.col.s32.b1.b1.s32.{operation}.popc"
    for a, b, (d, c) in product(("row", "col"), ("row", "col"), (("f16", "f16"), ("f32", "f16"), ("f32", "f32"))):
        yield f"m8n8k4.{a}.{b}.{d}.f16.f16.{c}"


def _sparse_mmas():
    """Each with how many selectors it has."""
    for types, k in (
        ("f16.f16.f16.f16", 16),
        ("f32.f16.f16.f32", 16),
        ("f32.bf16.bf16.f32", 16),
        ("f32.tf32.tf32.f32", 8),
    ):
        yield from ((f"m16n8k{k}.row.col.{types}", 4), (f"m16n8k{2 * k}.row.col.{types}", 2))
    yield from ((f"m16n8k64.row.col.f32.{a}.{b}.f32", 1) for a, b in FP8)
    for pairs, k in ((BYTES, 32), (NIBBLES, 64)):
        for (a, b), clamp in zip(pairs, ("", ".satfinite", "", ".satfinite")):
            yield from ((f"m16n8k{k * n}.row.col{clamp}.s32.{a}.{b}.s32", 2 // n) for n in (1, 2))


def _wgmmas():
    halves = ["f16.f16.f16", "f32.f16.f16", "f32.bf16.bf16"]
    floats = ["f32.tf32.tf32", *(f"{d}.{a}.{b}" for d in ("f16", "f32") for a, b in FP8)]
    integers = [f"{clamp}s32.{a}.{b}" for (a, b), clamp in zip(BYTES, ("", "satfinite.", "", "satfinite."))]
    for types in halves:
        yield from ((types, 24, True, (1, 1, a, b)) for a, b in product((0, 1), (0, 1)))
        yield from ((types, 8, False, (1, -1, 0)), (types, 72, False, (-1, 1, 1)))
        yield from ((types, 16, True, (1, 1, 1, 1), 0), (types, 16, False, (1, 1, 0), 1))
    for types in floats:
        yield from ((types, 16, True, (-1, -1)), (types, 24, False, (1, 1)), (types, 8, False, (1, -1), 0))
    for types in integers:
        yield from ((types, 48, True, ()), (types, 8, False, ()), (types, 8, False, (), 0))
    yield from (("f32.tf32.tf32", 16, True, (1, 1), 1), ("s32.s8.s8", 16, True, (), 0))
    yield from (("s32.b1.b1.and.popc", 16, shared, ()) for shared in (True, False))
    yield "f32.bf16.bf16", 256, True, (1, 1, 0, 0), None, 256


def _all():
    for form in _dense_mmas():
        yield f"mma.{form}", partial(mma, f"mma.sync.aligned.{form}")
    for (form, selectors), variant in product(_sparse_mmas(), ("sp", "sp::ordered_metadata")):
        for selector in range(selectors) if variant != "sp" else (0,):
            yield f"mma.{variant}.{form} {selector}", partial(mma, f"mma.{variant}.sync.aligned.{form}", selector)
    kinds = [("m8n8k4", "f64", ("", "")), ("m8n8k4", "f64", ("", ".rz")), ("m8n8k32", "s4", ("", ""))]
    kinds += [("m8n8k32", "u4", ("", ".satfinite")), *(("m8n8k128", "b1", (f".{o}.popc", "")) for o in ("and", "xor"))]
    for (shape, inputs, modifiers), layouts in product(kinds, (("row", "col"), ("col", "row"))):
        name = f"wmma.{shape}.{inputs}{''.join(modifiers)}.{'.'.join(layouts)}"
        yield name, partial(wmma, shape, inputs, modifiers, layouts)
    for shape, (d, c) in product(("m16n16k16", "m32n8k16", "m8n32k16"), (("f16", "f32"), ("f32", "f16"))):
        yield f"wmma.{shape}.{d}.{c}", partial(mixed_wmma, shape, d, c)
    for arguments in _wgmmas():
        yield f"wgmma {' '.join(map(str, arguments))}", partial(wgmma, *arguments)


PROBES = dict(_all())
