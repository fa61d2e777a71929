"""Small PTX kernels, each asking the GPU one question that a single lane's arithmetic does not answer."""

import random

import numpy as np

import gpusim
from gpusim.layout.fragments import mma_atoms, wmma_atom
from gpusim.ptx.types import DTYPES
from tests.gpu.forms import pool

THREADS = 256
PRODUCT, SUM = "mul.f32 u, a, b;", "add.f32 d, u, c;"

# a, b, c and x are loaded; `yes` holds in every lane and `odd` in odd lanes; d and e are stored.
FUSION = {
    "ftz": "mul.ftz.f32 u, a, b; add.ftz.f32 d, u, c;",
    "ftz on the product": f"mul.ftz.f32 u, a, b; {SUM}",
    "ftz on the sum": f"{PRODUCT} add.ftz.f32 d, u, c;",
    "sat on the sum": f"{PRODUCT} add.sat.f32 d, u, c;",
    "sat on the product": f"mul.sat.f32 u, a, b; {SUM}",
    "guarded sum": f"{PRODUCT} @yes {SUM}",
    "guarded product": f"@yes {PRODUCT} {SUM}",
    "both guarded": f"@yes {PRODUCT} @yes {SUM}",
    "guarded move between": f"{PRODUCT} @odd mov.b32 e, x; {SUM}",
    "guarded load between": f"{PRODUCT} @odd ld.global.f32 e, [in+16]; {SUM}",
    "guarded store between": f"{PRODUCT} @odd st.global.f32 [out+8], x; {SUM}",
    "jump between": f"{PRODUCT} bra NEXT; NEXT: {SUM}",
    "short branch between": f"{PRODUCT} @odd bra NEXT; mov.b32 e, x; NEXT: {SUM}",
    "branch with a store between": f"{PRODUCT} @odd bra NEXT; st.global.f32 [out+8], x; NEXT: {SUM}",
    "exit between": f"{PRODUCT} @!yes ret; {SUM}",
    "shuffle between": f"{PRODUCT} shfl.sync.bfly.b32 e, x, 1, 31, -1; {SUM}",
    "division between": f"{PRODUCT} div.rn.f32 e, x, c; {SUM}",
    "sum with a quotient": f"{PRODUCT} div.rn.f32 v, x, c; add.f32 d, u, v;",
    **{
        f"{name} between": f"{PRODUCT} {code} {SUM}"
        for name, code in {
            "square root": "sqrt.rn.f32 e, x;",
            "rounded reciprocal": "rcp.rn.f32 e, x;",
            "integer division": "div.s32 e, x, c;",
            "long division": """.reg .b64 m, n; mov.b64 m, {a, b}; mov.b64 n, {c, x};
                rem.s64 m, m, n; mov.b64 {e, v}, m;""",
            "guarded sum": "@odd add.rn.f32 e, x, c;",
            "guarded shuffle": "@yes shfl.sync.bfly.b32 e, x, 1, 31, -1;",
            "atomic": "atom.global.add.u32 e, [out+8], 1;",
        }.items()
    },
    "dead use": f"{PRODUCT} {SUM} mul.f32 v, u, x;",
    "same product twice": f"{PRODUCT} {SUM} mul.f32 e, a, b;",
    "constant factor": f"mul.f32 u, a, 0f3E99999A; {SUM}",
    "constant addend": f"{PRODUCT} add.f32 d, u, 0f3E99999A;",
    **{
        f"{factor} factor, {where}": f".reg .b32 k, p; {setup} mul.f32 p, a, k; {code}"
        for factor, setup in {
            "literal": "mov.b32 k, 0f3E99999A;",
            "converted literal": "cvt.rn.f32.s32 k, 7;",
            "computed": "add.rn.f32 k, b, 0f3E99999A;",
        }.items()
        for where, code in {
            "across a division": "div.rn.f32 e, x, c; add.f32 d, p, c;",
            "into a loop": """mov.b32 d, c; AGAIN: .pragma "nounroll"; add.f32 d, p, d; add.u32 e, e, 16;
                setp.lt.u32 yes, e, t; @yes bra AGAIN;""",
            "stored in another block": "add.f32 d, p, c; @odd bra NEXT; st.global.f32 [out+8], p; NEXT:",
        }.items()
    },
    "two literal factors": f".reg .b32 k; mov.b32 k, 0f3F8CCCCD; mul.f32 u, k, 0f3E99999A; {SUM}",
    "absolute square added": "mul.f32 u, a, a; abs.f32 v, u; add.f32 d, v, c;",
    "absolute square subtracted": "mul.f32 u, a, a; abs.f32 v, u; sub.f32 d, c, v;",
    "absolute product": f"{PRODUCT} abs.f32 v, u; add.f32 d, v, c;",
    "approximate quotient": f"div.approx.f32 u, a, b; {SUM}",
    "approximate quotient, ftz": "div.approx.ftz.f32 u, a, b; add.ftz.f32 d, u, c;",
    "full quotient": f"div.full.f32 u, a, b; {SUM}",
    "full quotient, ftz": "div.full.ftz.f32 u, a, b; add.ftz.f32 d, u, c;",
    "approximate quotient and a product": "div.approx.ftz.f32 u, a, b; mul.ftz.f32 v, c, x; add.ftz.f32 d, u, v;",
    "reciprocal": f"rcp.approx.f32 u, a; {SUM}",
    (
        "halves packed before the sum"
    ): """{ .reg .b16 h<6>; cvt.rn.f16.f32 h0, a; cvt.rn.f16.f32 h1, b; cvt.rn.f16.f32 h2, x;
        mul.f16 h3, h0, h1; mul.f16 h4, h0, h2; mov.b32 u, {h3, h4}; cvt.rn.f16x2.f32 v, c, c; add.f16x2 d, u, v; }""",
    "pair unpacked before the sum": """{ .reg .b16 h<6>; cvt.rn.f16x2.f32 u, a, b; cvt.rn.f16x2.f32 v, c, x;
        mul.f16x2 u, u, v; mov.b32 {h0, h1}, u; cvt.rn.f16.f32 h2, c; add.f16 h3, h0, h2; add.f16 h4, h1, h2;
        mov.b32 d, {h3, h4}; }""",
}
LANES = {
    "flushing just below the smallest normal": """and.b32 u, t, 15; add.u32 a, u, 0x007FFFFC; shr.u32 v, t, 4;
        sub.u32 b, 0x3F800002, v; mul.rn.ftz.f32 d, a, b; fma.rn.ftz.f32 e, a, b, 0f80000000;""",
    "flushing a quotient": """and.b32 u, t, 15; add.u32 a, u, 0x00FFFFF8; shr.u32 v, t, 4;
        add.u32 b, 0x3FFFFFF8, v; div.rn.ftz.f32 d, a, b; div.approx.ftz.f32 e, a, b;""",
    "carry chain": "add.cc.u32 u, a, b; addc.cc.u32 d, c, x; addc.u32 e, 0, 0;",
    "borrow chain": "sub.cc.u32 u, a, b; subc.cc.u32 d, c, x; subc.u32 e, 0, 0;",
    "multiply with carry": "mad.lo.cc.u32 u, a, b, c; madc.hi.cc.u32 d, a, b, x; addc.u32 e, u, 0;",
    "shuffles that meet from two branches": """@odd bra ODD; shfl.sync.bfly.b32 d, a, 1, 31, -1; bra END;
        ODD: shfl.sync.bfly.b32 e, b, 3, 31, -1; END:""",
    "reductions in two groups": (
        "selp.b32 u, 0xAAAAAAAA, 0x55555555, odd; redux.sync.add.u32 d, a, u; redux.sync.min.s32 e, b, u;"
    ),
    "votes in two groups": (
        "selp.b32 u, 0xAAAAAAAA, 0x55555555, odd; setp.lt.s32 yes, a, 0; vote.sync.ballot.b32 d, yes, u;"
    ),
    "reducing barriers": "bar.red.popc.u32 d, 1, odd; bar.red.and.pred odd, 2, !odd; selp.b32 e, 1, 0, odd;",
    "short copy": """.shared .align 16 .b8 tile[4096]; mov.u32 u, tile; mad.lo.u32 u, t, 16, u; rem.u32 v, t, 17;
        cp.async.ca.shared.global [u], [in], 16, v; cp.async.wait_all;
        ld.shared.b32 d, [u+4]; ld.shared.b32 e, [u+12];""",
}
ATOMICS = [
    (space, operation, type)
    for space in ("global", "shared")
    for operation, types in (("add", "f32 f64"), ("add.noftz", "f16 f16x2 bf16"), ("inc", "u32"), ("dec", "u32"))
    for type in types.split()
]


