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
