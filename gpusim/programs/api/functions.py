"""Questions about a kernel, its settings, and its occupancy. Registers are counted by NVIDIA's own assembler."""

from __future__ import annotations

from gpusim.machine.limits import with_required_cluster
from gpusim.programs import nvidia_headers
from gpusim.programs.api.launches import configuration_at, kernel_at
from gpusim.programs.calls import Int, Pointer, Size, Unsigned, also_named, call
from gpusim.programs.clusters import resident_clusters
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram

_MAX_DYNAMIC_SHARED, _CARVEOUT = 8, 9
_CLUSTER_SHAPE, _LARGE_CLUSTERS, _CLUSTER_POLICY = range(11, 14), 14, 15


@call
def cudaFuncGetAttributes(program: HostProgram, result: Pointer, stub: Pointer) -> None:
    kernel, gpu = kernel_at(program, stub), program.gpu
    resources = kernel.resources(gpu)
    directives = kernel.function.directives
    width, height, depth = (*directives.get("reqnctapercluster", kernel.clusters.shape), 1, 1)[:3]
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
        "clusterDimMustBeSet": "explicitcluster" in directives,
        "requiredClusterWidth": width,
        "requiredClusterHeight": height,
        "requiredClusterDepth": depth,
        "clusterSchedulingPolicyPreference": kernel.clusters.policy,
        "nonPortableClusterSizeAllowed": kernel.clusters.may_be_large,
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
    elif attribute in _CLUSTER_SHAPE:
        if "reqnctapercluster" in kernel.function.directives:
            cause = f"`{kernel.name}` was compiled for one shape of cluster"
            raise CudaError("InvalidValue", cause, "leave out `__cluster_dims__`, or this call")
        kernel.clusters.shape[_CLUSTER_SHAPE.index(attribute)] = value
    elif attribute == _LARGE_CLUSTERS:
        kernel.clusters.may_be_large = value
    elif attribute == _CLUSTER_POLICY:
        kernel.clusters.policy = value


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


@call
def cudaOccupancyMaxPotentialClusterSize(program: HostProgram, result: Pointer, stub: Pointer, launch: Pointer) -> None:
    kernel, (geometry, shared_bytes, *_) = kernel_at(program, stub), configuration_at(program, launch)
    fits = kernel.resident_blocks(program.gpu, geometry.threads, shared_bytes) > 0
    program.memory.put(result, "i", kernel.clusters.most_blocks() if fits else 0)


@call
def cudaOccupancyMaxActiveClusters(program: HostProgram, result: Pointer, stub: Pointer, launch: Pointer) -> None:
    kernel, (geometry, shared_bytes, *_) = kernel_at(program, stub), configuration_at(program, launch)
    geometry = with_required_cluster(kernel.loaded.program, geometry)
    per_sm = kernel.resident_blocks(program.gpu, geometry.threads, shared_bytes)
    has_clusters = geometry.cluster is not None and geometry.cluster_blocks > 0
    program.memory.put(result, "i", resident_clusters(per_sm, geometry.cluster_blocks) if has_clusters else 0)
