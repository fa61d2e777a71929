"""The data of an MMA's page."""

from collections.abc import Sequence

from gpusim.diagnostics import plural
from gpusim.layout.fragments import MmaAtom
from gpusim.views.fragments import element_bytes, instruction_name, is_in_memory, owners
from gpusim.views.page.schema import Atom, Fragments, GemvRun, MmaPage
from gpusim.views.text import decimal
from gpusim.views.waste import Waste


def _fragments(atom: MmaAtom, name: str, itemsize: int | None) -> Fragments:
    threads, values = owners(atom, name)
    return Fragments(
        letter=name.replace("c", "d"),
        rows=threads.shape[0],
        columns=threads.shape[1],
        threads=None if is_in_memory(atom, name) else threads.ravel().tolist(),
        values=values.ravel().tolist(),
        per_register=None if itemsize is None else max(4 // itemsize, 1),
    )


def atom_data(atom: MmaAtom, input_bytes: int | None, sum_bytes: int | None) -> Atom:
    a, b, c = (_fragments(atom, name, sum_bytes if name == "c" else input_bytes) for name in "abc")
    return Atom(m=atom.m, n=atom.n, k=atom.k, threads=atom.threads, a=a, b=b, c=c)


def _fact(fragments: Fragments, type: str | None) -> tuple[str, str]:
    name = fragments["letter"].upper().replace("D", "C and D")
    name += f": {fragments['rows']} × {fragments['columns']}" + (f", {type}" if type else "")
    if fragments["threads"] is None:
        return name, "in shared memory, where every thread sees all of it"
    held, per_register = f"{plural(max(fragments['values']) + 1, 'element')} in each lane", fragments["per_register"]
    return name, f"{held}, {per_register} to a register" if per_register else held


def _run(waste: Waste) -> GemvRun:
    return GemvRun(
        results=[decimal(value, 6) for value in waste.results.ravel()],
        used=waste.used.ravel().tolist(),
        verdict=waste.verdict,
        reason=waste.reason,
        measurement=waste.measurement,
        remedy=waste.remedy(),
    )


def page(
    atom: MmaAtom,
    inputs: str | None = None,
    sums: str | None = None,
    *,
    runs: Sequence[Waste] = (),
    vectors: int | None = None,
    thread: int | None = None,
    element: tuple[int, int] | None = None,
) -> MmaPage:
    """`runs` are GEMVs with 1, 2, … vectors. Without the types, values are numbered, and not registers."""
    data = atom_data(atom, element_bytes(inputs) if inputs else None, element_bytes(sums) if sums else None)
    return MmaPage(
        kind="mma",
        title=instruction_name(atom),
        atom=data,
        facts=[_fact(data["a"], inputs), _fact(data["b"], inputs), _fact(data["c"], sums)],
        runs=list(map(_run, runs)),
        vectors=vectors,
        thread=thread,
        element=element,
    )
