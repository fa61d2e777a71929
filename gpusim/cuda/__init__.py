"""What kernels import. The spelling is Numba's; docs/language.md lists what is added and what differs."""

from typing import Any, TypeAlias

from ml_dtypes import bfloat16
from numpy import float16, float32, float64, int32, int64, uint32

from gpusim.cuda import atomic, mathlib, python_builtins  # noqa: F401 (the last two register themselves)
from gpusim.cuda.jit import jit
from gpusim.cuda.memory import const, cp_async, cp_async_commit, cp_async_wait, local, shared, vector_load, vector_store
from gpusim.cuda.numbers import bfloat162, brev, clz, exp2_approx, ffs, fma, half2, popc, selp
from gpusim.cuda.tensor_cores import ldmatrix, mma
from gpusim.cuda.threads import (
    blockDim,
    blockIdx,
    grid,
    gridDim,
    gridsize,
    laneid,
    nanosleep,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    syncwarp,
    threadfence,
    threadfence_block,
    threadfence_system,
    threadIdx,
    warpsize,
)
from gpusim.cuda.warps import (
    activemask,
    all_sync,
    any_sync,
    ballot_sync,
    eq_sync,
    lanemask_lt,
    match_all_sync,
    match_any_sync,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
)

Array: TypeAlias = Any
"""For annotating a kernel's parameters. Annotations are not needed, and change nothing."""

__all__ = [
    "Array",
    "activemask",
    "all_sync",
    "any_sync",
    "atomic",
    "ballot_sync",
    "bfloat16",
    "bfloat162",
    "blockDim",
    "blockIdx",
    "brev",
    "clz",
    "const",
    "cp_async",
    "cp_async_commit",
    "cp_async_wait",
    "eq_sync",
    "exp2_approx",
    "ffs",
    "float16",
    "float32",
    "float64",
    "fma",
    "grid",
    "gridDim",
    "gridsize",
    "half2",
    "int32",
    "int64",
    "jit",
    "laneid",
    "lanemask_lt",
    "ldmatrix",
    "local",
    "match_all_sync",
    "match_any_sync",
    "mma",
    "nanosleep",
    "popc",
    "selp",
    "shared",
    "shfl_down_sync",
    "shfl_sync",
    "shfl_up_sync",
    "shfl_xor_sync",
    "syncthreads",
    "syncthreads_and",
    "syncthreads_count",
    "syncthreads_or",
    "syncwarp",
    "threadIdx",
    "threadfence",
    "threadfence_block",
    "threadfence_system",
    "uint32",
    "vector_load",
    "vector_store",
    "warpsize",
]
