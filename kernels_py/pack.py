"""These kernels, as the command line sees them."""

from collections.abc import Callable
from typing import Any

import numpy as np

import kernels_py as kernels
from gpusim import Example
from kernels_py._arguments import Array


def _product(transpose_a: bool = False, transpose_b: bool = False, **arguments: Any) -> Array:
    a, b, *_ = (value for value in arguments.values() if isinstance(value, np.ndarray))
    product = (a.T if transpose_a else a) @ (b.T if transpose_b else b)
    return np.asarray(
        arguments["alpha"] * product + arguments["beta"] * arguments["c"] if "c" in arguments else product
    )


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _attention(q: Array, k: Array, v: Array) -> Array:
    return np.asarray(_softmax(q @ k.T / np.sqrt(q.shape[1])) @ v)


def _gemv(
    function: Callable[..., Array], k: int = 128, small: tuple[int, int] = (8, 64), dtype: Any = np.float16
) -> Example:
    sizes, step_sizes = {"m": 1024, "k": k}, dict(zip("mk", small))
    arrays = {"a": "m k", "x": "k"}
    return Example(
        function=function, arrays=arrays, dtype=dtype, sizes=sizes, step_sizes=step_sizes, reference=_product
    )


def _gemm(function: Callable[..., Array], dtype: Any, size: int, small: int, **scalars: float) -> Example:
    return Example(
        function=function,
        arrays={"a": "m k", "b": "k n"} | ({"c": "m n"} if scalars else {}),
        dtype=dtype,
        sizes=dict.fromkeys("mnk", size),
        step_sizes={"m": small, "n": small, "k": 16},
        scalars=scalars,
        reference=_product,
    )


EXAMPLES = (
    _gemv(kernels.hgemv_k32_f16),
    _gemv(kernels.hgemv_k128_f16x4, small=(8, 128)),
    _gemv(kernels.hgemv_k16_f16, k=16, small=(8, 16)),
    _gemv(kernels.hgemv_f32_accumulate),
    _gemv(kernels.sgemv, dtype=np.float32),
    _gemv(kernels.hgemv_f16_cute),
    _gemv(kernels.hgemv_f16x8_cute, small=(8, 256)),
    _gemv(kernels.hgemv_tensor_core_cute, small=(64, 32)),
    Example(
        function=kernels.hgemv_batched_mma,
        arrays={"a": "m k", "xs": "k n"},
        dtype=np.float16,
        sizes={"m": 1024, "k": 128, "n": 8},
        step_sizes={"m": 64, "k": 32},
        reference=_product,
    ),
    _gemm(kernels.gemm_naive_f16, np.float16, 128, 32, alpha=1.0, beta=0.5),
    _gemm(kernels.sgemm_tiled, np.float32, 128, 16),
    _gemm(kernels.sgemm_hierarchical, np.float32, 128, 128),
    _gemm(kernels.tile_gemm, np.float16, 256, 128),
    _gemm(kernels.hopper_gemm, np.float16, 256, 128),
    Example(
        function=kernels.softmax_online,
        arrays={"x": "m n"},
        dtype=np.float32,
        sizes={"m": 256, "n": 512},
        step_sizes={"m": 4, "n": 64},
        reference=_softmax,
    ),
    Example(
        function=kernels.flash_attention,
        arrays=dict.fromkeys("qkv", "n d"),
        dtype=np.float32,
        sizes={"n": 128, "d": 32},
        step_sizes={"n": 32, "d": 8},
        reference=_attention,
    ),
)
