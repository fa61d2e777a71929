"""Video instructions: arithmetic on the bytes and halves of a word, as in CUDA's `__vadd4` and `__vabsdiffs2`.

An operand may name the parts that are meant, as in `%r.b2`. The decoder puts those into the form, under "d", "a", "b".

GPUs have long lacked most of these, so the assembler makes them of other instructions. In some corners of the scalar
ones its code departs from the manual. The lines marked "H100" follow what was measured.
"""

import re
from collections.abc import Callable

import numpy as np

from gpusim.machine.instructions.compare import ORDERED
from gpusim.machine.instructions.declarations import INTEGER
from gpusim.machine.lanes import pack, unpack
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array

_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "absdiff": lambda a, b: np.abs(a - b),
    "avrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,  # Halves round away from zero.
    "min": np.minimum,
    "max": np.maximum,
    "shl": np.left_shift,
    "shr": np.right_shift,
    **ORDERED,
}
_CHOICES = dict.fromkeys("DAB", "u32 s32") | {"CMP": " ".join(ORDERED), "SECOND": "add min max"}
_CHOICES |= {"MODE": "clamp wrap", "SCALE": "shr7 shr15"}


def _check_parts(form: Form) -> dict[str, int]:
    """Raises ValueError for a selector or a minus sign that this instruction cannot have."""
    patterns = {"2": ("h(0|1|10)", "h[0-3]{2}"), "4": ("b[0-3]{1,4}", "b[0-7]{4}")}
    result, source = patterns.get(form.opcode[-1], ("b[0-3]|h[01]",) * 2)
    for name, pattern in {"d": "" if form.opcode == "vmad" else result, "a": source, "b": source, "c": ""}.items():
        if name in form and not re.fullmatch(pattern, form[name]):
            raise ValueError(f"its operand {name} cannot have the selector .{form[name]}")
        if f"-{name}" in form and (form.opcode != "vmad" or name == "d"):
            raise ValueError("only the sources of `vmad` can be negated")
    return {}


def _width(selector: str) -> int:
    return {"b": 8, "h": 16, "": 32}[selector[:1]]


def _parts(words: list[Array], width: int, type: str) -> list[Array]:
    """The words' parts, lowest first, extended to 64 bits."""
    return unpack(pack(words, np.dtype(f"{'i' if type == 's32' else 'u'}{width // 8}")).astype(np.int64))


def _selected(form: Form, name: str, word: Array) -> Array:
    selector = form.get(name, "")
    return _parts([word], _width(selector), form[name.upper()])[int(selector[1:] or 0)]


def _saturated(x: Array, width: int, is_signed: bool) -> Array:
    lowest = -(1 << width - 1) if is_signed else 0
    return np.clip(x, lowest, lowest + (1 << width) - 1)


def _operate(form: Form, a: Array, b: Array) -> Array:
    return _OPERATIONS[form.get("CMP", form.opcode[1:].rstrip("24"))](a, b).astype(np.int64)


def _wrapped(x: Array, width: int) -> Array:
    """The low bits, as a signed number."""
    return x << 64 - width >> 64 - width


def _merged(word: Array, part: Array, width: int, index: int) -> Array:
    mask = (1 << width) - 1 << width * index
    return np.asarray(word & ~mask | part << width * index & mask)


