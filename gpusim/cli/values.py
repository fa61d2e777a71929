"""Arrays and numbers, as the command line spells them."""

import math
import re
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.numerics.formats import BF16, Array, DType
from gpusim.ptx.types import DTYPES

MAX_ELEMENTS = 2**31 - 1
_MAKERS = ("randn", "rand", "zeros", "ones", "arange")
_FORMS = f"a number, null, a .npy file, or KIND:SHAPE[:DTYPE] such as randn:4x8:f16, where KIND is {', '.join(_MAKERS)}"


def whole_numbers(option: str, text: str, counts: tuple[int, ...] = (1,)) -> tuple[int, ...]:
    """Parse "8", "4,8" or "4x8". `counts` are how many numbers are allowed; `option` names them in the error."""
    parts = re.split("[,x]", text.strip("() ").replace(" ", ""))
    if len(parts) not in counts or not all(re.fullmatch("[0-9]{1,18}", part) for part in parts):
        if counts == (1,):
            wanted = "a whole number"
        else:
            example = "x".join(["4", "8", "2"][: counts[-1]])
            amounts = " or ".join(filter(None, (", ".join(map(str, counts[:-1])), str(counts[-1]))))
            wanted = f"{amounts} whole numbers, such as {example}"
        raise InputError(f"{option} takes {wanted}, not {text!r}")
    return tuple(map(int, parts))


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise InputError(
            f"`{name}` would have shape {shape}, beyond the limit of {MAX_ELEMENTS:,} elements; use a smaller size"
        )


def read_array(path: Path) -> Array:
    try:
        array = np.load(path, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from None
    except (ValueError, EOFError, SyntaxError, zipfile.BadZipFile, TokenError):
        array = None
    if not isinstance(array, np.ndarray):
        raise InputError(f"{path} is not a whole .npy file of numbers; save one array with `np.save`")
    if array.dtype == np.dtype("V2"):  # how NumPy saves bfloat16
        array = array.view(BF16.dtype)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _dtype(text: str) -> DType:
    """By PTX's name or NumPy's. `i32` is read as PTX's `s32`."""
    name = re.sub(r"^i(?=\d)", "s", text)
    if name in DTYPES:
        return DTYPES[name]
    if text in np.sctypeDict:
        return np.dtype(text)
    raise InputError(f"there is no dtype {text!r}; use one such as f16, bf16, f32, f64, i32 or u8")


def argument(name: str, text: str, dtype: DType | None, random: np.random.RandomState) -> Any:
    """The array or number that `text` describes. `dtype` is what the kernel wants in an array, if that is known."""
    if text.lower().endswith(".npy"):
        return read_array(Path(text))
    kind, *rest = text.split(":")
    if kind in _MAKERS and 1 <= len(rest) <= 2:
        shape = whole_numbers(f"the shape of `{name}`", rest[0], (1, 2, 3, 4))
        check_size(name, shape)
        if len(rest) == 2:
            dtype = _dtype(rest[1])
        elif dtype is None:
            dtype = np.dtype(np.float32)
        return _make_array(kind, shape, dtype, random)
    words = {"null": None, "true": True, "false": False}
    if text.lower() in words:
        return words[text.lower()]
    if len(rest) <= 1:  # NUMBER or NUMBER:DTYPE
        for convert in (int, lambda digits: int(digits, 0), float):  # Base 0 reads prefixes such as 0x.
            try:
                number = convert(kind)
                return _dtype(rest[0]).type(number) if rest else number
            except (ValueError, OverflowError):
                continue
    raise InputError(f"cannot read {text!r} as the argument `{name}`; give {_FORMS}")


def _make_array(kind: str, shape: tuple[int, ...], dtype: DType, random: np.random.RandomState) -> Array:
    if kind in ("zeros", "ones"):
        return np.full(shape, kind == "ones", dtype)
    if kind == "arange":
        values: Array = np.arange(math.prod(shape)).reshape(shape)
    elif dtype.kind in "iub":
        low = -50 if kind == "randn" and dtype.kind == "i" else 0
        high = 2 if dtype.kind == "b" else 50
        values = random.randint(low, high, shape)
    else:
        values = random.standard_normal(shape) if kind == "randn" else random.random_sample(shape)
    with np.errstate(over="ignore"):
        return values.astype(dtype)
