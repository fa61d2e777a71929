"""The launches that a GPU refuses."""

import math
import re
from dataclasses import replace

from gpusim import gpus
from gpusim.diagnostics import Finding, InputError, Label
from gpusim.machine import assembler
from gpusim.machine.address_map import ARRAYS_PER_RANK, MAX_CLUSTER_BLOCKS
from gpusim.machine.job import Job
from gpusim.machine.lanes import Geometry
from gpusim.machine.program import Program
from gpusim.machine.register_file import estimated_registers, most_registers, most_threads, surely_fits
from gpusim.ptx.targets import needs_of_kernel

_MAX_PARAMETER_BYTES = 32764
_MAX_PARAMETER_BYTES_BEFORE_PTX_8_1 = 4352
_FEWER_REGISTERS = "use smaller blocks, or give the kernel launch bounds, which make the assembler spill"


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


def with_required_cluster(program: Program, geometry: Geometry) -> Geometry:
    """A launch that names no cluster gets the one that its kernel was compiled for, as with `__cluster_dims__`."""
    required = program.entry.function.directives.get("reqnctapercluster")
    if geometry.cluster or not required:
        return geometry
    x, y, z = (*required, 1, 1)[:3]
    return replace(geometry, cluster=(x, y, z))


def check_cluster(program: Program, geometry: Geometry) -> None:
    directives, cluster = program.entry.function.directives, geometry.cluster
    if cluster is None:
        if "explicitcluster" in directives:
            raise InputError("this kernel must be launched in clusters; give the launch a cluster's shape")
        return
    if (required := directives.get("reqnctapercluster")) and (*required, 1, 1)[:3] != cluster:
        raise InputError(f"this kernel was compiled for clusters of {required}, not {cluster}; launch it with those")
    most = min((MAX_CLUSTER_BLOCKS, *directives.get("maxclusterrank", ())))
    if min(cluster) < 1 or geometry.cluster_blocks > most:
        raise InputError(f"a cluster of this kernel cannot have shape {cluster}; give it 1 to {most} blocks")
    if any(extent % size for extent, size in zip(geometry.grid, cluster)):
        raise InputError(f"grid {geometry.grid} is not made of whole clusters of {cluster}; round the grid up")
    if geometry.cluster_blocks > 1 and len(program.shared) > ARRAYS_PER_RANK - 2:
        raise InputError(f"in a cluster, a kernel may have at most {ARRAYS_PER_RANK - 2} shared arrays; merge some")


def check_limits(job: Job) -> None:
    """Refuse what the GPU would refuse."""
    program, gpu = job.program, job.gpu
    check_shape(program, job.geometry)
    check_cluster(program, job.geometry)
    if job.geometry.cluster_blocks > 1 and gpu.capability < (9, 0):
        raise InputError(f"the {gpu.title} has no clusters; launch without them, or choose the H100: `--gpu h100`")
    static, dynamic = program.static_shared_bytes, job.shared_bytes
    most_static = gpus.MAX_STATIC_SHARED_BYTES
    if static > most_static and needs_of_kernel(program.entry.function).is_specific:
        most_static = gpu.shared_bytes_per_block  # Code for one architecture alone, such as sm_90a, may have it all.
    for what, used, limit, remedy in (
        ("static shared", static, most_static, "use smaller tiles, or dynamic shared memory"),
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
    _check_parameters(job)
    _check_registers(job)


def _check_parameters(job: Job) -> None:
    used = job.program.parameter_bytes
    if used <= _MAX_PARAMETER_BYTES_BEFORE_PTX_8_1:
        return
    problem, remedy = f"the kernel's parameters take {used:,} bytes", "pass them in an array"
    if used > _MAX_PARAMETER_BYTES:
        raise InputError(f"{problem}, but a GPU allows {_MAX_PARAMETER_BYTES:,}; {remedy}")
    version = re.search(r"^\s*\.version\s+(\d+)\.(\d+)", job.ptx.text(), re.MULTILINE)
    if version and (int(version[1]), int(version[2])) < (8, 1):
        raise InputError(f"{problem}, but PTX before 8.1 allows {_MAX_PARAMETER_BYTES_BEFORE_PTX_8_1:,}; {remedy}")


def _registers_in_doubt(job: Job) -> bool:
    """A debug build's registers say nothing about those of the real one."""
    return not job.program.entry.function.debug and not surely_fits(job.program, job.geometry.threads)


def counted_registers(job: Job) -> int | None:
    """None if there is no assembler, or it cannot build this kernel for this GPU."""
    resources = assembler.resources_of(job)
    return resources.registers if resources else None


def _check_registers(job: Job) -> None:
    threads = job.geometry.threads
    if _registers_in_doubt(job) and (registers := counted_registers(job)) and threads > most_threads(registers):
        raise InputError(
            f"`{job.name}` needs {registers} registers a thread, so a block may have only "
            f"{most_threads(registers):,} threads, not {threads:,}; {_FEWER_REGISTERS}"
        )


def register_hints(job: Job) -> list[Finding]:
    """Where the assembler cannot count the registers, our estimate is too rough to refuse a launch by."""
    if not _registers_in_doubt(job) or counted_registers(job) is not None:
        return []
    threads, estimate = job.geometry.threads, estimated_registers(job.program)
    if estimate <= most_registers(threads):
        return []
    message = (
        f"a GPU may refuse this launch: `{job.name}` needs about {estimate} registers a thread, "
        f"and each of {threads:,} threads can have {most_registers(threads)}"
    )
    note = "this is an estimate: NVIDIA's assembler, from the extra `cuda`, is missing or cannot build this kernel"
    label = Label(job.program.entry.ops[0].instruction.place)
    return [Finding("too-many-registers", message, (label,), (note,), _FEWER_REGISTERS, is_hint=True)]
