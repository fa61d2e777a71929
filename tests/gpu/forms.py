"""Kernels that run any list of one-lane instructions, given by spelling, on the same hard inputs."""

import random
from functools import cache

import numpy as np

import gpusim
from gpusim.machine import instructions  # noqa: F401 (fills the table)
from gpusim.machine.syntax import TABLE
from gpusim.numerics.formats import FORMATS
from gpusim.ptx.types import DTYPES

LANES, OPERANDS = 512, 4


def _float_pool(name):
    fmt, r = FORMATS[name], random.Random(name)
    fraction, top = fmt.precision - 1, fmt.infinity_bits
    one = (1 - fmt.min_exponent) << fraction
    special = [
        0,
        1,
        (1 << fraction) - 1,
        1 << fraction,
        (1 << fraction) + 1,
        one - 1,
        one,
        one + 1,
        top - 1,
        top,
        top + 1,
    ]
    special += [top + (1 << fraction - 1) + 5, one - (1 << fraction), one + (5 << fraction - 2)]

    def draw(lane):
        if lane < 200:
            return r.choice(special)
        if lane < 280:
            return r.getrandbits(fmt.width - 1)
        spread = r.choice([2, 12, 40]) if fmt.width > 16 else 7
        exponent = 1 - fmt.min_exponent + r.randint(-spread, spread)
        if lane > 460:  # near where narrower formats underflow or overflow
            exponent = min(
                max(1 - fmt.min_exponent + r.choice([-127, -126, -25, -15, -7, 8, 15, 31, 63, 127]), 0),
                1 - 2 * fmt.min_exponent + 1,
            )
        cut = r.choice([0, 0, r.randrange(fraction + 1)])
        return exponent << fraction | r.getrandbits(fraction) >> cut << cut

    return [[draw(lane) | r.getrandbits(1) * fmt.sign_bit for lane in range(LANES)] for _ in range(OPERANDS)]


@cache
def pool(type):
    """(OPERANDS, LANES) bit patterns."""
    if type in ("f16", "bf16", "f32", "f64"):
        return np.array(_float_pool(type), np.uint64)
    if type in ("f16x2", "bf16x2"):
        return pool(type[:-2]) | pool(type[:-2])[:, ::-1] << np.uint64(16)
    r, width = random.Random(type), 1 if type == "pred" else 8 * DTYPES[type].itemsize
    edges = [0, 1, -1, 2 ** (width - 1), 2 ** (width - 1) - 1, 2 ** (width // 2), 31, 32, 33, 63, 64, 255, 256, 260]

    def draw():
        return r.choice([r.choice(edges), r.randrange(40), r.getrandbits(width), r.getrandbits(r.randint(1, width))])

    return np.array([[draw() % 2**width for _ in range(LANES)] for _ in range(OPERANDS)], np.uint64)


def operand_types(spelling):
    """The result's, then each operand's."""
    opcode, *modifiers = spelling.split(".")
    syntax, form = next((s, f) for s in TABLE[opcode] if (f := s.match(tuple(modifiers))) is not None)
    specs = [spec for spec in syntax.operands if not spec.optional or "BOOL" in form]
    wide = f"{form.get('T', 's')[0]}{16 * form.dtype.itemsize}"
    return [wide if spec.type == "wide" else form.get(spec.type, spec.type) for spec in specs]


def launch(spellings, folder):
    """Row i of `results` gets the bits of instruction i."""
    types, code = sorted({type for spelling in spellings for type in operand_types(spelling)[1:]}), []
    for row, spelling in enumerate(spellings):
        result, *sources = operand_types(spelling)
        width = {type: max(16, 8 * DTYPES[type].itemsize) for type in (result, *sources)}
        code.append("{ .reg .b16 t;")
        for name, type in zip("dabce", (result, *sources)):
            code.append(f".reg .{'pred' if type == 'pred' else f'b{width[type]}'} {name};")
        for index, (name, type) in enumerate(zip("abce", sources)):
            at = f"[%in+{8 * LANES * (OPERANDS * types.index(type) + index)}]"
            code.append(
                f"ld.global.b16 t, {at}; setp.ne.b16 {name}, t, 0;"
                if type == "pred"
                else f"ld.global.b{width[type]} {name}, {at};"
            )
        names = ["d", *"abce"[: len(sources)]]
        names[-1] = "0xB8" if spelling.startswith("lop3") else names[-1]
        code.append(f"{spelling} {', '.join(names)};" + (" selp.b16 t, 1, 0, d;" if result == "pred" else ""))
        code.append(f"st.global.b{width[result]} [%out+{8 * LANES * row}], {'t' if result == 'pred' else 'd'}; }}")
    head = """.version 8.5
        .target sm_90
        .address_size 64
        .visible .entry forms(.param .u64 operands, .param .u64 results) { .reg .b64 %in, %out; .reg .b32 %t;
        mov.u32 %t, %tid.x; ld.param.u64 %in, [operands]; ld.param.u64 %out, [results];
        mad.wide.u32 %in, %t, 8, %in; mad.wide.u32 %out, %t, 8, %out;"""
    file = folder / "forms.ptx"
    file.write_text("\n".join([head, *code, "ret; }"]), encoding="utf-8")
    operands, results = np.array([pool(type) for type in types]), np.zeros((len(spellings), LANES), np.uint64)
    return gpusim.load(file)["forms"][1, LANES].bind(operands, results)
