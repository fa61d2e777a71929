"""The calls that a program can make: a file for each family, and a function for each call. See `calls.py`."""

from gpusim.programs.api import (  # noqa: F401 (importing them fills the table)
    allocation,
    arrays,
    copies,
    cublas,
    cublas_copies,
    cublas_gemm,
    cublas_matrices,
    cublas_vectors,
    curand,
    device,
    errors,
    events,
    functions,
    graphs,
    launches,
    pointers,
    process,
    streams,
    symbols,
    tensor_maps,
    textures,
)
from gpusim.programs.calls import CALLS

__all__ = ["CALLS"]
