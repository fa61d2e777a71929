"""The CUDA C++ twins of the ports. `python -m cuda_backend.twins` compiles their checked-in PTX again."""

from __future__ import annotations

import hashlib
import inspect
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import gpusim
import kernels_py
from cuda_backend.fingerprints import code_only
from gpusim import InputError, Launch, Module
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import first_launch
from kernels_py.hopper_gemm import BLOCK_K, tensor_maps
from kernels_py.tiles import Plan

KERNELS = Path(__file__).with_name("kernels")
Defines = tuple[tuple[str, int], ...]
Arguments = Callable[[dict[str, Array], dict[str, Any]], tuple[Any, ...]]
"""From the port's arrays and its host function's arguments to the twin's arguments."""


def _gemv(arrays: dict[str, Array], host: dict[str, Any]) -> tuple[Any, ...]:
    return *arrays.values(), *arrays["a"].shape


def _gemm(arrays: dict[str, Array], host: dict[str, Any]) -> tuple[Any, ...]:
    a, b, c = arrays.values()
    return a, b, c, *c.shape, len(b)


def _naive(arrays: dict[str, Array], host: dict[str, Any]) -> tuple[Any, ...]:
    (m, k), n, (a, b, c) = np.shape(host["a"]), np.shape(host["b"])[1], arrays.values()
    return m, n, k, a, m, b, k, c, m, np.float16(host["alpha"]), np.float16(host["beta"])


def _tile(arrays: dict[str, Array], host: dict[str, Any]) -> tuple[Any, ...]:
    (a, b, c), k = arrays.values(), np.shape(host["a"])[0 if host["transpose_a"] else 1]
    return a, b, c, *c.shape, *a.shape, *b.shape, -(-k // host["block"][2])


def _hopper(arrays: dict[str, Array], host: dict[str, Any]) -> tuple[Any, ...]:
    a, b, c = arrays.values()
    return *tensor_maps(a, b), c, *c.shape, -(-len(b) // BLOCK_K)


TWINS: dict[str, Arguments] = {
    **dict.fromkeys(("hgemv_k32_f16", "hgemv_k128_f16x4", "hgemv_k16_f16", "hgemv_f32_accumulate", "sgemv"), _gemv),
    **dict.fromkeys(("hgemv_f16_cute", "hgemv_f16x8_cute", "hgemv_tensor_core_cute"), _gemv),
    **dict.fromkeys(("hgemv_batched_mma", "sgemm_tiled", "sgemm_hierarchical"), _gemm),
    "gemm_naive_f16": _naive,
    "tile_gemm": _tile,
    "hopper_gemm": _hopper,
    "softmax_online": lambda arrays, _: (*arrays.values(), *arrays["x"].shape),
    "flash_attention": lambda arrays, _: (*arrays.values(), *arrays["q"].shape, 1 / math.sqrt(arrays["q"].shape[1])),
}
TILE_VARIANTS: dict[str, dict[str, Any]] = {
    "nn_square": {},
    "nt_full_row": {"transpose_b": True, "policy": "full_row"},
    "tn_full_col": {"transpose_a": True, "policy": "full_col"},
    "tt_square": {"transpose_a": True, "transpose_b": True},
}


def _host_arguments(name: str, *args: Any, **options: Any) -> dict[str, Any]:
    try:
        bound = inspect.signature(getattr(kernels_py, name)).bind(*args, **options)
    except TypeError as error:
        raise gpusim.ArgumentError(f"{name}: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def _defines(name: str, host: dict[str, Any]) -> Defines:
    if name != "tile_gemm":
        return ()
    (m, n, k), flags = host["block"], ("transpose_a", "transpose_b", "clear_accum", "swizzle")
    down, across = Plan(m, n, host["threads"], host["policy"]).warps
    sizes = {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "WARPS_DOWN": down, "WARPS_ACROSS": across}
    return *sizes.items(), ("STAGES", max(host["num_stages"], 1)), *((flag.upper(), int(host[flag])) for flag in flags)


def checked_in() -> dict[tuple[str, Defines], Path]:
    files: dict[tuple[str, Defines], Path] = {
        (name, ()): KERNELS / f"{name}.ptx" for name in TWINS if name != "tile_gemm"
    }
    for variant, options in TILE_VARIANTS.items():
        defines = _defines("tile_gemm", _host_arguments("tile_gemm", None, None, **options))
        files["tile_gemm", defines] = KERNELS / f"tile_gemm_{variant}.ptx"
    return files


@cache
def _module(name: str, defines: Defines) -> Module:
    if ptx := checked_in().get((name, defines)):
        return gpusim.load(ptx)
    return gpusim.load(KERNELS / f"{name}.cu", defines=dict(defines))


def port_and_twin(name: str, /, *args: Any, **options: Any) -> tuple[Launch, Launch]:
    """The launch that a port makes for these arguments, and the same launch of its twin. Neither has run."""
    if name not in TWINS:
        raise InputError(f"there is no port named {name!r} with a twin; choose one of {', '.join(TWINS)}")
    host = _host_arguments(name, *args, **options)
    port = first_launch(lambda: getattr(kernels_py, name)(*args, **options))
    twin = _module(name, _defines(name, host))[port.name][port.grid, port.block, 0, port.shared_bytes]
    return port, twin.bind(*TWINS[name](port.inputs, host))


def stamp(name: str, defines: Defines) -> str:
    """The first line of a checked-in PTX file. It tells whether the file is current, even without a compiler."""
    pending, digest = [f"{name}.cu"], hashlib.sha256(repr(defines).encode())
    while pending:
        text = (KERNELS / pending.pop()).read_text(encoding="utf-8")
        digest.update(text.encode())
        pending += re.findall(r'#include "(.*)"', text)
    return f"// Compiled from {name}.cu by `python -m cuda_backend.twins`; source {digest.hexdigest()[:16]}\n"


def compiled(name: str, defines: Defines) -> str:
    """NVRTC's PTX, less its line information and the thousands of constants that libraries leave unused."""
    with gpusim.options(gpu="h100" if name == "hopper_gemm" else "a100"):  # An A100's code runs on every later GPU.
        module = gpusim.load(KERNELS / f"{name}.cu", defines=dict(defines))
    code = code_only(module[next(iter(module))]._ptx.text())  # type: ignore[attr-defined]
    variable = re.compile(
        r"^(?:\.weak |\.visible )?\.(?:global|const) .*? ([\w$]+)(?:\[\d*\])?(?: = .*)?;\n", re.MULTILINE
    )
    used = set(re.findall(r"[\w$]+", variable.sub("", code)))
    return stamp(name, defines) + variable.sub(lambda line: line[0] if line[1] in used else "", code)


if __name__ == "__main__":
    for twin, file in checked_in().items():
        file.write_text(compiled(*twin), encoding="utf-8", newline="\n")
        print(file.name)
