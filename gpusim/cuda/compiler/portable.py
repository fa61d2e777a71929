"""Rewrites a compiled kernel as PTX that the oldest possible GPU and driver can run, with the simulator's results.

The simulator runs the kernel as it was compiled. Only the text of `launch.ptx` goes through here.
"""

from collections.abc import Sequence
from dataclasses import replace

from gpusim.ptx.ir import Function, Immediate, Instruction, PtxModule, Register
from gpusim.ptx.printer import format_module
from gpusim.ptx.targets import needs_of_kernel, version_name

_BF16_ONE, _BF16_MINUS_ONE, _BF16_MINUS_ZERO = 0x3F80, 0xBF80, 0x8000

_Constants = dict[tuple[str, int], Register]
"""The register that holds a constant, by its type (`bf16` or `bf16x2`) and its bits."""


def portable_ptx(module: PtxModule, kernel: Function) -> str:
    """The text of `module`, rewritten. `kernel` is its entry, already fused."""
    functions = {name: _legalized(function) for name, function in (module.functions | {kernel.name: kernel}).items()}
    needs = needs_of_kernel(replace(kernel, body=[step for function in functions.values() for step in function.body]))
    target, version = needs.target, version_name(needs.version)
    return format_module(replace(module, version=version, target=target, functions=functions), True)


def portable_spelling(spelling: str) -> str:
    """How the text spells an instruction of the kernel."""
    opcode, *modifiers = spelling.split(".")
    return ".".join(("fma", *modifiers)) if _is_bf16_arithmetic(opcode, modifiers) else spelling


def _legalized(function: Function) -> Function:
    """Replace the instructions that a GPU cannot run, one for one, after a prologue that loads their constants."""
    bf16_types = {i.modifiers[-1] for i in function.body if _is_bf16_arithmetic(i.opcode, i.modifiers)}
    constants: _Constants = {}
    registers = dict(function.registers)
    prologue = []
    for type in sorted(bf16_types):
        for bits in sorted((_BF16_ONE, _BF16_MINUS_ONE, _BF16_MINUS_ZERO)):
            register = constants[type, bits] = Register(f"%{type}_{bits:x}")
            width, value = ("b32", bits << 16 | bits) if type.endswith("x2") else ("b16", bits)
            registers[register.name] = width
            prologue.append(Instruction("mov", (width,), (register, Immediate(value)), function.place))
    labels = {name: index + len(prologue) for name, index in function.labels.items()}
    body = prologue + [_legal_instruction(instruction, constants) for instruction in function.body]
    return replace(function, registers=registers, body=body, labels=labels)


def _legal_instruction(instruction: Instruction, constants: _Constants) -> Instruction:
    if instruction.opcode == "brkpt":
        # A breakpoint is for the stepper. On a GPU it becomes an instruction that does nothing.
        return replace(instruction, opcode="nanosleep", modifiers=("u32",), operands=(Immediate(0),))
    if not _is_bf16_arithmetic(instruction.opcode, instruction.modifiers):
        return instruction
    # Before sm_90, bf16 has `fma` but no `add`, `sub` or `mul`.
    d, a, b = instruction.operands
    type = instruction.modifiers[-1]
    operands = {
        "add": (d, a, constants[type, _BF16_ONE], b),
        "sub": (d, b, constants[type, _BF16_MINUS_ONE], a),
        "mul": (d, a, b, constants[type, _BF16_MINUS_ZERO]),  # adding +0 would lose the sign of a product of -0
    }
    return replace(instruction, opcode="fma", operands=operands[instruction.opcode])


def _is_bf16_arithmetic(opcode: str, modifiers: Sequence[str]) -> bool:
    return opcode in ("add", "sub", "mul") and modifiers[-1].startswith("bf16")
