"""Working out an expression of the user's in every thread of a block, after one step of a recording.

Numbers are converted as in C. A thread has no result where it needs a variable that has no value, an element that is
out of bounds or unwritten, or a division by zero.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusim.analysis.contents import KernelArray
from gpusim.analysis.expression_syntax import COMPARISONS, Expression, parse_expression
from gpusim.analysis.recording import Recording
from gpusim.analysis.timeline import BlockHistory
from gpusim.analysis.values import Computed, InMemory, Reading, Value
from gpusim.diagnostics import InputError, did_you_mean
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array, DType
from gpusim.ptx.debug_types import SourceType
from gpusim.ptx.types import DTYPES, type_of

_FUNCTIONS = {
    **dict(zip(COMPARISONS, (np.equal, np.not_equal, np.less, np.greater, np.less_equal, np.greater_equal))),
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.true_divide,
    "//": np.floor_divide,
    "%": np.mod,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
}
_CONVERSIONS = [np.dtype(name) for name in ("i4", "u4", "i8", "u8", "f4", "f8")]
"""Of two numbers, the one that comes earlier here is converted to the other's type."""
_MOST_LISTED = 8


class UnknownVariable(InputError):
    pass


class _Object(NamedTuple):
    """Something in memory that has not been read yet."""

    addresses: Array
    """For each thread; 0 where there is none."""
    item: SourceType | str
    """A C++ type, or else PTX's name for a number's."""
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    bits: range | None = None

    @staticmethod
    def of(addresses: Array, type: SourceType) -> _Object:
        shape, item = type.items or ((), type)
        strides = tuple(item.nbytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return _Object(addresses, item, shape, strides)


def parse_for(recording: Recording, text: str) -> Expression:
    return parse_expression(text, recording.is_python, has_registers=not (recording.is_python or recording.is_debug))


class Evaluator:
    def __init__(self, history: BlockHistory, numbers: list[int]) -> None:
        """`numbers` are those of the step's events."""
        self._history, self._numbers = history, numbers
        self._geometry = history.recording.job.geometry

    def value(self, expression: Expression, name: str) -> Value:
        """Raises InputError if it is no number."""
        self._locals = {
            each.name: each for each in self._history.variables.in_scope(self._numbers, only={*expression.names()})
        }
        with np.errstate(all="ignore"):
            return replace(self._number(expression), name=name)

    def _number(self, expression: Expression) -> Value:
        term = self._term(expression)
        if isinstance(term, Value):
            return term
        source_type = None if isinstance(term.item, str) else term.item
        type = source_type.scalar if source_type else str(term.item)
        if term.shape:
            raise InputError("that is an array; give an index for each axis, or press m to see it whole")
        if type not in DTYPES:
            names = ", ".join(member.name for member in source_type.members) if source_type else ""
            raise InputError(f"that is a struct; add one of its members: {names}" if names else "that is no number")
        memory, number, size = self._history.memory, self._numbers[-1], DTYPES[type].itemsize
        return InMemory(
            "", type, source_type, term.addresses, lambda: memory.read(number, term.addresses, size), None, term.bits
        )

    def _term(self, expression: Expression) -> Value | _Object:
        kind, text, operands = expression
        if kind == "number":
            return self._result(_literal(text))
        if kind == "name":
            return self._named(text)
        if kind == "member":
            return self._built_in(operands[0], text) or self._member(self._term(operands[0]), text)
        if kind == "index":
            return self._indexed(operands[0], [self._number(index).reading for index in operands[1:]])
        if kind == "unary" and text == "*":
            return self._indexed(operands[0], [self._result(np.int32(0)).reading])
        numbers = [self._number(operand) for operand in operands]
        if text in ("+", "-") and any(each.source_type and each.source_type.target for each in numbers):
            raise InputError("pointer arithmetic is not worked out here; write `p[i]`")
        return (
            self._unary(text, numbers[0].reading)
            if kind == "unary"
            else self._binary(text, *(n.reading for n in numbers))
        )

    def _result(self, values: Array | np.generic, *operands: Reading, valid: Array | bool = True) -> Computed:
        width = self._geometry.width
        assigned = np.logical_and.reduce([np.broadcast_to(valid, width), *(each.assigned for each in operands)])
        garbage = np.logical_or.reduce([np.zeros(width, bool), *(each.garbage for each in operands)])
        reading = Reading(np.broadcast_to(values, width), assigned, garbage, np.full(width, -1))
        return Computed("", type_of(reading.values.dtype), None, reading)

    # Names

    def _named(self, name: str) -> Value | _Object:
        # A Python device function's variable goes by `function.name`.
        local = self._locals.get(name) or next(
            (x for n, x in reversed(self._locals.items()) if n.endswith(f".{name}")), None
        )
        if local and local.source_type and local.addresses is not None and not local.source_type.scalar:
            return _Object.of(local.addresses, local.source_type)
        if local and local.values:
            return local.values[0]
        if local:
            raise InputError(f"the compiler keeps no value for `{name}`")
        if array := self._array(name):
            return array
        threads = np.arange(self._geometry.width, dtype=np.int32)
        known = {"thread": threads, "warp": threads // WARP_SIZE, "lane": threads % WARP_SIZE}
        known |= {text: np.array(text.lower() == "true") for text in ("true", "false", "True", "False")}
        if name in known:
            return self._result(known[name])
        names = [local.name for local in self._history.variables.in_scope(self._numbers)]
        listing = f"it has {', '.join(names[-_MOST_LISTED:])}" if names else "it has none yet"
        hint = did_you_mean(name, names) or ("macros are not known here" if name.isupper() else listing)
        raise UnknownVariable(f"there is no variable `{name}` at this step; {hint}")

    def _array(self, name: str) -> _Object | None:
        array: KernelArray | None = next(
            (each for each in self._history.memory.arrays() if each.view.name == name), None
        )
        if array is None:
            return None
        view, start = array.view, array.region.address + array.view.offset
        return _Object(np.full(self._geometry.width, start), type_of(view.dtype), view.shape, view.byte_strides)

    def _built_in(self, owner: Expression, axis: str) -> Value | None:
        """Such as `threadIdx.x`, with or without Python's `cuda.` before it."""
        geometry, block = self._geometry, self._history.recording.block
        threads = np.arange(geometry.width) % geometry.threads
        known = {
            "threadIdx": np.unravel_index(threads, geometry.block, order="F"),
            "blockIdx": tuple(geometry.block_index(block, along) for along in range(3)),
            "blockDim": geometry.block,
            "gridDim": geometry.grid,
        }
        if owner.text not in known or axis not in ("x", "y", "z"):
            return None
        dtype = np.int32 if self._history.recording.is_python else np.uint32
        return self._result(np.asarray(known[owner.text]["xyz".index(axis)], dtype))

    # Memory

    def _member(self, owner: Value | _Object, name: str) -> _Object:
        members = owner.item.members if isinstance(owner, _Object) and not isinstance(owner.item, str) else []
        member = next((member for member in members if member.name == f".{name}"), None)
        if member is None or not isinstance(owner, _Object) or owner.shape:
            raise InputError(f"there is no member `{name}` there; after a pointer, write `->`")
        addresses = np.where(owner.addresses > 0, owner.addresses + member.offset, 0)
        return _Object.of(addresses, member.type)._replace(bits=member.bits)

    def _indexed(self, owner: Expression, indices: list[Reading]) -> _Object:
        """In C++, `a[i, j]` takes the shape that the launch's argument has."""
        term = (self._array(owner.text) if len(indices) > 1 else None) or self._term(owner)
        if not (isinstance(term, _Object) and term.shape):
            pointer = self._number(owner)
            if not (target := pointer.source_type and pointer.source_type.target):
                raise InputError("only an array or a pointer can be indexed")
            whole = _Object.of(np.where(pointer.reading.assigned, pointer.reading.values.view(np.int64), 0), target)
            term = whole._replace(shape=(0, *whole.shape), strides=(target.nbytes, *whole.strides))
        if len(indices) > len(term.shape) or any(index.values.dtype.kind not in "iub" for index in indices):
            raise InputError(f"that takes {len(term.shape)} whole numbers as its indices")
        addresses = term.addresses
        for index, extent, stride in zip(indices, term.shape, term.strides):
            at = index.values.astype(np.int64)
            fits = index.assigned & ~index.garbage & (addresses > 0) & ((extent == 0) | ((at >= 0) & (at < extent)))
            addresses = np.where(fits, addresses + at * stride, 0)
        return _Object(addresses, term.item, term.shape[len(indices) :], term.strides[len(indices) :])

    # Arithmetic

    def _unary(self, symbol: str, a: Reading) -> Value:
        if symbol == "!":
            return self._result(a.values == 0, a)
        values = a.values.astype(_common_type(symbol, a))
        return self._result(-values if symbol == "-" else ~values, a)

    def _binary(self, symbol: str, a: Reading, b: Reading) -> Value:
        if symbol in ("and", "or"):  # Where the first operand decides, the second is not needed.
            decides = (a.values != 0) == (symbol == "or")
            b = b._replace(assigned=b.assigned | decides, garbage=b.garbage & ~decides)
            return self._result(np.where(decides, a.values != 0, b.values != 0), a, b)
        dtype = _common_type(symbol, a) if symbol in ("<<", ">>") else _common_type(symbol, a, b)
        x, y = a.values.astype(dtype), b.values.astype(dtype)
        divides = symbol in ("/", "//", "%") and dtype.kind != "f"
        if divides and not self._history.recording.is_python:  # C rounds a quotient towards zero.
            values = np.fmod(x, y) if symbol == "%" else (x - np.fmod(x, y)) // y
        else:
            values = _FUNCTIONS[symbol](x, y)
        return self._result(values, a, b, valid=y != 0 if divides else True)


def _common_type(symbol: str, *operands: Reading) -> DType:
    """Narrow integers count as `int`, and halves as `float`."""
    dtypes = [each.values.dtype for each in operands]
    promoted = [x if x in _CONVERSIONS else np.dtype("i4" if x.kind in "iub" else "f4") for x in dtypes]
    dtype = max(promoted, key=_CONVERSIONS.index)
    if dtype.kind == "f" and symbol in ("~", "&", "|", "^", "<<", ">>"):
        raise InputError(f"`{symbol}` takes whole numbers")
    return dtype


def _literal(text: str) -> np.generic:
    if not (whole := re.fullmatch(r"(0[xX][0-9a-fA-F]+|\d+)([uUlL]*)", text)):
        number = float(text.rstrip("fFuUlL"))
        return np.float32(number) if text[-1] in "fF" else np.float64(number)
    value, suffix = int(whole[1], 16 if "x" in whole[1].lower() else 10), whole[2].lower()
    for name in ("i4", "u4", "i8", "u8"):
        is_allowed = ("u" not in suffix or name[0] == "u") and ("l" not in suffix or name[1] == "8")
        if is_allowed and value <= np.iinfo(name).max and (name != "u4" or "u" in suffix or "x" in text.lower()):
            return np.array([value], name)[0]  # type: ignore[no-any-return]
    raise InputError(f"{text} does not fit 64 bits")
