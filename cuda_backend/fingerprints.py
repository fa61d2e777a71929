"""Digests that tell whether a recording is of a given launch."""

import hashlib
import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cuda_backend.buffers import (
    Extent,
    Relocation,
    allocations_of,
    argument_spans,
    changed_variables,
    whole_allocations,
)
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array

_NOT_CODE = re.compile(r"//[^\n]*|^\s*\.(?:file|loc)\s[^\n]*|\.section\s+\.\w+\s*\{[^}]*\}", re.MULTILINE)
_HEADER = re.compile(r"\A\.version \S+\n\.target sm_(\d+)")
_FIRST_ADDRESS, _SPACING = 0x6000_B7E1_0000, 1 << 36
_MOST_TRIED = 8


def code_only(ptx: str) -> str:
    """Without comments, line information and blank lines."""
    return "\n".join(line.rstrip() for line in _NOT_CODE.sub("", ptx).splitlines() if line.strip()) + "\n"


def of_code(job: Job) -> str:
    """Moving a kernel, or renaming its variables, does not change it."""
    return _code_digest(job, job.ptx.text())


def is_same_code(job: Job, digest: str) -> bool:
    """Release 1.0.0 printed a Python kernel as PTX 8.0 for sm_80 at least, whatever it needed."""
    text = job.ptx.text()
    as_released = _HEADER.sub(lambda header: f".version 8.0\n.target sm_{max(int(header[1]), 80)}", text)
    return any(digest == _code_digest(job, each) for each in (text, as_released))


def _code_digest(job: Job, ptx: str) -> str:
    names = {name for routine in job.program.routines.values() for name in (*routine.slots, *routine.function.labels)}
    numbers: dict[str, int] = {}
    words = re.findall(r"[%$\w]+|\S", code_only(ptx))
    code = " ".join(f"%{numbers.setdefault(word, len(numbers))}" if word in names else word for word in words)
    return hashlib.sha256(code.encode()).hexdigest()


def of_shape(job: Job) -> str:
    cluster = f" {job.geometry.cluster}" if job.geometry.cluster else ""
    return f"{job.geometry.grid} {job.geometry.block} {job.shared_bytes}{cluster}"


def to_fixed_addresses(job: Job) -> Relocation:
    """An address depends on what the process allocated before. In a recording it depends only on the launch."""
    allocations = dict.fromkeys([*allocations_of(job), *(job.variables[name] for name in sorted(job.variables))])
    return Relocation({allocation: _FIRST_ADDRESS + n * _SPACING for n, allocation in enumerate(allocations)})


def of_inputs(job: Job) -> str:
    return next(_input_digests(job, whole_allocations(job), [sorted(changed_variables(job))]))


def buffers_of_inputs(job: Job, digest: str) -> list[Extent] | None:
    """The buffers that a recording with this digest has, or None if it is of other inputs.

    Release 1.0.0 took only the slice of a sliced device array. It also counted a variable that had its initial value,
    if the host had asked for it or a kernel had stored to it. The file does not say which those were, so all are tried.
    """
    changed = changed_variables(job)
    unchanged = [name for name in job.variables if name not in changed and not name.startswith("$")]
    counts = range(len(unchanged) + 1) if len(unchanged) <= _MOST_TRIED else (0, 1, len(unchanged))
    choices = [sorted([*changed, *some]) for count in counts for some in combinations(unchanged, count)]
    layouts = (whole_allocations(job), argument_spans(job))
    return next((extents for extents in layouts if digest in _input_digests(job, extents, choices)), None)


def _input_digests(job: Job, extents: list[Extent], choices_of_variables: list[list[str]]) -> Iterator[str]:
    relocation = to_fixed_addresses(job)
    parameters: list[object] = [relocation.forwards(np.frombuffer(p, np.uint8)).tobytes().hex() for p in job.parameters]
    for number, extent in enumerate(extents):
        for index, view, _ in extent.arrays:
            rest_of_a_tensor_map = job.parameters[index][8:]
            parameters[index] = number, view.offset - extent.span.start, *rest_of_a_tensor_map

    def add(digest: "hashlib._Hash", data: Array) -> None:
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(relocation.forwards(data).data)

    common = hashlib.sha256(repr(parameters).encode())
    for extent in extents:
        add(common, extent.data)
    for names in choices_of_variables:
        digest = common.copy()
        for name in names:
            add(digest, job.variables[name].data)
        yield digest.hexdigest()
