"""What the tests share."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import gpusim
from kernels_py.pack import EXAMPLES

HARDWARE = Path(__file__).parent / "hardware"
ALL = 0xFFFFFFFF
PORTS = {example.name: example for example in EXAMPLES}


def same_bits(a, b):
    return np.shape(a) == np.shape(b) and np.asarray(a).tobytes() == np.asarray(b).tobytes()


def normal(seed, shape, dtype=np.float32):
    return np.random.RandomState(seed).standard_normal(shape).astype(dtype)


def hardware_cases(suite):
    return json.loads((HARDWARE / f"{suite}.json").read_text(encoding="utf-8"))


@cache
def hardware_arrays(suite):
    with np.load(HARDWARE / f"{suite}.npz") as arrays:
        return dict(arrays)


@cache
def hardware_module(file):
    return gpusim.load(HARDWARE / file)


def port_launch(name, **settings):
    example = PORTS[name]
    options = {key: value for key, value in settings.items() if key not in example.sizes}
    with gpusim.capture() as launches, gpusim.options(check=False):
        example.function(**example.inputs(**settings), **example.scalars, **options)
    return launches[0]


def ptx_kernel(folder, body, before=""):
    """A kernel of one pointer, `out`. In `body`, %t is the thread's index and %at the address of its word of `out`."""
    file = folder / "kernel.ptx"
    file.write_text(
        f""".version 8.0
.target sm_80
.address_size 64
{before}
.visible .entry k(.param .u64 out) {{
.reg .b32 %t, %r<9>; .reg .b64 %out, %at, %rd<4>; .reg .pred %p<4>; .reg .b16 %h<4>;
mov.u32 %t, %tid.x; ld.param.u64 %out, [out]; mad.wide.u32 %at, %t, 4, %out;
{body}
ret;
}}""",
        encoding="utf-8",
    )
    return gpusim.load(file)["k"]


def run_ptx(folder, body, threads=32, before="", words=None):
    out = np.zeros(words or threads, np.int32)
    ptx_kernel(folder, body, before)[1, threads](out)
    return out


def kinds(launch):
    return [finding.kind for finding in gpusim.check(launch)]


_FILL = "add.u32 %r1, %t, 1; mad.wide.u32 %a, %t, 4, %a; st.global.u32 [%a], %r1;"
_SHIFT = "mad.wide.u32 %a, %t, 4, %a; ld.global.u32 %r1, [%a+4]; st.global.u32 [%a], %r1;"
_KEPT = "ld.global.u64 %a, [saved];"
_ROW = "mov.u32 %r1, %ctaid.x; mad.wide.u32 %a, %r1, 8, %p; ld.global.u64 %a, [%a];"
_MEMBER = "ld.param.u64 %a, [p+8];"
_POINTER_KERNELS = {
    "keep": "st.global.u64 [saved], %p;",
    "fill_kept": _KEPT + _FILL,
    "fill_rows": _ROW + _FILL,
    "fill_member": _MEMBER + _FILL,
    "shift_kept": _KEPT + _SHIFT,
    "shift_rows": _ROW + _SHIFT,
    "shift_member": _MEMBER + _SHIFT,
    "fill_keep_and_trap": f"{_KEPT} {_FILL} st.global.u64 [saved], %p; trap;",
    "read_through_kept_table": f"""{_KEPT} ld.global.u64 %a, [%a]; mad.wide.u32 %a, %t, 4, %a;
        ld.global.u32 %r1, [%a]; mad.wide.u32 %a, %t, 4, %p; st.global.u32 [%a], %r1;""",
    "store_own_address": "mad.wide.u32 %a, %t, 8, %p; st.global.u64 [%a], %a;",
}


def pointer_kernels(folder):
    """Kernels of one parameter, `p`, that keep a pointer in the variable `saved` or find one somewhere.

    Through it, thread t of a `fill` kernel stores t + 1, and that of a `shift` kernel copies element t + 1 to t.
    """
    text = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .align 8 .u64 saved;\n"
    for name, body in _POINTER_KERNELS.items():
        parameter = ".align 8 .b8 p[16]" if name.endswith("member") else ".u64 p"
        text += f""".visible .entry {name}(.param {parameter}) {{ .reg .b32 %t, %r1; .reg .b64 %p, %a;
            mov.u32 %t, %tid.x; ld.param.u64 %p, [p]; {body} ret; }}\n"""
    (folder / "pointers.ptx").write_text(text, encoding="utf-8")
    return gpusim.load(folder / "pointers.ptx")
