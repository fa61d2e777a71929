"""Numbers as bits, and the initial bytes of module variables."""

import re
from collections.abc import Callable

import numpy as np

from gpusim.diagnostics import CompileError
from gpusim.numerics.formats import FORMAT_OF, UNSIGNED, Array, DType
from gpusim.ptx.ir import Immediate, Variable
from gpusim.ptx.tokens import number
from gpusim.ptx.types import DTYPES

# A symbol's address, whole or as `0xFF00(...)`, which picks one of its bytes.
_POINTER = re.compile(r"(?:(0[xX][fF]{2}(?:00)*)\()?(?:generic\()?([A-Za-z_$%][\w$]*)\)?(?:\+(\d+))?\)?")


def constant(immediate: Immediate, dtype: DType) -> Array:
    """An immediate as a (1, 1) array. Integers wrap; 0f and 0d patterns keep their bits where the size agrees."""
    value, size = immediate.value, immediate.float_bytes
    if dtype == np.bool_:
        return np.full((1, 1), value != 0)
    if size and size != dtype.itemsize:
        value, size = float(np.array(value, UNSIGNED[size]).view(f"f{size}")), 0
    if isinstance(value, float) or (dtype in FORMAT_OF and not size):
        as_float = dtype if dtype in FORMAT_OF else np.dtype(f"f{max(dtype.itemsize, 2)}")
        with np.errstate(over="ignore"):
            value = int(np.array(float(value)).astype(as_float).view(UNSIGNED[as_float.itemsize]))
    return np.full((1, 1), value % 2 ** (8 * dtype.itemsize), UNSIGNED[dtype.itemsize]).view(dtype)


def _items(variable: Variable) -> list[str]:
    return [item for item in re.sub(r"//.*|[\s{}]", "", variable.initialiser).split(",") if item]


def symbols_in(variable: Variable) -> list[str]:
    """The variables and functions whose addresses the initialiser holds."""
    return [found[2] for item in _items(variable) if (found := _POINTER.fullmatch(item))]


def initial_bytes(variable: Variable, address_of: Callable[[str], int]) -> Array:
    dtype, items = DTYPES[variable.type], _items(variable)
    data = np.zeros(variable.nbytes // dtype.itemsize, dtype)
    try:
        for index, item in enumerate(items):
            if found := _POINTER.fullmatch(item):
                shift = 4 * (len(found[1]) - 4) if found[1] else 0
                value = Immediate((address_of(found[2]) + int(found[3] or 0)) >> shift)
            else:
                value = number(item.removeprefix("-"))
                value = Immediate(-value.value) if item.startswith("-") else value
            data[index : index + 1] = constant(value, dtype)[0]
        if len(items) > len(data):
            raise ValueError
    except (ValueError, KeyError):
        message = f"cannot read the initialiser of `{variable.name}`"
        raise CompileError.at(
            variable.place, message, "give numbers or addresses, no more than fit", "syntax"
        ) from None
    return data.view(np.uint8)
