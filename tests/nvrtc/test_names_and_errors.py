"""Findings, compiler errors and the stepper speak in the user's lines and names."""

import numpy as np
import pytest

from gpusim.diagnostics import CompileError, KernelError
from gpusim.machine.instruction_set import registers_written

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


@pytest.fixture
def named(load):
    def named(body, before=""):
        """For each variable, its type and the opcodes that write it."""
        source = f"{before}\n__global__ void k(float* x, half* h, int n) {{\n{body}\n}}"
        function, found = load(source)["k"]._program.entry.function, {}
        for instruction in function.body:
            for register in set(registers_written(instruction)) & set(function.source_names):
                known = function.source_names[register]
                found.setdefault(f"{known.type} {known.name}", []).append(instruction.opcode)
        return found

    return named


def test_a_warp_reduction_shows_each_partial_sum(named):
    found = named("""
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float sum = x[i];
        for (int offset = 16; offset > 0; offset /= 2)
            sum += __shfl_down_sync(0xffffffff, sum, offset);
        x[n] = sum;""")
    assert found == {"s32 n": ["ld"], "s32 i": ["mad"], "f32 sum": ["ld", *["add"] * 5]}


def test_an_integer_reduction(named):
    body = "int v = n * threadIdx.x;\n v += __shfl_xor_sync(~0u, v, 1);\n x[0] = v;"
    assert named(body)["s32 v"] == ["mul", "add"]


def test_a_part_of_an_expression_is_not_taken_for_the_whole(named):
    body = "float a = x[1];\n float v = x[2];\n v += (a + a) - v;\n x[0] = v;"
    assert named(body)["f32 v"] == ["ld", "add"]


def test_a_step_that_is_compiled_out_does_not_hide_a_variable(named):
    body = "float v = x[1];\n if (sizeof(n) > 4)\n v += x[2];\n v += x[3];\n x[0] = v;"
    assert named(body)["f32 v"] == ["ld", "add"]


def test_a_device_template_has_its_own_variables(named):
    before = "template <class T> __device__ T pair_sum(T val) {\n val += __shfl_xor_sync(~0u, val, 1);\n return val;\n}"
    assert named("h[0] = pair_sum(h[1]);", before) == {"f16 val": ["add"]}


@pytest.mark.parametrize(
    "body",
    [
        "float v = x[1] * 3.0f;\n x[0] = v + x[2];",  # The product is fused away, and the line is left with a load.
        "float v = x[1] * x[2] * x[3];\n x[0] = v + x[4];",
        "int v = n * n + 1;\n x[0] = v - 1;",
        "float v = x[1];\n v = tanhf(v);\n x[0] = v;",
        "float v = x[1];\n bump(v);\n x[0] = v;",
        "float v = x[1];\n if (threadIdx.x > 1) {\n v = 3.0f - v;\n }\n x[0] = v;",  # Every lane subtracts.
        "float v = x[1]; float w = x[2];\n x[0] = v / w;",
    ],
)
def test_a_register_that_may_hold_something_else_gets_no_name(named, body):
    assert not [name for name in named(body, "__device__ void bump(float& r) { r += 1; }") if name.endswith(" v")]
