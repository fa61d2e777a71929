"""PTX's fundamental types."""

import numpy as np

from gpusim.numerics.formats import BF16, E4M3, E5M2, DType

DTYPES: dict[str, DType] = {
    "pred": np.dtype(np.bool_),
    **{
        f"{kind}{8 * size}": np.dtype(f"{'i' if kind == 's' else 'u'}{size}") for kind in "sub" for size in (1, 2, 4, 8)
    },
    "f16": np.dtype(np.float16),
    "bf16": BF16.dtype,
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "e4m3": E4M3.dtype,
    "e5m2": E5M2.dtype,
    # Packed and reduced formats travel as plain words.
    "tf32": np.dtype(np.uint32),
    "f16x2": np.dtype(np.uint32),
    "bf16x2": np.dtype(np.uint32),
    "s16x2": np.dtype(np.uint32),
    "u16x2": np.dtype(np.uint32),
    "e4m3x2": np.dtype(np.uint16),
    "e5m2x2": np.dtype(np.uint16),
}


def size_of(type: str) -> int:
    return DTYPES[type].itemsize


def type_of(dtype: DType) -> str:
    """The PTX name of a NumPy dtype, or NumPy's own where PTX has none."""
    return next((name for name, known in DTYPES.items() if known == dtype), str(dtype))
