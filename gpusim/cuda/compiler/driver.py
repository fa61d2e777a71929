"""From a Python function and the kinds of its arguments to a program."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any

from gpusim.cuda.compiler.arrays import NeedsMemory
from gpusim.cuda.compiler.builder import ACTIVE, Builder, Lessons, flattened
from gpusim.cuda.compiler.calls import FunctionCompiler
from gpusim.cuda.compiler.parameters import Kind, declare
from gpusim.cuda.compiler.source import Source, source_of
from gpusim.cuda.compiler.tidy import tidy
from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import CompileError, Place
from gpusim.machine.program import Program
from gpusim.ptx.ir import Function, Immediate, Instruction, Module, Register
from gpusim.ptx.printer import format_module

_BF16_ONE, _BF16_MINUS_ONE, _BF16_MINUS_ZERO = 0x3F80, 0xBF80, 0x8000


@dataclass(eq=False)
class Compiled:
    program: Program
    captured: list[tuple[str, Any]]
    frozen: dict[str, tuple[Any, Any]]

    @cached_property
    def ptx(self) -> str:
        """Already fused, with every rounding explicit, so that its bits do not depend on the assembler."""
        module, entry = self.program.module, _portable(self.program.entry.function)
        needs_hopper = any(i.opcode in ("atom", "red") and "bf16" in i.spelling for i in entry.body)
        functions = module.functions | {entry.name: entry}
        return format_module(replace(module, target="sm_90" if needs_hopper else "sm_80", functions=functions), True)


def compile_kernel(function: FunctionType, arguments: dict[str, Kind]) -> Compiled:
    code, lessons = function.__code__, Lessons()
    try:
        source = source_of(function)
    except Problem as problem:
        raise CompileError.at(Place(code.co_filename, code.co_firstlineno), problem.message, problem.help) from None
    while True:
        builder = Builder(function.__name__, source.place(source.tree).whole_line, lessons)
        token = ACTIVE.set(builder)
        try:
            module = _build(builder, source, arguments)
            return Compiled(Program(module, builder.function.name), builder.captured, builder.frozen)
        except NeedsMemory as need:
            lessons = Lessons(lessons.in_memory | {need.args[0]})
        except CompileError as error:
            raise error.with_traceback(None) from None  # the compiler's frames say nothing about the kernel
        except RecursionError:
            message = "the kernel's expressions, branches or calls are nested too deeply"
            raise CompileError.at(builder.function.place, message, "break the longest one up, with variables") from None
        except Exception as error:
            error.add_note(f"This is a bug in gpusim, met while compiling `{function.__name__}`. Please report it.")
            raise
        finally:
            ACTIVE.reset(token)


def _build(builder: Builder, source: Source, arguments: dict[str, Kind]) -> Module:
    compiler, tree = FunctionCompiler(builder, source, {}, None), source.tree
    builder.call = compiler.call
    compiler.variables = {name: compiler.named(name, declare(name, kind), False) for name, kind in arguments.items()}
    body = [ast.copy_location(ast.Expr(tree.body), tree.body)] if isinstance(tree, ast.Lambda) else tree.body
    compiler.compile_body(list(body))
    builder.place = replace(builder.place, line=tree.end_lineno or tree.lineno)
    builder.emit("ret")
    tidy(builder.function, list(flattened(builder.code)))
    return builder.module


def _portable(function: Function) -> Function:
    """For a real GPU: no breakpoints, and bf16 arithmetic as the `fma` that is all that GPUs before sm_90 have."""
    constants = {
        (type, bits): Register(f"%{type}_{bits:x}")
        for type in {i.modifiers[-1] for i in function.body if _is_bf16_arithmetic(i)}
        for bits in (_BF16_ONE, _BF16_MINUS_ONE, _BF16_MINUS_ZERO)
    }
    registers, body = dict(function.registers), []
    for (type, bits), register in sorted(constants.items(), key=lambda item: item[0]):
        registers[register.name], value = ("b32", bits * 0x10001) if type.endswith("x2") else ("b16", bits)
        body.append(Instruction("mov", (registers[register.name],), (register, Immediate(value)), function.place))
    labels = {name: index + len(body) for name, index in function.labels.items()}
    for instruction in function.body:
        if instruction.opcode == "brkpt":
            instruction = replace(instruction, opcode="nanosleep", modifiers=("u32",), operands=(Immediate(0),))
        elif _is_bf16_arithmetic(instruction):
            (d, a, b), type = instruction.operands, instruction.modifiers[-1]
            operands = {
                "add": (d, a, constants[type, _BF16_ONE], b),
                "sub": (d, b, constants[type, _BF16_MINUS_ONE], a),
                "mul": (d, a, b, constants[type, _BF16_MINUS_ZERO]),
            }
            instruction = replace(instruction, opcode="fma", operands=operands[instruction.opcode])
        body.append(instruction)
    return replace(function, registers=registers, body=body, labels=labels)


def _is_bf16_arithmetic(instruction: Instruction) -> bool:
    return instruction.opcode in ("add", "sub", "mul") and instruction.modifiers[-1].startswith("bf16")
