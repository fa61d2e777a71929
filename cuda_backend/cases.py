"""The cases that `gpusim crosscheck` puts every port through: several shapes, and inputs that are hard to get right."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cuda_backend.twins import TILE_VARIANTS
from gpusim import Example
from gpusim.numerics.formats import Array
from kernels_py.pack import EXAMPLES

# Sizes, in the order of each example's own. The last gets the hard inputs too.
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "hgemv_k32_f16": [(1024, 128), (1, 32), (70, 384)],
    "hgemv_k128_f16x4": [(1024, 128), (1, 128), (70, 384)],
    "hgemv_k16_f16": [(1024, 16), (1, 16), (71, 16)],
    "hgemv_f32_accumulate": [(1024, 128), (1, 32), (70, 384)],
    "sgemv": [(1024, 128), (7, 16), (9, 96), (70, 384)],
    "hgemv_f16_cute": [(1024, 128), (1, 1), (70, 101)],
    "hgemv_f16x8_cute": [(1024, 128), (1, 8), (70, 328)],
    "hgemv_tensor_core_cute": [(1024, 128), (1, 1), (70, 101)],
    "hgemv_batched_mma": [(128, 64, 8), (5, 16, 1), (20, 20, 11), (70, 101, 3)],
    "gemm_naive_f16": [(32, 32, 32), (1, 1, 1), (37, 41, 50)],
    "sgemm_tiled": [(32, 32, 32), (1, 1, 1), (37, 21, 50)],
    "sgemm_hierarchical": [(130, 132, 8), (1, 1, 1), (37, 21, 20)],
    "tile_gemm": [(1, 1, 1), (37, 21, 150)],
    "hopper_gemm": [(1, 1, 1), (130, 132, 70), (37, 21, 400)],
    "softmax_online": [(8, 512), (1, 1), (9, 101)],
    "flash_attention": [(64, 32), (1, 1), (37, 40)],
}


class Case(NamedTuple):
    kernel: str
    label: str
    arguments: dict[str, Any]


def _hardened(kind: str, values: Array, random: np.random.RandomState) -> Array:
    limits = np.finfo(values.dtype)
    if kind == "special":
        specials = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, limits.max, limits.smallest_subnormal], values.dtype)
        rare = random.random_sample(values.shape) < (0.004 if values.size > 1000 else 0.0)
        return np.where(rare, random.choice(specials, values.shape), values)
    # Products then straddle the smallest normal number, or the largest.
    middle = limits.minexp // 2 - 1 if kind == "subnormal" else limits.maxexp // 2 - 4
    exponents = random.randint(middle - 2, middle + 3, values.shape)
    exponents[random.random_sample(values.shape) < (0.1 if kind == "subnormal" else 0.0)] = limits.minexp - 3
    return np.ldexp(values.astype(np.float64), exponents).astype(values.dtype)


def _case(example: Example, shape: tuple[int, ...], kind: str, variant: str = "") -> Case:
    options = TILE_VARIANTS.get(variant, {})
    arrays = example.inputs(seed=sum(shape), **dict(zip(example.sizes, shape)), **options)
    if kind != "normal":
        random = np.random.RandomState(len(kind))
        arrays = {name: _hardened(kind, values, random) for name, values in arrays.items()}
        if kind == "special":
            next(iter(arrays.values())).flat[[1, -1]] = np.nan, np.inf
    label = "-".join(filter(None, (variant, "x".join(map(str, shape)), kind)))
    return Case(example.name, label, {**arrays, **example.scalars, **options})


def cases() -> Iterator[Case]:
    for example in EXAMPLES:
        shapes = _SHAPES[example.name]
        yield from (_case(example, shape, "normal") for shape in shapes)
        yield from (_case(example, shapes[-1], kind) for kind in ("subnormal", "overflow", "special"))
        if example.name == "tile_gemm":
            yield from (_case(example, (132, 130, 70), "normal", variant) for variant in TILE_VARIANTS)
