import random
import re

import numpy as np
import pytest

import gpusim
from gpusim.machine.program import Program
from gpusim.ptx.parser import parse
from gpusim.ptx.printer import format_module
from tests.helpers import ptx_kernel, run_ptx

AS_COMPILERS_WRITE = """// a comment
.version 9.0
.target sm_80, debug
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .align 4 .b8 $table[8] = {7, 0, 0, 0, 9};
.global .align 8 .u64 pointer = generic($table)+4;
.const .f32 half = 0f3F000000;
.weak .entry k
(.param .u64 .ptr .global .align 16 k_param_0, .param .align 4 .b8 k_param_1[8]);
.weak .entry k(.param .u64 .ptr .global .align 16 k_param_0, .param .align 4 .b8 k_param_1[8])
.maxntid 64, 1, 1
.minnctapersm 2
{
    .reg .b32 %r<6>; .reg .b64 %rd<4>; .reg .pred %p<2>;
    .loc 1 3 1
    ld.param.u64 %rd1, [ k_param_0 + 0 ];  // trailing
    ld.param.u32 %r1, [k_param_1+4];
    .loc 2 5 1, function_name $L__info_string0, inlined_at 1 3 1
    { .reg.b32 low, __$1; mov.b32 low, 0x10U; add.s32 __$1, low,
      -1; add.s32 %r1, %r1, __$1; } { .reg .b16 low, high; mov.b32 {low, high}, %r1; mov.b32 %r1, {low, high}; }
    ld.global.u64 %rd2, [pointer];
    ld.u32 { %r2 }, [%rd2];
    ld.global.L2::128B.u32 %r3, [$table];
    add.s64 %rd1, %rd1, 16;
    mov.u32 %r4, WARP_SZ;
    shfl.sync.idx.b32 %r4|%p1, %r4, 0, 31, -1;
    .pragma "nounroll";
    @!%p1 bra $L__BB0_1;
    st.global.v4.u32 [%rd1+-16], {%r1, %r2, %r3, %r4};
$L__BB0_1:
}
.file 1 "/nowhere/k.cu"
.file 2 "/nowhere/lib.h"
.section .debug_str { $L__info_string0:
.b8 95,0
}
.section .debug_loc { }
"""


@pytest.mark.parametrize(
    "prepare", [str, lambda text: format_module(parse(text)), lambda text: "\ufeff" + text.replace("\n", "\r\n")]
)
def test_ptx_as_compilers_write_it(prepare, tmp_path):
    (tmp_path / "k.ptx").write_bytes(prepare(AS_COMPILERS_WRITE).encode())
    out = np.zeros(4, np.int32)
    gpusim.load(tmp_path / "k.ptx")["k"][1, 1](out, np.array((1, 100), "i4,i4")[()])
    assert out.tolist() == [115, 9, 7, 32]


@pytest.mark.parametrize(
    ("body", "column", "words"),
    [
        ("add.s32 %r1, %r2 %r3;", 18, "expected `;`"),
        ("mov.u32 %r1, 0x;", 14, "not a number"),
        ("mov.u32 %r1, ~3;", 14, "unexpected character"),
        ("add.s32 %r1, %r2;", 1, "has 2 operands"),
        ("add.s32 %r1, %r2, %rd1;", 1, "is a .b64 register"),
        ("add.s32 %r1, %r2, %r77;", 1, "`%r77` is not a declared"),
        ("bra NOWHERE;", 1, "no label"),
        ("ld.global.v2.u32 {%r1}, [%at];", 1, "needs 2"),
        ("@%r1 ret;", 6, "not a predicate"),
        ("{" * 200, 65, "nest at most"),
    ],
)
def test_errors_give_line_and_column(body, column, words, tmp_path):
    with pytest.raises(gpusim.CompileError, match=re.escape(words)) as caught:
        run_ptx(tmp_path, body)
    assert (caught.value.finding.places[0].line, caught.value.finding.places[0].column) == (8, column)


@pytest.mark.parametrize(
    "instruction",
    [
        "txq.width.b32 %r1, [%rd1];",
        "sured.b.add.1d.u32.trap [%rd1, {%r5}], %r1;",
        "multimem.st.global.b32 [%rd1], %r1;",
        "tcgen05.fence::before_thread_sync;",
        "cp.async.bulk.prefetch.tensor.3d.L2.global.im2col [%rd1, {%r1, %r1, %r1}], {%h1};",
        "add.fancy.s32 %r1, %r1, 1;",
        "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 {%r1}, {%r1}, {%r1}, {%r1};",
    ],
)
def test_what_is_not_modelled_is_refused_by_name_before_anything_runs(instruction, tmp_path):
    out = np.zeros(1, np.int32)
    with pytest.raises(gpusim.CompileError, match=re.escape(instruction.split()[0].rstrip(";"))) as caught:
        ptx_kernel(tmp_path, f"st.global.u32 [%at], 1;\n{instruction}")[1, 1](out)
    assert (caught.value.finding.kind, caught.value.finding.places[0].line, out[0]) == ("unsupported", 9, 0)


def mutated(text, r):
    words = re.findall(r"\s+|[\w%$]+|.", text)
    for _ in range(r.randint(1, 3)):
        at = r.randrange(len(words))
        words[at : at + r.randint(0, 2)] = [r.choice([*words, "", "99999999999999999999", "-1", "\0", "{", "é"])]
    return "".join(words[: r.choice([len(words)] * 5 + [r.randrange(len(words))])])


@pytest.mark.parametrize("seed", range(4))
def test_mutated_ptx_is_run_or_refused_with_our_own_error(seed, tmp_path):
    r, outcomes = random.Random(seed), set()
    for _ in range(400):
        (tmp_path / "k.ptx").write_text(mutated(AS_COMPILERS_WRITE, r), encoding="utf-8")
        try:
            gpusim.check(gpusim.load(tmp_path / "k.ptx")["k"][1, 2].bind(np.zeros(4, np.int32), np.zeros((), "i4,i4")))
            outcomes.add("ran")
        except gpusim.Error as error:
            outcomes.add("refused" if str(error) else "silent")
    assert outcomes == {"ran", "refused"}


def test_printed_ptx_leaves_the_assembler_nothing_to_fuse():
    text = """.version 8.0 .target sm_80 .visible .entry k() { .reg .b32 a, b, u, d;
        mul.f32 u, a, b; sub.f32 d, a, u; mul.f32 u, d, d; add.f32 d, u, u; st.global.f32 [0], d; }"""
    body = Program(parse(text), "k").entry.function.body
    assert [i.spelling for i in body[:4]] == ["neg.f32", "fma.rn.f32", "mul.rn.f32", "add.rn.f32"]
