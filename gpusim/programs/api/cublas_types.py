"""Which types `cublasGemmEx` and its relatives can multiply, as measured on an H100."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.numerics.formats import BF16, DType
from gpusim.programs.api.cublas import CUBLAS, Status, invalid
from gpusim.programs.api.cublas_operands import C, D, H, S, Z
from gpusim.programs.host_program import HostProgram


class GemmTypes(NamedTuple):
    inputs: DType
    output: DType
    scalars: DType
    is_reduced: bool = False
    """Whether the compute type lets a GPU round f32 inputs for its tensor cores. That changes only the time here."""


class Type(IntEnum):
    """As in `cudaDataType`."""

    R_32F, R_64F, R_16F, R_8I, C_32F, C_64F = range(6)
    C_8I, R_32I, R_16BF = 7, 10, 14


_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)

# For each precision of computing: from the type of A and B, and that of C, to their NumPy types.
_Combinations = dict[tuple[int, int], GemmTypes]
_IN_16F: _Combinations = {(Type.R_16F, Type.R_16F): GemmTypes(H, H, H)}
_IN_32I: _Combinations = {(Type.R_8I, Type.R_32I): GemmTypes(_INT8, _INT32, _INT32)}
_IN_64F: _Combinations = {(Type.R_64F, Type.R_64F): GemmTypes(D, D, D), (Type.C_64F, Type.C_64F): GemmTypes(Z, Z, Z)}
_IN_32F: _Combinations = {
    (Type.R_16F, Type.R_16F): GemmTypes(H, H, S),
    (Type.R_16F, Type.R_32F): GemmTypes(H, S, S),
    (Type.R_16BF, Type.R_16BF): GemmTypes(BF16.dtype, BF16.dtype, S),
    (Type.R_16BF, Type.R_32F): GemmTypes(BF16.dtype, S, S),
    (Type.R_8I, Type.R_32F): GemmTypes(_INT8, S, S),
    (Type.R_32F, Type.R_32F): GemmTypes(S, S, S),
    (Type.C_32F, Type.C_32F): GemmTypes(C, C, C),
}

COMPUTE_32F = 68
_FAST_32F = (74, 75, 77)
# By `cublasComputeType_t`, with its pedantic and fast variants. Older programs give a `cudaDataType` in its place.
_BY_COMPUTE_TYPE: dict[int, _Combinations] = {
    **dict.fromkeys((64, 65, Type.R_16F), _IN_16F),
    **dict.fromkeys((COMPUTE_32F, 69, *_FAST_32F, 78, Type.R_32F, Type.C_32F), _IN_32F),
    **dict.fromkeys((70, 71, Type.R_64F, Type.C_64F), _IN_64F),
    **dict.fromkeys((72, 73, Type.R_32I), _IN_32I),
}
_ALGORITHMS = (*range(-1, 24), *range(99, 116), 999)


def _name(type: int) -> str:
    return f"CUDA_{Type(type).name}" if type in list(Type) else f"type {type}"


def gemm_types(program: HostProgram, a: int, b: int, c: int, compute: int) -> GemmTypes:
    if (combinations := _BY_COMPUTE_TYPE.get(compute)) is None:
        raise CUBLAS.error(Status.NOT_SUPPORTED, f"there is no compute type {compute}", "give a `cublasComputeType_t`")
    if a == b == Type.C_8I:
        raise InputError(f"products of CUDA_C_8I are not modelled, and {program.site.place} asks for one")
    if a != b or (a, c) not in combinations:
        cause = f"with this compute type, cuBLAS cannot multiply {_name(a)} by {_name(b)} into {_name(c)}"
        choices = ", ".join(f"{_name(inputs)} into {_name(output)}" for inputs, output in combinations)
        raise CUBLAS.error(Status.NOT_SUPPORTED, cause, f"`A` and `B` must have one type; it can do {choices}")
    return combinations[a, c]._replace(is_reduced=compute in _FAST_32F)


def check_algorithm(algorithm: int) -> None:
    """All give the same result here."""
    if algorithm not in _ALGORITHMS:
        raise invalid(f"there is no algorithm {algorithm}", "give CUBLAS_GEMM_DEFAULT")
