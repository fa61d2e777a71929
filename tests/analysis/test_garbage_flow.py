"""Where an undefined value spreads to, byte by byte. Each case has a faulty kernel and a silent twin."""

import numpy as np
import pytest

from tests.helpers import kinds, ptx_kernel

START = """.shared .b32 unwritten; .reg .b32 %bad, %top_bad, %good; .reg .pred %bad_p;
    ld.shared.u32 %bad, [unwritten]; setp.eq.u32 %bad_p, %bad, 1; shl.b32 %top_bad, %bad, 24; mov.u32 %good, 0;"""
"""All of %bad and %bad_p is garbage, and the highest byte of %top_bad."""
MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1, %r2}, {%good, %good}, {%good},"

# For each rule: code that leaves a result in %r1, and two things to put for its `?`: the faulty one and the silent one.
CASES = {
    "a selection depends on its predicate": ("setp.eq.u32 %p1, %t, 0; selp.b32 %r1, 1, 2, ?;", "%bad_p", "%p1"),
    "or with ones hides a byte": ("or.b32 %r1, %top_bad, ?;", "0x00ffffff", "0xff000000"),
    "and with zeros hides a byte": ("and.b32 %r1, %top_bad, ?;", "0xff000000", "0x00ffffff"),
    "a shift by part of a byte draws on two bytes": (
        "shr.u32 %r2, %top_bad, ?; and.b32 %r1, %r2, 0xff;",
        "20",
        "16",
    ),
    "sign extension spreads the highest byte": (
        "cvt.? %rd1, %top_bad; mov.b64 {%r2, %r1}, %rd1;",
        "s64.s32",
        "u64.u32",
    ),
    "a conversion of two values puts the first in the upper half": (
        "cvt.rn.f16x2.f32 %r2, ?; and.b32 %r1, %r2, 0xffff;",
        "%good, %bad",
        "%bad, %good",
    ),
    "one lane spoils a ballot for its warp": (
        """setp.eq.u32 %p1, %t, ?; and.pred %p2, %p1, %bad_p; vote.sync.ballot.b32 %r2, %p2, -1;
        setp.eq.u32 %p3, %t, 0; selp.b32 %r1, %r2, 0, %p3;""",
        "5",
        "99",
    ),
    "a shuffle depends on its choice of lane": ("shfl.sync.idx.b32 %r1, %t, ?, 31, -1;", "%bad", "%good"),
    "a branch table depends on its index": (
        "cases: .branchtargets A, B; brx.idx ?, cases; A: B: mov.u32 %r1, 0;",
        "%bad",
        "%good",
    ),
    "an exchange replaces garbage but an addition keeps it": (
        "bar.sync 0; atom.shared.? %r2, [unwritten], 1; bar.sync 0; ld.shared.u32 %r1, [unwritten];",
        "add.u32",
        "exch.b32",
    ),
    "an mma depends on its accumulator": (MMA + " ?;", "{%bad, %good}", "{%good, %bad}"),
}


@pytest.mark.parametrize("rule", CASES)
def test_garbage_is_reported_only_where_it_matters(rule, tmp_path):
    def findings(choice):
        body = f"{START} {code.replace('?', choice)} st.global.u32 [%at], %r1;"
        return kinds(ptx_kernel(tmp_path, body)[1, 32].bind(np.zeros(32, np.int32)))

    code, faulty, silent = CASES[rule]
    assert (findings(faulty), findings(silent)) == (["undefined-value"], [])