def _launch(folder, body, inputs, out_words=4, threads=THREADS):
    inputs = np.ascontiguousarray(inputs)
    file = folder / "probe.ptx"
    file.write_text(
        f""".version 8.0
        .target sm_90
        .address_size 64
        .visible .entry probe(.param .u64 inputs, .param .u64 results) {{
        .reg .b32 t, a, b, c, x, u, v, d, e; .reg .b64 in, out, start; .reg .pred yes, odd;
        mov.u32 t, %tid.x; ld.param.u64 start, [inputs]; ld.param.u64 out, [results];
        mad.wide.u32 in, t, {inputs[0].nbytes}, start; mad.wide.u32 out, t, {4 * out_words}, out;
        {body}
        ret; }}""",
        encoding="utf-8",
    )
    return gpusim.load(file)["probe"][1, threads].bind(inputs, np.zeros((threads, out_words), np.uint32))


def _numbers(count, name):
    r = random.Random(name)
    return np.array([r.uniform(-2, 2) for _ in range(count)])


def _scalar(folder, body):
    start = """ld.global.v4.b32 {a, b, c, x}, [in]; mov.b32 d, 0; mov.b32 e, 0; mov.b32 u, 0;
        and.b32 v, t, 1; setp.ne.u32 odd, v, 0; setp.ne.b32 yes, x, 7;"""
    inputs = _numbers(8 * THREADS, "scalar").astype(np.float32).reshape(THREADS, 8)
    return _launch(folder, f"{start} {body} st.global.v2.b32 [out], {{d, e}};", inputs)


