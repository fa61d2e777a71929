"""The launches that a GPU refuses."""

import math

from gpusim import gpus
from gpusim.diagnostics import InputError
from gpusim.machine.generations import check_instructions
from gpusim.machine.job import Job
from gpusim.machine.lanes import Geometry
from gpusim.machine.program import Program


def check_shape(program: Program, geometry: Geometry) -> None:
    for what, shape, limits in (("grid", geometry.grid, gpus.MAX_GRID), ("block", geometry.block, gpus.MAX_BLOCK)):
        for axis, extent, limit in zip("xyz", shape, limits):
            if not 1 <= extent <= limit:
                too_big = "use more, smaller blocks" if what == "block" else "let each block loop over more data"
                remedy = "with nothing to do, skip the launch" if extent < 1 else too_big
                raise InputError(f"{what} {shape}: {axis} must be from 1 to {limit:,} on a GPU; {remedy}")

    directives = program.entry.function.directives
    most = min(gpus.MAX_THREADS_PER_BLOCK, math.prod(directives.get("maxntid", [gpus.MAX_THREADS_PER_BLOCK])))
    if geometry.threads > most:
        why = "this kernel's launch bounds allow" if most < gpus.MAX_THREADS_PER_BLOCK else "a GPU allows"
        raise InputError(
            f"block {geometry.block} has {geometry.threads:,} threads, but {why} {most:,}; make it smaller"
        )
    if (required := directives.get("reqntid")) and (*required, 1, 1)[:3] != geometry.block:
        raise InputError(f"this kernel was compiled for block {required} (.reqntid); launch it with that")


def check_limits(job: Job) -> None:
    """Refuse what the GPU would refuse."""
    program, gpu = job.program, job.gpu
    check_shape(program, job.geometry)
    check_instructions(program, gpu)
    static, dynamic = program.static_shared_bytes, job.shared_bytes
    for what, used, limit, remedy in (
        ("static shared", static, gpus.MAX_STATIC_SHARED_BYTES, "use smaller tiles, or dynamic shared memory"),
        ("shared", static + dynamic, gpu.shared_bytes_per_block, "use smaller tiles or fewer stages"),
        ("local", program.local_bytes, gpus.MAX_LOCAL_BYTES, "keep large arrays in global memory"),
        ("constant", program.constant_bytes, gpus.MAX_CONSTANT_BYTES, "pass the array as an argument"),
    ):
        if used > limit:
            raise InputError(
                f"the kernel needs {used:,} bytes of {what} memory, but the {gpu.title} allows {limit:,}; {remedy}"
            )
    if dynamic < 0:
        raise InputError(f"dynamic shared memory cannot be {dynamic} bytes; give 0 or more")
