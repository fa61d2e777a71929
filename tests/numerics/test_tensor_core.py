import os
from pathlib import Path

import numpy as np
import pytest

from gpusim.gpus import GPUS
from gpusim.numerics.formats import F16, FORMATS
from gpusim.numerics.matrix_product import Product, multiply
from gpusim.numerics.tensor_core import multiply_accumulate

# Khattak and Mikaitis's measurements (BSD-2-Clause), as <gpu>_<in>_<out>.npz. The project holds no copy of them.
VECTORS = Path(os.environ.get("TENSOR_CORE_VECTORS", Path(__file__).parents[3] / "shared" / "tensor-core-vectors"))


def dot(gpu, fmt, a, b, c):
    with np.errstate(all="ignore"):
        return multiply_accumulate(GPUS[gpu].tensor_core, fmt, a.T[:, None], b.T[:, None], c[None, None])[0, 0]


needs_vectors = pytest.mark.skipif(
    not VECTORS.is_dir(), reason="third-party tensor-core vectors are absent; set TENSOR_CORE_VECTORS"
)


@needs_vectors
@pytest.mark.parametrize("inputs", ["e4m3", "e5m2"])
@pytest.mark.parametrize(
    ("measured", "output", "gpu", "family"),
    [
        ("ada", "f16", "rtx4090", "mma"),
        ("ada", "f32", "rtx4090", "mma"),
        ("l40s", "f32", "rtx4090", "mma"),
        ("h100", "f16", "h100", "mma"),
        ("h100", "f32", "h100", "wgmma"),
    ],
)
def test_published_measurements_of_fp8(measured, output, gpu, family, inputs):
    with np.load(VECTORS / f"{measured}_{inputs}_{output}.npz") as data, np.errstate(all="ignore"):
        a, b = (data[name].view(FORMATS[inputs].dtype).T[:, None] for name in "ab")
        d = multiply(
            GPUS[gpu], Product(inputs, inputs, family), a, b, data["c"].view(FORMATS[output].dtype)[None, None]
        )
        assert d.tobytes() == data["d"].tobytes()


@needs_vectors
@pytest.mark.parametrize(("inputs", "output"), [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("tf32", "f32")])
@pytest.mark.parametrize(("measured", "gpu"), [("a100", "a100"), ("ada", "rtx4090"), ("h100", "h100")])
def test_published_measurements(measured, gpu, inputs, output):
    with np.load(VECTORS / f"{measured}_{inputs}_{output}.npz") as data:
        a, b = (data[name].view(FORMATS[inputs].dtype) for name in "ab")
        assert dot(gpu, FORMATS[inputs], a, b, data["c"].view(FORMATS[output].dtype)).tobytes() == data["d"].tobytes()


@pytest.mark.parametrize(
    ("gpu", "exponent", "expected"),
    [("a100", 11, 4), ("a100", 12, 2), ("a100", 13, 0), ("rtx4090", 13, 0), ("h100", 13, 1), ("rtx5080", 13, 1)],
)
def test_small_products_are_cut_at_the_generations_width(gpu, exponent, expected):
    a, b = np.full((1, 4), 2.0**-12, np.float16), np.full((1, 4), 2.0**-exponent, np.float16)
    assert dot(gpu, F16, a, b, np.ones(1, np.float32)).view(np.uint32)[0] == 0x3F800000 + expected
