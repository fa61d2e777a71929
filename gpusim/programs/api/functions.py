"""Questions about a kernel, its settings, and its occupancy. Registers are counted by NVIDIA's own assembler."""

from __future__ import annotations

from gpusim.programs import nvidia_headers
from gpusim.programs.api.launches import kernel_at
from gpusim.programs.calls import Int, Pointer, Size, Unsigned, also_named, call
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram

_MAX_DYNAMIC_SHARED, _CARVEOUT = 8, 9


@call
def cudaFuncGetAttributes(program: HostProgram, result: Pointer, stub: Pointer) -> None:
    kernel, gpu = kernel_at(program, stub), program.gpu
    resources = kernel.resources(gpu)
    attributes = {
        "sharedSizeBytes": resources.shared_bytes,
        "constSizeBytes": resources.constant_bytes,
        "localSizeBytes": resources.local_bytes,
        "maxThreadsPerBlock": kernel.max_threads(gpu),
        "numRegs": resources.registers,
        "ptxVersion": kernel.module.architecture,
        "binaryVersion": 10 * gpu.capability[0] + gpu.capability[1],
        "maxDynamicSharedSizeBytes": kernel.dynamic_shared_limit(resources.shared_bytes),
        "preferredShmemCarveout": kernel.shared_carveout,
    }
    program.memory.write(result, nvidia_headers.packed("cudaFuncAttributes", attributes))


@call
def cudaFuncSetAttribute(program: HostProgram, stub: Pointer, attribute: Int, value: Int) -> None:
    kernel = kernel_at(program, stub)
    if attribute == _MAX_DYNAMIC_SHARED:
        most = program.gpu.shared_bytes_per_block - kernel.loaded.program.static_shared_bytes
        if not 0 <= value <= most:
            cause = f"`{kernel.name}` may have up to {most:,} bytes of dynamic shared memory, not {value:,}"
            raise CudaError("InvalidValue", cause, "use smaller tiles or fewer stages")
        kernel.max_dynamic_shared_bytes = value
    elif attribute == _CARVEOUT:
        if not -1 <= value <= 100:
            raise CudaError("InvalidValue", f"a carveout cannot be {value}%", "give 0 to 100, or -1 for the default")
        kernel.shared_carveout = value


@also_named("cudaFuncSetSharedMemConfig")
@call
def cudaFuncSetCacheConfig(program: HostProgram, stub: Pointer, configuration: Int) -> None:
    """It is only a preference, and changes no result."""
    kernel_at(program, stub)


@call
def cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    program: HostProgram, result: Pointer, stub: Pointer, threads: Int, dynamic_bytes: Size
) -> None:
    kernel = kernel_at(program, stub)
    if threads < 1:
        raise CudaError("InvalidValue", f"a block cannot have {threads} threads", "give the block's size")
    program.memory.put(result, "i", kernel.resident_blocks(program.gpu, threads, dynamic_bytes))


@call
def cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    program: HostProgram, result: Pointer, stub: Pointer, threads: Int, dynamic_bytes: Size, flags: Unsigned
) -> None:
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(program, result, stub, threads, dynamic_bytes)
