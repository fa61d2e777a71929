"""Options that are given more than once. For `gpusim profile`, each of their values is a variant to compare."""

import itertools
import re
from dataclasses import replace
from typing import NamedTuple

from gpusim.cli.words import Request
from gpusim.diagnostics import InputError, plural

_SHAPE_OPTIONS = ("grid", "block", "shared", "cluster")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^<]*>)")


class Variant(NamedTuple):
    request: Request
    label: str
    """What sets it apart, besides its file and its kernel; as in "TILE=16"."""


def kernel_names(request: Request) -> list[str]:
    """From each `--kernel`, which may be a list with commas."""
    return [name for text in request.all_options.get("kernel", ()) for name in _COMMA_OUTSIDE_BRACKETS.split(text)]


def variants(request: Request) -> list[Variant]:
    """Every combination of a file, a kernel and each macro's values. Several shapes go with those in order."""
    varied = {name: values for name, values in request.all_defines.items() if len(set(values)) > 1}
    found = []
    for kernel in _kernels(request):
        for values in itertools.product(*varied.values()):
            chosen = dict(zip(varied, values))
            label = " ".join(name if value is None else f"{name}={value}" for name, value in chosen.items())
            found.append(Variant(replace(kernel, defines=request.defines | chosen), label))
    return _with_shapes(request, found)


def _kernels(request: Request) -> list[Request]:
    """A script or a program runs once for all its kernels. Only a launch with a `--grid` is made for each."""
    if "grid" not in request.options:
        return [request]
    files, names = request.targets, kernel_names(request)
    if not names:
        return [replace(request, targets=[file]) for file in files]
    pairs = zip(files, names) if len(files) == len(names) else itertools.product(files, names)
    return [replace(request, targets=[file], options=request.options | {"kernel": name}) for file, name in pairs]


def _with_shapes(request: Request, found: list[Variant]) -> list[Variant]:
    """Give the variants their launch shapes. An option that is repeated has a value for each variant, in order."""
    shapes = {name: values for name in _SHAPE_OPTIONS if len(values := request.all_options.get(name, [])) > 1}
    if shapes and len(found) == 1:  # Only the shape varies.
        rows = zip(*shapes.values())
        found = [Variant(found[0].request, " ".join(map("{}={}".format, shapes, row))) for row in rows]
    for name, values in shapes.items():
        if len(values) != len(found):
            raise InputError(
                f"--{name} is given {len(values)} times, for {plural(len(found), 'variant')}; "
                "give it once, or once for each"
            )
    return [
        Variant(replace(each, options=each.options | {name: values[index] for name, values in shapes.items()}), label)
        for index, (each, label) in enumerate(found)
    ]