def _atomic(folder, space, operation, type):
    width = 8 * DTYPES[type].itemsize
    body = f""".reg .b{width} old, new; .reg .b64 at; .shared .align 8 .b8 tile[{8 * THREADS}];
        mov.u64 at, tile; mad.wide.u32 at, t, 8, at; {"mov.u64 at, out;" * (space == "global")}
        ld.global.b{width} old, [in]; ld.global.b{width} new, [in+8]; st.{space}.b{width} [at], old;
        atom.{space}.{operation}.{type} old, [at], new; ld.volatile.{space}.b{width} new, [at];
        st.global.b{width} [out], new; st.global.b{width} [out+8], old;"""
    return _launch(folder, body, pool(type)[:2, :THREADS].T)


def _matrix_bytes(type, nbytes):
    if type in ("s8", "u8", "s32"):
        return np.frombuffer(random.Random(type).randbytes(nbytes), np.uint8)
    dtype = np.dtype(np.float32) if type == "tf32" else DTYPES[type]
    return _numbers(nbytes // dtype.itemsize, type).astype(dtype).view(np.uint8)


def _fragments(atom, inputs, sums):
    counts = [atom.elements(m).shape[1] * DTYPES[t].itemsize // 4 for m, t in zip("abc", (inputs, inputs, sums))]
    vectors = ["{" + ", ".join(f"{name}{n}" for n in range(count)) + "}" for name, count in zip("ABC", counts)]
    data = np.concatenate([_matrix_bytes(inputs, 2048), _matrix_bytes(sums, 1024)]).reshape(32, -1)
    return f".reg .b32 A<8>, B<8>; .reg .{'f32' if sums == 'f32' else 'b32'} C<8>;", vectors, counts, data


def _wmma(folder, shape, inputs, sums, layouts):
    code, (a, b, c), _, data = _fragments(wmma_atom(shape, inputs), inputs, sums)
    types = f"{sums}.{sums}" if inputs == "f16" else f"{sums}.{inputs}.{inputs}.{sums}"
    stride = ", 32" if inputs == "s8" else ""
    code += f"""ld.param.u64 out, [results];
        wmma.load.a.sync.aligned.{layouts[0]}.{shape}.{inputs} {a}, [start]{stride};
        wmma.load.b.sync.aligned.{layouts[1]}.{shape}.{inputs} {b}, [start+1024]{stride};
        wmma.load.c.sync.aligned.{layouts[0]}.{shape}.{sums} {c}, [start+2048];
        wmma.mma.sync.aligned.{layouts[0]}.{layouts[1]}.{shape}.{types} {c}, {a}, {b}, {c};
        wmma.store.d.sync.aligned.{layouts[1]}.{shape}.{sums} [out], {c};"""
    return _launch(folder, code, data, 8, 32)


def _mma(folder, atom, inputs, sums):
    code, (a, b, c), counts, data = _fragments(atom, inputs, sums)
    code += "mad.wide.u32 in, t, 16, start;"
    for name, count, offset in zip("ABC", counts, (0, 1024, 2048)):
        code += "".join(f"ld.global.b32 {name}{n}, [in+{offset + 4 * n}];" for n in range(count))
    code += f"mma.sync.aligned.{atom.name}.row.col.{sums}.{inputs}.{inputs}.{sums} {c}, {a}, {b}, {c};"
    return _launch(folder, code + "".join(f"st.global.b32 [out+{4 * n}], C{n};" for n in range(counts[2])), data, 4, 32)


def _all():
    for group, bodies in (("fusion", FUSION), ("lanes", LANES)):
        for name, body in bodies.items():
            yield f"{group}: {name}", _scalar, (body,)
    for atomic in ATOMICS:
        yield f"atom.{'.'.join(atomic)}", _atomic, atomic
    for inputs, sums in (
        ("f16", "f16"),
        ("f16", "f32"),
        ("bf16", "f32"),
        ("tf32", "f32"),
        ("s8", "s32"),
        ("u8", "s32"),
    ):
        for atom in mma_atoms(inputs):
            yield f"mma.{atom.name}.{inputs}.{sums}", _mma, (atom, inputs, sums)
        for shape in (
            () if inputs == "u8" else ["m16n16k8"] if inputs == "tf32" else ["m16n16k16", "m32n8k16", "m8n32k16"]
        ):
            for layouts in (("row", "col"), ("col", "row")):
                yield f"wmma.{shape}.{inputs}.{sums}.{'.'.join(layouts)}", _wmma, (shape, inputs, sums, layouts)


PROBES = {name: (make, arguments) for name, make, arguments in _all()}


def launch(name, folder):
    make, arguments = PROBES[name]
    return make(folder, *arguments)
