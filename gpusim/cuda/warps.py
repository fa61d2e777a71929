"""Shuffles and votes. `mask` names the lanes that take part; each of them must make the same call."""

from typing import Any

from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.types import BOOL, S32, U32, U64, Problem, Type
from gpusim.cuda.compiler.values import Value, bit_cast, compute, convert, operand, split, type_of
from gpusim.gpus import WARP_SIZE
from gpusim.ptx.ir import Group, Immediate, Symbol


def _shuffle(mode: str, mask: Any, value: Any, lane: Any, width: int) -> Value:
    if not isinstance(width, int) or width not in (1, 2, 4, 8, 16, 32):
        raise Problem("a shuffle's width must be a constant: 1, 2, 4, 8, 16 or 32", "it cuts the warp into groups")
    type, control = type_of(value), (WARP_SIZE - width) << 8 | (0 if mode == "up" else WARP_SIZE - 1)
    value, rest = convert(value, type), (operand(lane, S32), Immediate(control), operand(mask, U32))

    def word(source: Value, result: Type = U32) -> Value:
        return compute(f"shfl.sync.{mode}.b32", result, source.register, *rest)

    # The instruction moves 32 bits: anything else is widened, or sent in two parts.
    if type == BOOL:
        return convert(word(convert(value, U32)), BOOL)
    if type.register == "b16":
        return compute("cvt.u16.u32", type, word(compute("cvt.u32.u16", U32, value.register)).register)
    if type.size == 8:
        return compute("mov.b64", type, Group(tuple(word(part).register for part in split(value, U32))))
    return word(value, type)


def shfl_sync(mask: Any, value: Any, src_lane: Any, width: int = WARP_SIZE) -> Any:
    """`value`, as lane `src_lane` has it."""
    return _shuffle("idx", mask, value, src_lane, width)


def shfl_up_sync(mask: Any, value: Any, delta: Any, width: int = WARP_SIZE) -> Any:
    """`value` from `delta` lanes lower; the lowest lanes keep their own."""
    return _shuffle("up", mask, value, delta, width)


def shfl_down_sync(mask: Any, value: Any, delta: Any, width: int = WARP_SIZE) -> Any:
    """`value` from `delta` lanes higher; the highest lanes keep their own."""
    return _shuffle("down", mask, value, delta, width)


def shfl_xor_sync(mask: Any, value: Any, lane_mask: Any, width: int = WARP_SIZE) -> Any:
    """`value` from the lane whose number is this one's XOR `lane_mask`."""
    return _shuffle("bfly", mask, value, lane_mask, width)


def _vote(form: str, result: Type, mask: Any, predicate: Any) -> Value:
    return compute(f"vote.sync.{form}", result, convert(predicate, BOOL).register, operand(mask, U32))


def all_sync(mask: Any, predicate: Any) -> Any:
    return _vote("all.pred", BOOL, mask, predicate)


def any_sync(mask: Any, predicate: Any) -> Any:
    return _vote("any.pred", BOOL, mask, predicate)


def eq_sync(mask: Any, predicate: Any) -> Any:
    return _vote("uni.pred", BOOL, mask, predicate)


def ballot_sync(mask: Any, predicate: Any) -> Any:
    """A uint32 with a bit for each lane whose `predicate` holds."""
    return _vote("ballot.b32", U32, mask, predicate)


def _matched(value: Any) -> Value:
    value = convert(value, type_of(value))
    if value.type.size == 8 or value.type.register == "b32":
        return bit_cast(value, U64) if value.type.size == 8 else value
    return convert(value, U32) if value.type == BOOL else compute("cvt.u32.u16", U32, value.register)


def match_any_sync(mask: Any, value: Any) -> Any:
    """The lanes that hold the same bits as this one."""
    word = _matched(value)
    return compute(f"match.any.sync.{word.type.register}", U32, word.register, operand(mask, U32))


def match_all_sync(mask: Any, value: Any) -> Any:
    """(mask, True) if all the lanes hold the same bits, and otherwise (0, False)."""
    builder, word = building(), _matched(value)
    lanes, same = Value(builder.register(U32), U32), Value(builder.register(BOOL), BOOL)
    results = Group((lanes.register, same.register), "|")
    builder.emit(f"match.all.sync.{word.type.register}", results, word.register, operand(mask, U32))
    return lanes, same


def activemask() -> Any:
    """The lanes that happen to be here together. It does not gather lanes that have diverged."""
    return compute("activemask.b32", U32)


def lanemask_lt() -> Any:
    return compute("mov.u32", U32, Symbol("%lanemask_lt"))
