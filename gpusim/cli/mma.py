"""`gpusim mma`: which lane holds which element of an MMA's operands."""

from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.cli.output import Json, Svg
from gpusim.cli.targets import resolve_one
from gpusim.cli.values import whole_numbers
from gpusim.diagnostics import InputError
from gpusim.layout.fragments import mma_atom, mma_atoms
from gpusim.ptx.types import size_of
from gpusim.runtime.launch import job_of
from gpusim.views import fragments, waste

_ACCUMULATORS = {"f16": ("f16", "f32"), "s8": ("s32",), "u8": ("s32",)}
"""The accumulator types that each input type allows, with the default first. Other inputs allow only f32."""


def measured_gemv(vectors: int) -> waste.Waste:
    """Run a bundled 64 x 64 tensor-core GEMV."""
    if vectors == 1:
        name, options = "hgemv_tensor_core_cute", []
    else:
        name, options = "hgemv_batched_mma", ["--n", str(vectors)]
    job = job_of(resolve_one([name, "--m", "64", "--k", "64", *options]).launch())
    return waste.Waste.measured(name, job, vectors)


def command(
    n: Annotated[
        int | None, typer.Option(min=1, max=8, help="Run a GEMV with this many vectors, and show what is used.")
    ] = None,
    lane: Annotated[int | None, typer.Option(min=0, max=31, help="Pick out one lane's elements.")] = None,
    element: Annotated[
        str | None, typer.Option(metavar="ROW,COLUMN", help="Show the lanes that feed one output.")
    ] = None,
    shape: Annotated[str | None, typer.Option(help="Such as m16n8k8; by default the deepest for the type.")] = None,
    inputs: Annotated[str, typer.Option("--type", help="Of A and B: f16, bf16, tf32, s8 or u8.")] = "f16",
    sums: Annotated[str | None, typer.Option("--accumulator", help="Of C and D: f16, f32 or s32.")] = None,
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Draw who owns what in a tensor-core MMA; or, with --n 1, why a GEMV wastes 7/8 of it."""
    atom = mma_atom(shape, inputs) if shape else mma_atoms(inputs)[0]
    allowed = _ACCUMULATORS.get(inputs, ("f32",))
    sums = sums or allowed[0]
    if sums not in allowed:
        raise InputError(f"{inputs} inputs cannot be summed in {sums}; choose {' or '.join(allowed)}")
    if sum(choice is not None for choice in (n, lane, element)) > 1:
        raise InputError("--n, --lane and --element are different pictures; choose one")
    if n is not None:
        if (atom.name, inputs, sums) != ("m16n8k16", "f16", "f16"):
            raise InputError(
                "--n runs a real kernel, which uses m16n8k16 in f16; leave out --shape, --type and --accumulator"
            )
        gemv = measured_gemv(n)
        data: dict[str, object] = dict(gemv.counters)
        picture = waste.picture(gemv, "gpusim mma")
    else:
        row, column = whole_numbers("--element", element or "0,0", (2,))
        if row >= atom.m or column >= atom.n:
            raise InputError(
                f"D is {atom.m} x {atom.n}, so it has no element {row},{column}; rows and columns count from 0"
            )
        data = {
            name: dict(zip(("lane", "value"), (x.tolist() for x in fragments.owners(atom, name)))) for name in "abc"
        }
        picture = fragments.ownership(atom, size_of(inputs), size_of(sums), lane, (row, column) if element else None)
    if as_json:
        output.show_json(data)
    else:
        output.show(picture, svg, "gpusim mma")
