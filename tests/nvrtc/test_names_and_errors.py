"""Findings and compiler errors speak in the user's lines and names."""

import numpy as np
import pytest

import gpusim
from gpusim.diagnostics import CompileError, KernelError

X = np.zeros(128, np.float32)


@pytest.mark.parametrize(
    ("statement", "element"),
    [
        ("x[n + 100] = 1;", "x[130]"),
        ("__shared__ T tile[2][N]; tile[3][n - 13] = 1; __syncthreads(); *x = tile[0][n];", "tile[3, 17]"),
        ("extern __shared__ float spare[]; spare[n] = 1;", "spare[30]"),
        ("*x = table[n];", "table[30]"),
        ("*x = __half2float(__ldg((half*)x + 10 * n));", "x[150]"),
    ],
)
def test_faults_name_the_users_array_and_line(load, statement, element):
    source = "namespace n { __constant__ short table[4]; } using namespace n;\n"
    source += f"template <class T, int N> __global__ void k(float* x, int n) {{\n{statement}\n}}"
    with pytest.raises(KernelError) as caught:
        load(source)["k<double, 20>"][1, 1, 0, 16](X, 30)
    assert f"`{element}`" in caught.value.finding.message
    assert caught.value.finding.places[-1].brief == "kernel.cu:3"


def test_a_fault_in_the_users_header_shows_its_caller(load, write):
    write("\n__device__ void poke(float* p) { p[500] = 1; }", "poke.cuh")
    with pytest.raises(KernelError) as caught:
        load('#include "poke.cuh"\n__global__ void k(float* x) {\n poke(x);\n}')["k"][1, 1](X)
    place = caught.value.finding.places[-1]
    assert (place.brief, place.caller.brief) == ("poke.cuh:2", "kernel.cu:3")


@pytest.mark.parametrize(
    ("source", "message", "line", "column"),
    [
        (
            "#define N 1234567\n__global__ void k(int* x) {\n  int a = N; /* é */ x[a] = oops;\n}",
            '"oops" is undef',
            3,
            29,
        ),
        ("__global__ void k(int* x) {\n  int a = 1\n  x[0] = a;\n}", 'expected a ";"', 3, 3),
        ("int f() { return 1; }\n__global__ void k(int* x) { *x = f(); }", "mark it `__device__`", 2, 34),
        ("int n = 1;\n__global__ void k(int* x) { *x = n; }", "pass it as an argument", 2, 34),
        ("struct S { flaot a; };\n__global__ void k(S* x) {}", '"flaot" is undefined', 1, 12),
        ('__global__ void k() {\n\n  asm("add.f33 %0;" :: "r"(1));\n}', "the assembler refuses", 3, 0),
        ('\nstatic_assert(sizeof(int) == 3, "odd");\n__global__ void k() {}', "odd", 2, 1),
        ('__global__ void k() {\n  printf("oops);\n  (1));\n}', "missing closing quote", 2, 10),
        ("\n#error choose a size\n__global__ void k() {}", "choose a size", 2, 0),
        ("#include <cuda/std/array>\n__global__ void k() {\n  cuda::std::array<void, 2> a;\n}", "array", 3, 0),
    ],
)
def test_compiler_errors(load, source, message, line, column):
    with pytest.raises(CompileError, match=message) as caught:
        load(source)
    place = caught.value.finding.places[0]
    assert (place.brief, place.column) == (f"kernel.cu:{line}", column)


def test_a_managed_variable_keeps_its_type_and_so_do_the_others(load):
    module = load(
        "__managed__ float table[2][3];\n"
        "__global__ void k() { __shared__ float tile[4][8];\n"
        "tile[1][blockIdx.x] = threadIdx.x; __syncthreads(); atomicAdd(table[1], tile[1][0]); }"
    )
    assert (module.variable("table").dtype, module.variable("table").size) == (np.float32, 6)
    assert "`tile[1, 0]`" in gpusim.check(module["k"][1, 64].bind())[0].message


def test_an_item_of_an_array_that_the_optimiser_has_split_keeps_its_name(load):
    module = load(
        "__global__ void k(float* out) { __shared__ float tile[4][8];\n"
        "tile[1][0] = threadIdx.x; __syncthreads(); out[threadIdx.x] = tile[1][0]; }"
    )
    assert "`tile[1][0]`" in gpusim.check(module["k"][1, 64].bind(np.zeros(64, np.float32)))[0].message
