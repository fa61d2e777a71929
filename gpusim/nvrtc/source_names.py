"""Restoring the names and types of variables, which PTX has only as arrays of bytes under mangled names."""

from __future__ import annotations

import re

from gpusim.nvrtc.arguments import Parameter
from gpusim.nvrtc.c_types import CType
from gpusim.nvrtc.declarations import Declaration
from gpusim.ptx.ir import PtxModule, SourceName, Variable

Variables = dict[Declaration, dict[str, set[CType]]]
"""The types of the variables in each declaration. A name has several if it recurs, or is in a template."""

# A mangled name spells each part as its length and then its letters: `tile` in `sum()` is `_ZZ3sumvE4tile`.
# A suffix such as `_0` tells apart the variables of one name in one function.
_PART = re.compile(r"(?=([1-9]\d{0,2})([^\W\d]\w*)$)")
_ENDING = re.compile(r"E?(_\d|__\d+_)?")


def name_module(
    module: PtxModule, variables: Variables, parameters: dict[str, list[Parameter]], names: set[str]
) -> None:
    """`parameters` are by entry. `names` are all the names in the user's device code."""
    for variable in module.variables.values():
        if known := _source_name(variable, variables, names):
            module.source_names[variable.name] = known
    for function in module.functions.values():
        for variable in function.variables.values():
            if variable.space == "shared" and (known := _source_name(variable, variables, names)):
                function.source_names[variable.name] = known
        for param, parameter in zip(function.params, parameters.get(function.name, ())):
            function.source_names[param.name] = parameter.type.named(parameter.name)


def _source_name(variable: Variable, variables: Variables, names: set[str]) -> SourceName | None:
    """Find the variable's name among `names`, and its C type if the probes leave only one candidate."""
    # The optimiser may split a small array into one variable for each item: `tile_$_1_$_0` is `tile[1][0]`.
    whole, *indices = variable.name.split("_$_")
    mangled = whole.partition("$")[0]
    endings = [(rest[: int(length)], rest[int(length) :]) for length, rest in _PART.findall(mangled)]
    is_mangled = mangled.startswith("_Z")  # A variable in the global namespace keeps its plain name.
    guesses = [name for name, rest in endings if _ENDING.fullmatch(rest)] if is_mangled else [mangled]
    name = next((guess for guess in guesses if guess in names), None)
    if name is None:
        return None
    if indices:
        return SourceName(name + "".join(f"[{index}]" for index in indices), variable.type, variable.shape)
    types = set()
    for declaration, declared in variables.items():
        if declaration.body_at:
            may_declare_it = variable.extern or f"{len(declaration.name)}{declaration.name}" in mangled
        else:
            may_declare_it = not mangled.startswith("_ZZ")  # That prefix marks a variable inside a function.
        types |= {type for type in declared.get(name, ()) if may_declare_it and _fits(type, variable)}
    described = {type.named(name) for type in types}
    return described.pop() if len(described) == 1 else SourceName(name, variable.type, variable.shape)


def _fits(type: CType, variable: Variable) -> bool:
    return (8 if type.is_pointer else type.nbytes) == variable.nbytes
