"""The pair types `half2` and `bfloat162`, and intrinsics for arithmetic that Python has no operator for."""

from typing import Any

from gpusim.cuda.compiler import operators
from gpusim.cuda.compiler.types import F32, S32, Problem, Type, promoted
from gpusim.cuda.compiler.values import Value, compute, convert, operand, pair, type_of


class PairType:
    """Two 16-bit floats in one register, `.x` and `.y`. Arithmetic works on both at once. It is also a dtype."""

    itemsize = 4

    def __init__(self, name: str) -> None:
        self.kernel_type = Type(name)

    def __call__(self, x: Any, y: Any) -> Any:
        return pair(x, y, self.kernel_type)


half2: Any = PairType("f16x2")
bfloat162: Any = PairType("bf16x2")


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, whatever the surrounding code."""
    return operators.fused_multiply_add(a, b, c)


def exp2_approx(x: Any) -> Any:
    """2 ** x in float32, by the special-function unit: C++'s `exp2f`."""
    return compute("ex2.approx.f32", F32, operand(x, F32))


def selp(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, with both evaluated and no branch."""
    return operators.select(condition, a, b)


def _word(x: Any) -> Value:
    """An integer in a 32-bit or 64-bit register, which is what the bit instructions take."""
    if type_of(x).is_float:
        raise Problem("this counts the bits of an integer", "take a float's bits with `x.view(np.int32)`")
    return convert(x, promoted(type_of(x)))


def popc(x: Any) -> Any:
    """The number of set bits."""
    word = _word(x)
    return compute(f"popc.{word.type.register}", S32, word.register)


def clz(x: Any) -> Any:
    """The number of leading zeros."""
    word = _word(x)
    return compute(f"clz.{word.type.register}", S32, word.register)


def brev(x: Any) -> Any:
    """The bits in reverse order."""
    word = _word(x)
    return compute(f"brev.{word.type.register}", word.type, word.register)


def ffs(x: Any) -> Any:
    """The position of the lowest set bit, from 1; 0 if there is none."""
    return operators.select(_word(x), clz(brev(x)) + 1, 0)
