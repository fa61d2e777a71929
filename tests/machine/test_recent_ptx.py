"""Hopper's additions to PTX, the packing of shared arrays and `printf`, against what an H100 gave."""

import re

import numpy as np
import pytest

import gpusim
from tests.helpers import HARDWARE, hardware_arrays, hardware_module, kinds, ptx_kernel, same_bits

TEXT = (HARDWARE / "recent.ptx").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", re.findall(r"\.entry (\w+)", TEXT))
def test_results_match_an_h100_and_draw_no_finding(name):
    recorded = hardware_arrays("recent")
    launch = hardware_module("recent.ptx")[name][1, 64].bind(recorded["data"])
    assert same_bits(launch.run()["data"][:, :4], recorded[name])
    assert kinds(launch) == []
    assert gpusim.profile(launch).totals["instructions"]


def test_a_debug_build_is_not_fused(tmp_path):
    (tmp_path / "debug.ptx").write_text(TEXT.replace("sm_90", "sm_90, debug"), encoding="utf-8")
    data = hardware_arrays("recent")["data"].copy()
    x = (data[:, 4] & 0x7FFFFF | 0x3F800000).view(np.float32)
    gpusim.load(tmp_path / "debug.ptx")["product_and_sum"][1, 64](data)
    assert same_bits(data[:, 0], x * x - np.float32(2))
    assert not same_bits(data[:, 0], hardware_arrays("recent")["product_and_sum"][:, 0])


@pytest.mark.parametrize(("static", "dynamic", "total"), [(12, 0, 128), (129, 4, 256), (129, 200, 384)])
def test_shared_memory_is_given_out_in_units(tmp_path, static, dynamic, total):
    body = f".shared .b8 s[{static}]; st.shared.u8 [s], 1; mov.u32 %r1, %total_smem_size; st.global.u32 [%at], %r1;"
    out = np.zeros(1, np.int32)
    ptx_kernel(tmp_path, body)[1, 1, 0, dynamic](out)
    assert out[0] == total


def printing(folder, template, arguments):
    """A launch that prints, and stores what `printf` returns."""
    values = np.zeros(1, np.dtype([("", np.asarray(each).dtype) for each in arguments], align=True))
    values[0] = tuple(arguments)
    before = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);"
    for name, data in (("text", template.encode()), ("values", values.tobytes())):
        before += f".global .align 8 .b8 {name}[] = {{{', '.join(map(str, [*data, 0]))}}};"
    body = """.param .b64 f; .param .b64 a; .param .b32 r;
        mov.u64 %rd1, text; mov.u64 %rd2, values; st.param.b64 [f], %rd1; st.param.b64 [a], %rd2;
        call (r), vprintf, (f, a); ld.param.b32 %r1, [r]; st.global.u32 [%at], %r1;"""
    return ptx_kernel(folder, body, before)[1, 1]


I = np.int32  # noqa: E741


@pytest.mark.parametrize(
    ("template", "arguments", "printed"),
    [
        ("%#o|%#x|%hd|%hu|%06.3d|%.0d", [I(8), I(0), I(70000), I(-1), I(5), I(0)], "010|0|4464|65535|   005|"),
        ("%05f|%f|%F|%p|%10p", [np.inf, -np.nan, np.inf, 0, 255], "  inf|-nan|INF|(nil)|      0xff"),
        ("%A|%.2a|%.0a|%a|%012a", [255.5, 1 / 3, 1.5, 0.0, 1.0], "0X1.FFP+7|0x1.55p-2|0x2p+0|0x0p+0|0x0000001p+0"),
        ("%a|%+a|%#.0a|%a", [5e-324, 2.0, 1.0, np.inf], "0x0.0000000000001p-1022|+0x1p+1|0x1.p+0|inf"),
        ("%*d|%*d|%+u|% x", [I(5), I(1), I(-5), I(2), I(3), I(4)], "    1|2    |3|4"),
        ("%#06x|%-+5d|%#g|%e|%lld%%", [I(255), I(3), 1.0, -0.0, -5], "0x00ff|+3   |1.00000|-0.000000e+00|-5%"),
    ],
)
def test_printf_prints_and_returns_what_an_h100_does(tmp_path, capsys, template, arguments, printed):
    out = np.zeros(1, np.int32)
    assert kinds(printing(tmp_path, template, arguments).bind(out)) == []
    capsys.readouterr()
    printing(tmp_path, template, arguments)(out)
    assert (capsys.readouterr().out, out[0]) == (printed, len(arguments))


@pytest.mark.parametrize(("template", "arguments"), [("%zu", [1]), ("%hhx", [I(1)]), ("%.*f", [I(2), 1.5])])
def test_conversions_that_give_garbage_on_an_h100_are_hazards(tmp_path, template, arguments):
    assert kinds(printing(tmp_path, template, arguments).bind(np.zeros(1, np.int32))) == ["undefined-behaviour"]
