"""Overload resolution, by Numba's rules: of several signatures, the one whose conversions lose the least."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

from gpusim.cuda.compiler.types import BOOL, F16, F32, F64, Type, is_complex

_T = TypeVar("_T")
_FIT_IN = {F16: ("s8",), F32: ("s8", "u8", "s16")}
"""The integers that Numba converts safely to each small float. It overlooks uint8 and uint16, in that order."""


class Conversion(IntEnum):
    EXACT = 0
    PROMOTION = 1
    """To a larger type of the same kind."""
    SAFE = 2
    """To another kind that holds every value. Numba counts int64 to float64 as one too."""
    UNSAFE = 3


def conversion(source: Type, target: Type) -> Conversion | None:
    """None if there is no such conversion."""
    if source == target:
        return Conversion.EXACT
    if is_complex(source):
        if not is_complex(target):
            return None
        return Conversion.PROMOTION if target.size > source.size else Conversion.UNSAFE
    if is_complex(target):
        return max(Conversion.SAFE, conversion(source, target.half) or Conversion.SAFE)
    if source.is_pair or target.is_pair:
        return None
    if source == BOOL:
        return Conversion.SAFE
    if target.size > source.size and (source.is_float, source.is_signed) == (target.is_float, target.is_signed):
        return Conversion.PROMOTION
    return Conversion.SAFE if _holds_every_value(source, target) else Conversion.UNSAFE


def _holds_every_value(source: Type, target: Type) -> bool:
    if source.is_float:
        return False
    if target.is_float:
        return source.name in _FIT_IN.get(target, ()) or target == F64
    return target.is_signed and target.size > source.size


def best_overloads(candidates: Sequence[tuple[_T, Sequence[Conversion | None]]]) -> list[_T]:
    """Those with the fewest unsafe conversions, then the fewest safe ones, then the fewest promotions."""
    worst_first = (Conversion.UNSAFE, Conversion.SAFE, Conversion.PROMOTION)
    costs = [
        (candidate, [needed.count(kind) for kind in worst_first])
        for candidate, needed in candidates
        if None not in needed
    ]
    least = min((cost for _, cost in costs), default=None)
    return [candidate for candidate, cost in costs if cost == least]
