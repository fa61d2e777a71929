"""What the checks cost where threads contend: on one counter, in compare-and-swap loops, for a lock, between syncs."""

import time
import tracemalloc
import warnings

import numpy as np

import gpusim
from gpusim import cuda


@cuda.jit
def racy_counter(total):
    total[0] += 1


@cuda.jit
def compare_and_swap_loop(total):
    old = total[0]
    while (seen := cuda.atomic.cas(total, 0, old, old + 1)) != old:
        old = seen


@cuda.jit
def locked_counter(lock, total):
    if cuda.threadIdx.x == 0:
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)


@cuda.jit
def last_block_sums(parts, done, sums):
    is_last = cuda.shared.array(1, np.bool_)
    parts[cuda.grid(1)] = 1
    cuda.threadfence()
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        is_last[0] = cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1
    cuda.syncthreads()
    if is_last[0]:
        total = 0
        for index in range(cuda.threadIdx.x, len(parts), cuda.blockDim.x):
            total += parts[index]
        sums[cuda.threadIdx.x] = total


@cuda.jit
def swap_with_neighbour(out, trips):
    shared, thread = cuda.shared.array(128, np.int32), cuda.threadIdx.x
    value = thread
    for _ in range(trips):
        shared[thread] = value
        cuda.syncwarp()
        value = shared[thread ^ 1]
        cuda.syncwarp()
    out[thread] = value


def zeros(size=1):
    return np.zeros(size, np.int32)


CASES = [
    ("{:,} threads race on one counter", (1_024_000, 10_240_000), lambda n: racy_counter[n // 256, 256](zeros())),
    (
        "{:,} threads in a compare-and-swap loop",
        (1024, 10_240),
        lambda n: compare_and_swap_loop[n // 128, 128](zeros()),
    ),
    ("{:,} blocks take one lock", (200, 2000), lambda n: locked_counter[n, 32](zeros(), zeros())),
    (
        "The last block sums what {:,} threads stored",
        (102_400, 1_024_000),
        lambda n: last_block_sums[n // 256, 256](zeros(n), zeros(), zeros(256)),
    ),
    ("{:,} trips with two `syncwarp`s", (1000, 10_000), lambda n: swap_with_neighbour[1, 128](zeros(128), n)),
]


def cost(launch, size, check):
    """Seconds, and the peak of memory in megabytes. Tracing memory is slow, so that takes a second run."""
    with gpusim.options(check=check), warnings.catch_warnings():
        warnings.simplefilter("ignore", gpusim.KernelWarning)
        start = time.process_time()
        launch(size)
        seconds = time.process_time() - start
        tracemalloc.start()
        launch(size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, peak / 2**20


def section(row):
    for work, sizes, launch in CASES:
        with gpusim.options(check=False):
            launch(sizes[0])  # compiles the kernel
        for size in sizes:
            (unchecked, unchecked_peak), (checked, peak) = cost(launch, size, False), cost(launch, size, True)
            result = f"{checked / unchecked:.1f} x unchecked; allocates {peak:.1f} MB, against {unchecked_peak:.1f}"
            row(f"{work.format(size)}, with NumPy alone", checked, result)
