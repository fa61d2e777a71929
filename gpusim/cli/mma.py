"""`gpusim mma`: which lane holds which element of an MMA's operands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import gpusim
from gpusim.cli import output
from gpusim.cli.output import Html, Json, Svg
from gpusim.cli.targets import resolve_one
from gpusim.cli.values import whole_numbers
from gpusim.diagnostics import InputError
from gpusim.layout.fragments import MmaAtom, mma_atom, mma_atoms, wgmma_atom
from gpusim.runtime.launch import job_of
from gpusim.views import fragments, waste
from gpusim.views.page.mma import page

_ACCUMULATORS = {"f16": ("f16", "f32"), "s8": ("s32",), "u8": ("s32",), "e4m3": ("f32", "f16"), "e5m2": ("f32", "f16")}
"""The accumulator types that each input type allows, with the default first. Other inputs allow only f32."""


def measured_gemv(vectors: int) -> waste.Waste:
    """Run a bundled 64 x 64 tensor-core GEMV."""
    if vectors == 1:
        name, options = "hgemv_tensor_core_cute", []
    else:
        name, options = "hgemv_batched_mma", ["--n", str(vectors)]
    job = job_of(resolve_one([name, "--m", "64", "--k", "64", *options]).launch())
    return waste.Waste.measured(name, job, mma_atom(), vectors)


def _measured_wgmma(vectors: int) -> waste.Waste:
    """Run a 64 x 16 GEMV that is one `wgmma`."""
    random = np.random.default_rng(0)
    a, xs = (random.standard_normal((rows, 16)).astype(np.float16) for rows in (64, vectors))
    kernel = gpusim.load(Path(__file__).with_name("wgmma_gemv.ptx"))["wgmma_gemv"]
    launch = kernel[1, 128].bind(a, xs, np.zeros((64, vectors), np.float16), vectors)
    return waste.Waste.measured(launch.name, job_of(launch), wgmma_atom(), vectors)


_GEMVS: dict[tuple[str, str, str], Callable[[int], waste.Waste]] = {
    ("m16n8k16", "f16", "f16"): measured_gemv,
    ("m64n8k16", "f16", "f16"): _measured_wgmma,
}
"""By shape, input type and accumulator type, a real GEMV that uses that MMA."""


def _atom(shape: str | None, inputs: str) -> MmaAtom:
    if shape is None:
        return mma_atoms(inputs)[0]
    return (wgmma_atom if shape.startswith("m64") else mma_atom)(shape, inputs)


def _element(atom: MmaAtom, text: str) -> tuple[int, int]:
    row, column = whole_numbers("--element", text, (2,))
    if row >= atom.m or column >= atom.n:
        raise InputError(
            f"D is {atom.m} x {atom.n}, so it has no element {row},{column}; rows and columns count from 0"
        )
    return row, column


def _owners(atom: MmaAtom) -> dict[str, object]:
    """A matrix that is in shared memory has none."""
    held = (name for name in "abc" if not fragments.is_in_memory(atom, name))
    return {name: dict(zip(("lane", "value"), (x.tolist() for x in fragments.owners(atom, name)))) for name in held}


def command(
    n: Annotated[
        int | None, typer.Option(min=1, max=8, help="Run a GEMV with this many vectors, and show what is used.")
    ] = None,
    lane: Annotated[int | None, typer.Option(min=0, help="Pick out one lane's elements.")] = None,
    element: Annotated[
        str | None, typer.Option(metavar="ROW,COLUMN", help="Show the lanes that feed one output.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="Such as m16n8k8, or wgmma's m64n8k16; by default the deepest for the type.")
    ] = None,
    inputs: Annotated[str, typer.Option("--type", help="Of A and B: f16, bf16, tf32, e4m3, e5m2, s8 or u8.")] = "f16",
    sums: Annotated[str | None, typer.Option("--accumulator", help="Of C and D: f16, f32 or s32.")] = None,
    svg: Svg = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Draw who owns what in a tensor-core MMA; or, with --n 1, why a GEMV wastes 7/8 of it."""
    atom, allowed = _atom(shape, inputs), _ACCUMULATORS.get(inputs, ("f32",))
    sums = sums or allowed[0]
    if sums not in allowed:
        raise InputError(f"{inputs} inputs cannot be summed in {sums}; choose {' or '.join(allowed)}")
    if sum(choice is not None for choice in (n, lane, element)) > 1:
        raise InputError("--n, --lane and --element are different pictures; choose one")
    if lane is not None and lane >= atom.threads:
        raise InputError(f"there is no lane {lane}; {atom.name} has lanes 0 to {atom.threads - 1}")
    gemv, result = _GEMVS.get((atom.name, inputs, sums)), _element(atom, element) if element else None
    if n is None:
        data, picture = _owners(atom), fragments.ownership(atom, inputs, sums, lane, result)
    elif gemv:
        run = gemv(n)
        data, picture = dict(run.counters), waste.picture(run, "gpusim mma" + f" --shape {shape}" * bool(shape))
    else:
        shapes = " or ".join(name for name, _, _ in _GEMVS)
        raise InputError(
            f"--n runs a real kernel, which uses {shapes} in f16; "
            "give one of those as --shape, and leave out --type and --accumulator"
        )
    if html:
        runs = [gemv(vectors) for vectors in range(1, atom.n + 1)] if gemv else []
        vectors = n or (1 if runs and lane is None and result is None else None)
        output.save_page(page(atom, inputs, sums, runs=runs, vectors=vectors, thread=lane, element=result), html)
    if as_json:
        output.show_json(data)
    elif svg or not html:
        output.show(picture, svg, "gpusim mma")
