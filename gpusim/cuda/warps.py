"""Shuffles and votes. `mask` names the lanes that take part; each of them must make the same call."""

from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.types import BOOL, S32, U32, U64, Problem, Type
from gpusim.cuda.compiler.values import Value, bit_cast, compute, convert, operand, split, type_of
from gpusim.gpus import WARP_SIZE
from gpusim.ptx.ir import Group, Immediate, Symbol


def _shuffle(mode: str, mask: Any, value: Any, lane: Any, width: int) -> Value:
    if not isinstance(width, int) or width not in (1, 2, 4, 8, 16, 32):
        raise Problem("a shuffle's width must be a constant: 1, 2, 4, 8, 16 or 32", "it cuts the warp into groups")
    type = type_of(value)
    value = convert(value, type)
    # One operand packs the mask that cuts the warp into segments, and the clamp: the furthest lane that may be read.
    segment_mask = WARP_SIZE - width
    clamp = 0 if mode == "up" else WARP_SIZE - 1
    controls = operand(lane, S32), Immediate(segment_mask << 8 | clamp), operand(mask, U32)

    def shuffle_word(source: Value, result: Type = U32) -> Value:
        return compute(f"shfl.sync.{mode}.b32", result, source.register, *controls)

    # The instruction moves 32 bits: anything else is widened, or sent in two parts.
    if type == BOOL:
        return convert(shuffle_word(convert(value, U32)), BOOL)
    if type.register == "b16":
        widened = compute("cvt.u32.u16", U32, value.register)
        return compute("cvt.u16.u32", type, shuffle_word(widened).register)
    if type.size == 8:
        low, high = map(shuffle_word, split(value, U32))
        return compute("mov.b64", type, Group((low.register, high.register)))
    return shuffle_word(value, type)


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
    """Whether `predicate` holds in every lane of `mask`."""
    return _vote("all.pred", BOOL, mask, predicate)


def any_sync(mask: Any, predicate: Any) -> Any:
    """Whether `predicate` holds in any lane of `mask`."""
    return _vote("any.pred", BOOL, mask, predicate)


def eq_sync(mask: Any, predicate: Any) -> Any:
    """Whether `predicate` is the same in every lane of `mask`."""
    return _vote("uni.pred", BOOL, mask, predicate)


def ballot_sync(mask: Any, predicate: Any) -> Any:
    """A uint32 with a bit for each lane whose `predicate` holds."""
    return _vote("ballot.b32", U32, mask, predicate)


def _match_operand(number: Any) -> Value:
    """The bits of `number` in a 32-bit or 64-bit register, which is what `match` compares."""
    value = convert(number, type_of(number))
    if value.type.size == 8:
        return bit_cast(value, U64)
    if value.type == BOOL:
        return convert(value, U32)
    if value.type.register == "b16":
        return compute("cvt.u32.u16", U32, value.register)
    return value


def match_any_sync(mask: Any, value: Any) -> Any:
    """The lanes that hold the same bits as this one."""
    word = _match_operand(value)
    return compute(f"match.any.sync.{word.type.register}", U32, word.register, operand(mask, U32))


def match_all_sync(mask: Any, value: Any) -> Any:
    """(mask, True) if all the lanes hold the same bits, and otherwise (0, False)."""
    builder = current_builder()
    word = _match_operand(value)
    lanes = Value(builder.register(U32), U32)
    same = Value(builder.register(BOOL), BOOL)
    results = Group((lanes.register, same.register), "|")
    builder.emit(f"match.all.sync.{word.type.register}", results, word.register, operand(mask, U32))
    return lanes, same


def activemask() -> Any:
    """The lanes that happen to be here together. It does not gather lanes that have diverged."""
    return compute("activemask.b32", U32)


def lanemask_lt() -> Any:
    """A uint32 with a bit for each lane below this one."""
    return compute("mov.u32", U32, Symbol("%lanemask_lt"))
