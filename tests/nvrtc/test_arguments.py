import enum

import ml_dtypes
import numpy as np
import pytest

from gpusim.diagnostics import ArgumentError

PAIR = np.dtype([("tag", np.int8), ("value", np.float32)], align=True)
TYPES = "struct Pair { char tag; float value; }; enum class Mode : short { A, B }; typedef float real;\n"
Mode = enum.Enum("Mode", {"B": 1})


@pytest.fixture
def evaluated(load):
    def evaluated(parameter, expression, value):
        out = np.zeros(1)
        load(f"{TYPES}__global__ void k({parameter}, double* out) {{ *out = {expression}; }}")["k"][1, 1](value, out)
        return out[0]

    return evaluated


@pytest.mark.parametrize(
    ("parameter", "expression", "value", "expected"),
    [
        ("real v", "v", 0.1, float(np.float32(0.1))),
        ("double v", "v", 3, 3),
        ("half v", "(float)v", 0.1, float(np.float16(0.1))),
        ("__nv_bfloat16 v", "(float)v", 0.1, float(ml_dtypes.bfloat16(0.1))),
        ("signed char v", "v", -128, -128),
        ("size_t v", "v", np.int32(5), 5),
        ("bool v", "v", True, 1),
        ("Mode v", "v == Mode::B", Mode.B, 1),
        ("dim3 v", "v.z", (1, 2, 3), 3),
        ("Pair v", "v.value", np.array((1, 2.5), PAIR), 2.5),
        ("const Pair* __restrict__ v", "v[1].value", np.array([(1, 1), (2, 2.5)], PAIR), 2.5),
        ("const float4* v", "v->w", np.arange(4, dtype=np.float32), 3),
        ("half2* v", "(float)v->y", np.arange(2, dtype=np.float16), 1),
        ("float v[][2]", "v[1][1]", np.arange(4, dtype=np.float32), 3),
        ("void* v", "*(long long*)v", np.array([7]), 7),
        ("float* v", "v == nullptr", None, 1),
    ],
)
def test_arguments_that_fit(evaluated, parameter, expression, value, expected):
    assert evaluated(parameter, expression, value) == expected


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("const float* v", np.zeros(1), r"`v` is `const float\*`, but got an array of float64.*astype\(np.float32\)"),
        ("__nv_bfloat16* v", np.zeros(1, np.float16), "ml_dtypes.bfloat16"),
        ("unsigned char* v", np.zeros(1, np.int64), "np.uint8"),
        ("int* v", 3, "pass an array of int32"),
        ("size_t v", np.zeros(2), "pass an integer"),
        ("int v", 1.5, "got 1.5; pass an integer"),
        ("int v", 2**31, "holds -2147483648 to 2147483647"),
        ("unsigned v", -1, "holds 0 to"),
        ("bool v", 2, "holds 0 to 1"),
        ("half v", 1e5, "so large"),
        ("double v", 10**400, "so large"),
        ("float v", "1", "pass a number"),
        ("float2 v", (1, 2, 3), "tuple of 2"),
        ("Pair v", np.zeros((), "i1, f4"), "of 8 bytes, but got 5"),
        ("Pair* v", np.zeros(2, "i1, f4"), "records of 8 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_arguments_that_do_not(evaluated, parameter, value, message):
    with pytest.raises(ArgumentError, match=message):
        evaluated(parameter, "0", value)
