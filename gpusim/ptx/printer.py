"""A PtxModule as text that NVIDIA's assembler accepts."""

from collections import defaultdict
from collections.abc import Iterator

from gpusim.ptx.ir import Address, Function, Group, Immediate, Instruction, Operand, PtxModule, Register, Variable

_REGISTERS_PER_LINE = 12


def format_operand(operand: Operand) -> str:
    match operand:
        case Register(name, negated, part, minus):
            return "!" * negated + "-" * minus + name + (f".{part}" if part else "")
        case Immediate(value, float_bytes):
            if not float_bytes:
                return repr(value)
            prefix = "0f" if float_bytes == 4 else "0d"  # PTX's notation for the exact bits of a float
            return f"{prefix}{value:0{2 * float_bytes}X}"
        case Address(base, offset):
            displacement = f"+{offset}" if offset else ""
            return f"[{format_operand(base)}{displacement}]"
        case Group(items, "|"):
            return "|".join(map(format_operand, items))
        case Group(items, opening):
            return opening + ", ".join(map(format_operand, items)) + {"{": "}", "(": ")", "[": "]"}[opening]
    return operand.name + (f"+{operand.offset}" if operand.offset else "")


def format_instruction(instruction: Instruction) -> str:
    guard = f"@{format_operand(instruction.guard)} " if instruction.guard else ""
    return f"{guard}{instruction.spelling} {', '.join(map(format_operand, instruction.operands))}".rstrip() + ";"


def format_module(module: PtxModule, comments: bool = False) -> str:
    """With `comments`, each source line stands above the instructions made from it."""
    lines = [f".version {module.version}", f".target {module.target}", ".address_size 64", ""]
    functions = module.functions.values()
    # Prototypes come first, so that any function or initialiser may refer to any function.
    for function in functions:
        if not function.is_entry:
            linkage = "" if function.body else ".extern "
            lines.append(f"{linkage}{_signature(function)};")
    for variable in module.variables.values():
        linkage = ".extern " if variable.extern else ""
        lines.append(f"{linkage}{_declaration(variable)};")
    for function in functions:
        if function.body:
            lines += ["", *_function(function, comments)]
    return "\n".join(lines) + "\n"


def _declaration(variable: Variable) -> str:
    align = f".align {variable.align} " if variable.align else ""
    shape = "".join(f"[{extent or ''}]" for extent in variable.shape)
    initialiser = f" = {variable.initialiser.strip()}" if variable.initialiser else ""
    return f".{variable.space} {align}.{variable.type} {variable.name}{shape}{initialiser}"


def _signature(function: Function) -> str:
    kind = ".visible .entry" if function.is_entry else ".func"
    returns = f" ({', '.join(map(_declaration, function.returns))})" if function.returns else ""
    params = ",".join(f"\n    {_declaration(param)}" for param in function.params)
    return f"{kind}{returns} {function.name}({params})"


def _function(function: Function, comments: bool) -> Iterator[str]:
    yield _signature(function)
    yield from (f".{name} {', '.join(map(str, values))}" for name, values in function.directives.items())
    yield "{"
    by_type = defaultdict(list)
    for name, type in function.registers.items():
        if all(name != param.name for param in function.params + function.returns):
            by_type[type].append(name)
    for type, names in by_type.items():
        for first in range(0, len(names), _REGISTERS_PER_LINE):
            yield f"    .reg .{type} {', '.join(names[first : first + _REGISTERS_PER_LINE])};"
    yield from (f"    {_declaration(variable)};" for variable in function.variables.values())
    yield from (f"{name}: .branchtargets {', '.join(targets)};" for name, targets in function.branch_tables.items())

    labels = defaultdict(list)
    for name, index in function.labels.items():
        labels[index].append(name)
    line = None
    for index, instruction in enumerate(function.body):
        yield from (f"{name}:" for name in labels[index] if name)
        previous_line = line
        line = instruction.place.whole_line
        if comments and line != previous_line and not line.file.endswith(".ptx"):
            yield f"    // {line.brief}: {line.text.strip()}".encode("ascii", "replace").decode()
        yield f"    {format_instruction(instruction)}"
    yield "}"
