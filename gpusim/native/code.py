"""Writing one function in LLVM's assembly language.

A `Value` stands for a number that the function will compute, and has a NumPy type. Operating on it emits an
instruction, so native forms read much like their NumPy definitions. Addresses are plain 64-bit integers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias

import numpy as np

from gpusim.numerics.formats import SIGNED, UNSIGNED, DType

BOOL = np.dtype(bool)
U8, U16, U32, U64 = UNSIGNED.values()
I32, I64 = SIGNED[4], SIGNED[8]
HALF, FLOAT, DOUBLE = (np.dtype(f"f{size}") for size in (2, 4, 8))
_FLOAT_TYPES = {HALF: "half", FLOAT: "float", DOUBLE: "double"}

Number: TypeAlias = "Value | int | float"


def type_name(dtype: DType, count: int = 1) -> str:
    """LLVM has no arithmetic on bf16 that we could rely on, so that travels as a 16-bit integer."""
    item = "i1" if dtype == BOOL else _FLOAT_TYPES.get(dtype, f"i{8 * dtype.itemsize}")
    return item if count == 1 else f"<{count} x {item}>"


class Value:
    """As in C, a shift by the type's width or more, and an integer division by zero, are undefined."""

    def __init__(self, code: Code, name: str, dtype: DType, count: int = 1) -> None:
        """With a `count`, it is a vector of that many numbers."""
        self.code, self.name, self.dtype, self.count = code, name, dtype, count

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.count)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this is known only when the code runs: use `where` or `Code.when`")

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOAT_TYPES

    def like(self, other: Number) -> Value:
        """`other`, with this value's type."""
        typed = other.astype(self.dtype) if isinstance(other, Value) else self.code.constant(other, self.dtype)
        return typed if typed.count == self.count else typed.repeated(self.count)

    def repeated(self, count: int) -> Value:
        vector = type_name(self.dtype, count)
        first = self.code.value(self.dtype, f"insertelement {vector} poison, {self}, i32 0", count)
        return first._derived(self.dtype, f"shufflevector {first}, {vector} poison, <{count} x i32> zeroinitializer")

    def _derived(self, dtype: DType, expression: str) -> Value:
        return self.code.value(dtype, expression, self.count)

    def _choose(self, signed: str, unsigned: str, floating: str) -> str:
        return floating if self.is_float else signed if self.dtype.kind == "i" else unsigned

    def _binary(self, operation: str, other: Number) -> Value:
        return self._derived(self.dtype, f"{operation} {self}, {self.like(other).name}")

    def _compare(self, condition: str, other: Number) -> Value:
        """A comparison with a NaN is false."""
        prefix = "" if condition in ("eq", "ne") and not self.is_float else self._choose("s", "u", "o")
        operation = "fcmp" if self.is_float else "icmp"
        return self._derived(BOOL, f"{operation} {prefix}{condition} {self}, {self.like(other).name}")

    def __add__(self, other: Number) -> Value:
        return self._binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Number) -> Value:
        return self._binary("fsub" if self.is_float else "sub", other)

    def __rsub__(self, other: Number) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Number) -> Value:
        return self._binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Number) -> Value:
        """Integers round toward zero."""
        return self._binary(self._choose("sdiv", "udiv", "fdiv"), other)

    def __and__(self, other: Number) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Number) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Number) -> Value:
        return self._binary("xor", other)

    def __lshift__(self, other: Number) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Number) -> Value:
        return self._binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self._derived(self.dtype, f"fneg {self}") if self.is_float else 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.is_float else where(self < 0, -self, self)

    def __eq__(self, other: Number) -> Value:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Number) -> Value:  # type: ignore[override]
        return self._compare("ne", other)

    def __lt__(self, other: Number) -> Value:
        return self._compare("lt", other)

    def __le__(self, other: Number) -> Value:
        return self._compare("le", other)

    def __gt__(self, other: Number) -> Value:
        return self._compare("gt", other)

    def __ge__(self, other: Number) -> Value:
        return self._compare("ge", other)

    def view(self, dtype: DType) -> Value:
        """The same bits."""
        if type_name(dtype) == type_name(self.dtype):
            return Value(self.code, self.name, dtype, self.count)
        return self._derived(dtype, f"bitcast {self} to {type_name(dtype, self.count)}")

    @property
    def bits(self) -> Value:
        return self.view(UNSIGNED[self.dtype.itemsize])

    def astype(self, dtype: DType) -> Value:
        """The same number. Integers wrap; floats round to nearest; a float becomes an integer by saturating."""
        target, grows = type_name(dtype), self.dtype == BOOL or dtype.itemsize > self.dtype.itemsize
        if target == type_name(self.dtype):
            return self.view(dtype)
        if dtype == BOOL:
            return self != 0
        if dtype in _FLOAT_TYPES:
            operation = self._choose("sitofp", "uitofp", "fpext" if grows else "fptrunc")
        elif self.is_float:
            name = f"fpto{'s' if dtype.kind == 'i' else 'u'}i.sat.{target}.f{self.width}"
            return self.code.intrinsic(name, dtype, self)
        else:
            operation = self._choose("sext", "zext", "") if grows else "trunc"
        return self._derived(dtype, f"{operation} {self} to {type_name(dtype, self.count)}")

    def as_bits(self) -> Value:
        """A vector of eight conditions, as one byte."""
        return self.code.value(U8, f"bitcast {self} to i8")

    def truncated(self) -> Value:
        """A float as an int32. Unlike `astype`, this gives an arbitrary number if it does not fit."""
        whole = self._derived(I32, f"fptosi {self} to {type_name(I32, self.count)}")
        return self._derived(I32, f"freeze {whole}")

    @property
    def is_nan(self) -> Value:
        return self._derived(BOOL, f"fcmp uno {self}, zeroinitializer")

    def rotated_right(self, places: int) -> Value:
        return self.intrinsic("fshr", self, self.like(places)) if places else self

    def overflows(self, operation: str, other: Value) -> Value:
        """Whether a signed `add`, `sub` or `mul` wraps around."""
        item = type_name(self.dtype)
        name = f"{{{item}, i1}} @llvm.s{operation}.with.overflow.{item}"
        self.code.declare(f"{name}({item}, {item})")
        pair = self._derived(self.dtype, f"call {name}({self}, {other})")
        return self._derived(BOOL, f"extractvalue {{{item}, i1}} {pair.name}, 1")

    def intrinsic(self, name: str, *others: Value) -> Value:
        """One of LLVM's built-in functions, such as `sqrt`, with this value as its first argument."""
        suffix = f"{f'v{self.count}' if self.count > 1 else ''}{'f' if self.is_float else 'i'}{self.width}"
        return self.code.intrinsic(f"{name}.{suffix}", self.dtype, self, *others)

    def pointer(self) -> str:
        return self.code.value(I64, f"inttoptr {self} to ptr").name

    def load(self, dtype: DType, is_constant: bool = False, count: int = 1) -> Value:
        """What is at this address. `is_constant` promises that it stays the same while the function runs."""
        promise = ", !invariant.load !{}" if is_constant else ""
        return self.code.value(dtype, f"load {type_name(dtype, count)}, ptr {self.pointer()}, align 1{promise}", count)

    def store(self, value: Value) -> None:
        self.code.emit(f"store {value}, ptr {self.pointer()}, align 1")

    def field(self, number: int | Value, is_constant: bool = False) -> Value:
        """An item of the array of 64-bit integers at this address."""
        return (self + number * 8).load(I64, is_constant)

    def set_field(self, number: int | Value, value: Number) -> None:
        (self + number * 8).store(self.like(value))