@instruction(
    "vadd/vsub/vabsdiff/vmin/vmax.D.A.B{.sat}{.SECOND} d:u32, a:u32, b:u32, c?:u32", INTEGER, _check_parts, **_CHOICES
)
@instruction("vshl/vshr.D.A.B{.sat}.MODE{.SECOND} d:u32, a:u32, b:u32, c?:u32", INTEGER, _check_parts, **_CHOICES)
@instruction("vset.A.B.CMP{.SECOND} d:u32, a:u32, b:u32, c?:u32", INTEGER, _check_parts, **_CHOICES)
def scalar(form: Form, a: Array, b: Array, c: Array | None = None) -> Array:
    """One operation on one part of each source. Its result may then be combined with c, or put into a part of c."""
    left, right, part = _selected(form, "a", a), _selected(form, "b", b), form.get("d", "")
    is_shift, type, width = "MODE" in form, form.get("D", form["A"]), _width(part)
    if is_shift:
        right = np.minimum(right, 32) if form["MODE"] == "clamp" else right & 31
    result = _operate(form, left, right)
    if "sat" in form and part and not is_shift:  # H100: a negative result gives the highest value too.
        result = np.minimum(result.view(np.uint64), (1 << width - (type == "s32")) - 1).view(np.int64)
    elif "sat" in form and type == "u32" and not is_shift:  # H100: there is no upper limit.
        result = np.maximum(result, 0)
    elif "sat" in form:
        result = _saturated(_wrapped(result, 34), 32, type == "s32")
    if c is None:
        return result.astype(np.uint32)

    [third] = _parts([c], 32, type)
    if "SECOND" in form:
        if form.opcode in ("vadd", "vsub") or (is_shift and "sat" in form):  # H100: these keep only 32 bits.
            result = _wrapped(result, 32)
        kind = np.int64 if type == "s32" else np.uint64
        result = _OPERATIONS[form["SECOND"]](result.view(kind), third.view(kind))
    elif part:  # H100: the upper half gets the result's upper half.
        result = _merged(third, result >> 16 if part == "h1" else result, width, int(part[1]))
    return result.astype(np.uint32)


@instruction("vmad.D.A.B{.po}{.sat}{.SCALE} d:u32, a:u32, b:u32, c:u32", INTEGER, _check_parts, **_CHOICES)
def vmad(form: Form, a: Array, b: Array, c: Array) -> Array:
    """a * b + c, in full width, and then scaled. `.po` adds one more."""
    negates_product, negates_c = ("-a" in form) != ("-b" in form), "-c" in form
    is_signed = "s32" in (form["A"], form["B"]) or negates_product or negates_c
    # H100: the factors and c all count as signed words, whatever their types.
    product = _wrapped(_selected(form, "a", a), 32) * _wrapped(_selected(form, "b", b), 32)
    [addend] = _parts([~c if negates_c else c], 32, "s32")
    total = (-product if negates_product else product) + addend + (negates_c or "po" in form)
    if "SCALE" in form:
        total = (total if is_signed else total.view(np.uint64)) >> int(form["SCALE"][3:])
    return (_saturated(total, 32, is_signed) if "sat" in form else total).astype(np.uint32)


def simd(form: Form, a: Array, b: Array, c: Array) -> Array:
    """The same operation on two halves or four bytes, each chosen from either source.

    The results that d's selector names are added to c, or else put into their places in c.
    """
    count = int(form.opcode[-1])
    width, defaults = 32 // count, {2: ("h10", "h32"), 4: ("b3210", "b7654")}[count]
    left, right = (
        [_parts([a, b], width, form[name.upper()])[int(digit)] for digit in form.get(name, default)[:0:-1]]
        for name, default in zip("ab", defaults)
    )
    result = c.astype(np.int64)
    for index in set(map(int, form.get("d", defaults[0])[1:])):
        part = _operate(form, left[index], right[index])
        part = _saturated(part, width, form["D"] == "s32") if "sat" in form else part
        result = result + part if "add" in form else _merged(result, part, width, index)
    return result.astype(np.uint32)


_SIMD = "/".join(f"v{name}{count}" for name in ("add", "sub", "avrg", "absdiff", "min", "max") for count in (2, 4))
instruction(f"{_SIMD}.D.A.B{{.sat}}{{.add}} d:u32, a:u32, b:u32, c:u32", INTEGER, _check_parts, **_CHOICES)(simd)
instruction("vset2/vset4.A.B.CMP{.add} d:u32, a:u32, b:u32, c:u32", INTEGER, _check_parts, **_CHOICES)(simd)
