"""Linking: adding separately compiled code to a module, so that both use the same variables and function addresses."""

import re
from collections.abc import Callable
from dataclasses import replace

from gpusim.ptx.effects import Control, EffectsOf
from gpusim.ptx.initialisers import symbols_in
from gpusim.ptx.ir import Address, Function, Group, Operand, PtxModule, Symbol, Variable, leaves

_NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*")


def address_taken(module: PtxModule, effects_of: EffectsOf) -> list[str]:
    """The device functions that a function pointer could point to."""
    mentioned = {name for variable in module.variables.values() for name in symbols_in(variable)}
    for function in module.functions.values():
        for instruction in function.body:
            if effects_of(instruction).control is not Control.CALL:
                operands = (leaf for operand in instruction.operands for leaf in leaves(operand))
                mentioned.update(leaf.name for leaf in operands if isinstance(leaf, Symbol))
    return [name for name, function in module.functions.items() if name in mentioned and not function.is_entry]


def is_numbered_constant(name: str) -> bool:
    """nvcc numbers its own constants afresh in each build. It gives a user's `static` things names that are unique."""
    return name.startswith(("$", "__unnamed_", "__const_"))


def link(
    module: PtxModule, addition: PtxModule, identity: Callable[[str], str], effects_of: EffectsOf
) -> dict[str, str]:
    """Add `addition` to `module`. Returns the name that each of its functions and variables has there.

    Two names with the same `identity` stand for the same thing in the source, and so share one definition.
    A function is shared only if its address is taken: a compiler may fit any other to the calls that it sees.
    """
    known_variables = {identity(name): name for name in module.variables}
    known_functions = {identity(name): name for name in address_taken(module, effects_of)}
    pointed_to = set(address_taken(addition, effects_of))

    names: dict[str, str] = {}
    for name, variable in addition.variables.items():
        twin = known_variables.get(identity(name))
        is_shared = twin and _alike(module.variables[twin], variable, name in addition.source_names)
        names[name] = twin if twin and is_shared else _unused(name, module)
    for name, function in addition.functions.items():
        if not function.body:
            names[name] = name
        elif name in pointed_to and identity(name) in known_functions:
            names[name] = known_functions[identity(name)]
        else:
            names[name] = _unused(name, module)

    for name, variable in addition.variables.items():
        module.variables.setdefault(names[name], _renamed_variable(variable, names))
    for name, function in addition.functions.items():
        module.functions.setdefault(names[name], _renamed_function(function, names))
    for name, source_name in addition.source_names.items():
        module.source_names.setdefault(names[name], source_name)
    return names


def link_relocatable(module: PtxModule, addition: PtxModule) -> None:
    """Add a separately compiled file, in which a declaration stands for another file's definition of that name."""
    names = {name: name for name in (*addition.variables, *addition.functions)}
    names |= {name: _unused(name, module) for name in addition.variables if is_numbered_constant(name)}
    for name, variable in addition.variables.items():
        if names[name] not in module.variables or module.variables[names[name]].extern:
            module.variables[names[name]] = _renamed_variable(variable, names)
    for name, function in addition.functions.items():
        if name not in module.functions or not module.functions[name].body:
            module.functions[name] = _renamed_function(function, names)
    module.source_names |= addition.source_names


def _renamed_variable(variable: Variable, names: dict[str, str]) -> Variable:
    initialiser = _NAME.sub(lambda word: names.get(word[0], word[0]), variable.initialiser)
    return replace(variable, name=names[variable.name], initialiser=initialiser)


def _alike(one: Variable, other: Variable, is_users: bool) -> bool:
    """A compiler numbers its own constants, such as `$str$1`, afresh each time, so those must be compared in full."""
    same_declaration = (one.space, one.type, one.shape) == (other.space, other.type, other.shape)
    return same_declaration and (is_users or one.initialiser == other.initialiser)


def _unused(name: str, module: PtxModule) -> str:
    while name in module.variables or name in module.functions:
        name += "$"
    return name


def _renamed_function(function: Function, names: dict[str, str]) -> Function:
    own = {*function.variables, *function.labels, *(p.name for p in (*function.params, *function.returns))}

    def renamed(operand: Operand) -> Operand:
        match operand:
            case Symbol(name, offset) if name not in own:
                return Symbol(names.get(name, name), offset)
            case Address(Symbol(name, offset), displacement) if name not in own:
                return Address(Symbol(names.get(name, name), offset), displacement)
            case Group(items, style):
                return Group(tuple(map(renamed, items)), style)
        return operand

    body = [replace(instruction, operands=tuple(map(renamed, instruction.operands))) for instruction in function.body]
    return replace(function, name=names[function.name], body=body)