def where(condition: Value, if_true: Number, if_false: Number) -> Value:
    """At least one of the two must be a `Value`, which gives the type."""
    typed = if_true if isinstance(if_true, Value) else if_false
    assert isinstance(typed, Value)
    choice = f"select {condition}, {typed.like(if_true)}, {typed.like(if_false)}"
    return typed.code.value(typed.dtype, choice, typed.count)


def minimum(a: Value, b: Number) -> Value:
    return where(a < b, a, b)


def maximum(a: Value, b: Number) -> Value:
    return where(a > b, a, b)


class Variable:
    """A value that can be assigned to. LLVM keeps it in a register."""

    def __init__(self, code: Code, name: str, dtype: DType) -> None:
        self._code, self._name, self.dtype = code, name, dtype

    def get(self) -> Value:
        return self._code.value(self.dtype, f"load {type_name(self.dtype)}, ptr {self._name}")

    def set(self, value: Number) -> None:
        typed = value.astype(self.dtype) if isinstance(value, Value) else self._code.constant(value, self.dtype)
        self._code.emit(f"store {typed}, ptr {self._name}")


class Code:
    """A function from some 64-bit integers to one."""

    NAME = "native"

    def __init__(self, arguments: int) -> None:
        self.arguments = [Value(self, f"%argument{n}", I64) for n in range(arguments)]
        self._numbers = count()
        self._declarations: dict[str, None] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self.settles_nans = True
        """False while nothing could tell one NaN from another in the values that are being computed."""

    def __len__(self) -> int:
        return len(self._lines)

    def text(self) -> str:
        header = f"define i64 @{self.NAME}({', '.join(map(str, self.arguments))}) nounwind {{"
        return "\n".join([*self._declarations, header, *self._variables, *self._lines, "}"])

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def value(self, dtype: DType, expression: str, count: int = 1) -> Value:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {expression}")
        return Value(self, name, dtype, count)

    def constant(self, number: float, dtype: DType = I64) -> Value:
        if dtype == BOOL:
            return Value(self, "true" if number else "false", dtype)
        if dtype in _FLOAT_TYPES:
            word = UNSIGNED[dtype.itemsize]
            return self.constant(np.array(number, dtype).view(word).item(), word).view(dtype)
        return Value(self, str(int(number) % (1 << 8 * dtype.itemsize)), dtype)

    def variable(self, dtype: DType, initial: Number | None = None) -> Variable:
        name = f"%v{next(self._numbers)}"
        self._variables.append(f"{name} = alloca {type_name(dtype)}")
        variable = Variable(self, name, dtype)
        if initial is not None:
            variable.set(initial)
        return variable

    def declare(self, signature: str) -> None:
        self._declarations[f"declare {signature}"] = None

    def intrinsic(self, name: str, dtype: DType, *arguments: Value) -> Value:
        count = arguments[0].count
        function = f"{type_name(dtype, count)} @llvm.{name}"
        self.declare(f"{function}({', '.join(type_name(each.dtype, each.count) for each in arguments)})")
        return self.value(dtype, f"call {function}({', '.join(map(str, arguments))})", count)

    def call(self, address: int, *arguments: Value | int) -> Value:
        """Call the C function at an address. It takes 64-bit integers, and gives one."""
        words = ", ".join(str(self.constant(0).like(argument)) for argument in arguments)
        return self.value(I64, f"call i64 inttoptr (i64 {address} to ptr)({words})")

    def buffer(self, nbytes: int) -> Value:
        """The address of some bytes on the stack."""
        name = f"%v{next(self._numbers)}"
        self._variables.append(f"{name} = alloca [{nbytes} x i8], align 32")
        return self.value(I64, f"ptrtoint ptr {name} to i64")

    def new_label(self) -> str:
        return f"label{next(self._numbers)}"

    def place(self, label: str) -> None:
        """Start a basic block. The one before must have ended with a jump, a branch or a return."""
        self.emit(f"{label}:")

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def branch(self, condition: Value, if_true: str, if_false: str, rarely: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 100000}' if rarely else ""
        self.emit(f"br {condition}, label %{if_true}, label %{if_false}{weights}")

    def jump_if(self, condition: Value, label: str, rarely: bool = False) -> None:
        self.branch(condition, label, otherwise := self.new_label(), rarely)
        self.place(otherwise)

    def finish(self, result: Number) -> None:
        """Return."""
        self.emit(f"ret {self.constant(0).like(result)}")

    def finish_if(self, condition: Value, result: Number) -> None:
        """Return, in a rare case."""
        self.branch(condition, taken := self.new_label(), otherwise := self.new_label(), rarely=True)
        self.place(taken)
        self.finish(result)
        self.place(otherwise)

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        """An `if` statement."""
        self.branch(condition, inside := self.new_label(), after := self.new_label(), rarely)
        self.place(inside)
        yield
        self.jump(after)
        self.place(after)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.new_label() for _ in range(3))
        self.jump(test)
        self.place(test)
        self.branch(condition(), body, after)
        self.place(body)
        yield
        self.jump(test)
        self.place(after)

    @contextmanager
    def loop(self, start: Number, stop: Number, step: int = 1) -> Iterator[Value]:
        """`for index in range(start, stop, step)`"""
        counter = self.variable(I64, start)
        with self.repeat_while(lambda: counter.get() < stop):
            yield (index := counter.get())
            counter.set(index + step)
