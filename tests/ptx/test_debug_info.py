"""Names and types from a debug build, looked up by the symbols of an optimised build."""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gpusim.ptx.debug_info import DebugNames, read_names

NVCC = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin/nvcc"

SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
typedef float real;
struct Matrix { int width, height; float* elements; };
struct Base { const int* keys; };
struct Job : Base { char tag; Matrix in; double* rows[2]; static const int limit = 3; };
struct Point { float x, y, z; };
struct Node { Node* next; int value; };
union Word { float f; unsigned u; };
typedef struct { short a; union { int* p; long bits; }; } Tagged;
struct Flags { unsigned a : 3, b : 5; };
enum class Mode : unsigned char { fast, exact };
enum Colour { red, green };

__device__ int counter;
__constant__ float weights[3][5];
__managed__ double total;
__shared__ int everyones[8];
static __device__ short hidden[4];
namespace physics { __device__ Point origin; static __device__ int steps; }
namespace { __device__ long nameless; }

extern "C" __global__ void plain(const real* __restrict__ in, volatile int* out, int, bool unused) {
    __shared__ float tile[16][17];
    extern __shared__ float dynamic[];
    tile[threadIdx.y][threadIdx.x] = in[0] + weights[1][*out];
    everyones[threadIdx.x] = hidden[*out]++ + physics::steps++ + nameless++;
    __syncthreads();
    *out = tile[*out][1] + dynamic[1] + everyones[*out] + counter + total + physics::origin.x;
}
template <class T, int N> __global__ void reduce(T* data) {
    __shared__ T partial[N];
    partial[threadIdx.x] = *data; __syncthreads(); *data = partial[1];
}
__global__ void scalars(float4* a, __half* b, __half2 c, __nv_bfloat16* d, char e, Mode f, Colour g, float** h, void* i,
    size_t j, float (*k)[17], float (*l)(int, float), char* const* m, Node* n) {}
__global__ void structs(Job job, Point point, Word word, Tagged tagged, Flags flags, Matrix* many) {}
__global__ void reference(const int& value) {}
template <class... Ts> __global__ void pack(int first, Ts... rest) {}
template <class F> __global__ void apply(F f) { f(); }
__device__ int helper(int i) { __shared__ int scratch[32]; static int calls; scratch[i] = calls++; return scratch[0]; }
__global__ void split(int* out) {
    __shared__ float corners[3][4];
    corners[2][3] = *out; __syncthreads(); *out = corners[2][3];
}
static __global__ void internal(int* out) {
    { __shared__ int twice[2]; twice[*out] = 1; out[1] = twice[0]; }
    { __shared__ char twice[3]; twice[*out] = 1; out[2] = twice[0] + helper(*out); }
}
namespace physics { __global__ void move(Point* points) {} }
namespace { __global__ void anonymous(int* out) { __shared__ int box[4]; box[*out] = 1; *out = box[0]; } }
template <bool B, Mode M, unsigned U> __global__ void options() {}
int main() {
    float* x = nullptr; int n = 1;
    reduce<float, 256><<<1, 1>>>(x);
    reduce<int, 32><<<1, 1>>>(nullptr);
    pack<<<1, 1>>>(1, x, 2.0);
    apply<<<1, 1>>>([=] __device__() { x[n] = 1; });
    internal<<<1, 1>>>(nullptr);
    anonymous<<<1, 1>>>(nullptr);
    options<true, Mode::exact, 4><<<1, 1>>>();
}
"""


@pytest.fixture(scope="module")
def compile_as(tmp_path_factory):
    pytest.importorskip("elftools", reason="pyelftools is not installed")
    if not NVCC.exists():
        pytest.skip("pip's nvcc is not installed")
    folder = tmp_path_factory.mktemp("debug_info")

    def compile(file_name, *options):
        (folder / file_name).write_text(SOURCE)
        subprocess.run([NVCC, "--extended-lambda", "-ptx", *options, file_name, "-o", "out"], cwd=folder, check=True)
        return (folder / "out").read_text()

    return compile


@pytest.fixture(scope="module")
def debug_ptx(compile_as):
    return compile_as("debug.cu", "-G")


@pytest.fixture(scope="module")
def optimised_ptx(compile_as):
    # Another file name gives every internal symbol another hash.
    return compile_as("optimised.cu", "-lineinfo")


@pytest.fixture(scope="module")
def names(debug_ptx):
    return read_names(debug_ptx)


def entries_of(ptx):
    return re.findall(r"\.entry (\w+)", ptx)


def symbols_of(ptx):
    return re.findall(r"\.(?:global|const|shared) .*\.align \d+ \.\w+ ([\w$]+)", ptx)


def parameters_of(names, kernel_name):
    return next(kernel.parameters for kernel in names.kernels.values() if kernel.name == kernel_name)


def described(type):
    return type.spelling, type.nbytes, type.is_pointer, type.element, type.shape


def test_every_optimised_kernel_is_found(names, optimised_ptx):
    assert {names.kernel(entry).name for entry in entries_of(optimised_ptx)} == {
        *("plain", "scalars", "structs", "reference", "split", "internal", "anonymous", "physics::move"),
        *("reduce<float, 256>", "reduce<int, 32>", "pack<float*, double>", "apply<lambda>"),
        "options<true, Mode::exact, 4U>",
    }


def test_every_optimised_variable_is_found(names, optimised_ptx):
    found = [names.variable(symbol) for symbol in symbols_of(optimised_ptx)]
    assert {(variable.name, *described(variable.type)) for variable in found} == {
        ("counter", "int", 4, False, "s32", ()),
        ("weights", "float[3][5]", 60, False, "f32", (3, 5)),
        ("total", "double", 8, False, "f64", ()),
        ("everyones", "int[8]", 32, False, "s32", (8,)),
        ("hidden", "short[4]", 8, False, "s16", (4,)),
        ("physics::origin", "Point", 12, False, "f32", (3,)),
        ("physics::steps", "int", 4, False, "s32", ()),
        ("nameless", "long", 8, False, "s64", ()),
        ("tile", "float[16][17]", 1088, False, "f32", (16, 17)),
        ("dynamic", "float[]", 0, False, "f32", (0,)),
        ("partial", "float[256]", 1024, False, "f32", (256,)),
        ("partial", "int[32]", 128, False, "s32", (32,)),
        ("scratch", "int[32]", 128, False, "s32", (32,)),
        ("calls", "int", 4, False, "s32", ()),
        ("twice", "int[2]", 8, False, "s32", (2,)),
        ("twice", "char[3]", 3, False, "s8", (3,)),
        ("box", "int[4]", 16, False, "s32", (4,)),
        ("corners[2][3]", "float", 4, False, "f32", ()),
    }


def test_static_symbols_of_relocatable_code_are_found(names, compile_as):
    ptx = compile_as("relocatable.cu", "-rdc=true")
    assert "__nv_static_" in ptx
    assert [entry for entry in entries_of(ptx) if names.kernel(entry) is None] == []
    assert [symbol for symbol in symbols_of(ptx) if names.variable(symbol) is None] == []


def test_a_numbered_symbol_is_found(names):
    assert names.variable("_ZZ5plainE4tile$1").name == "tile"


@pytest.mark.parametrize("symbol", ["$str", "missing", "_Z6helperi", "counter_$_0", "weights_$_3"])
def test_other_symbols_are_not_found(names, symbol):
    assert names.kernel(symbol) is None
    assert names.variable(symbol) is None


@pytest.mark.parametrize(
    ("kernel", "name", "expected"),
    [
        ("plain", "in", ("const real*", 8, True, "f32", ())),
        ("plain", "out", ("volatile int*", 8, True, "s32", ())),
        ("plain", "unused", ("bool", 1, False, "u8", ())),
        ("scalars", "a", ("float4*", 8, True, "f32", (4,))),
        ("scalars", "b", ("__half*", 8, True, "f16", ())),
        ("scalars", "c", ("__half2", 4, False, "f16", (2,))),
        ("scalars", "d", ("__nv_bfloat16*", 8, True, "bf16", ())),
        ("scalars", "e", ("char", 1, False, "s8", ())),
        ("scalars", "f", ("Mode", 1, False, "u8", ())),
        ("scalars", "g", ("Colour", 4, False, "u32", ())),
        ("scalars", "h", ("float**", 8, True, "u64", ())),
        ("scalars", "i", ("void*", 8, True, "b8", ())),
        ("scalars", "j", ("size_t", 8, False, "u64", ())),
        ("scalars", "k", ("float (*)[17]", 8, True, "f32", (17,))),
        ("scalars", "l", ("float (*)(int, float)", 8, True, "b8", ())),
        ("scalars", "m", ("char* const*", 8, True, "u64", ())),
        ("scalars", "n", ("Node*", 8, True, "b8", (0,))),
        ("structs", "job", ("Job", 48, False, "b8", (48,))),
        ("structs", "point", ("Point", 12, False, "f32", (3,))),
        ("structs", "word", ("Word", 4, False, "b8", (4,))),
        ("structs", "many", ("Matrix*", 8, True, "b8", (16,))),
        ("reference", "value", ("const int&", 8, True, "s32", ())),
        ("apply<lambda>", "f", ("lambda", 16, False, "b8", (16,))),
    ],
)
def test_parameter_types(names, kernel, name, expected):
    assert [described(each.type) for each in parameters_of(names, kernel) if each.name == name] == [expected]


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [("plain", ["in", "out", "", "unused"]), ("pack<float*, double>", ["first", "rest#0", "rest#1"])],
)
def test_parameters_keep_their_positions(names, kernel, expected):
    assert [parameter.name for parameter in parameters_of(names, kernel)] == expected


@pytest.mark.parametrize(
    ("kernel", "position", "expected"),
    [
        (
            "structs",
            0,
            [(0, "keys", "s32"), (24, "in.elements", "f32"), (32, "rows[0]", "f64"), (40, "rows[1]", "f64")],
        ),
        ("structs", 3, [(8, "p", "s32")]),
        ("structs", 5, []),
        ("apply<lambda>", 0, [(0, "x", "f32")]),
    ],
)
def test_pointers_in_a_struct(names, kernel, position, expected):
    members = parameters_of(names, kernel)[position].type.pointer_members
    assert [(offset, member.name, member.type.element) for offset, member in members] == expected


def test_names_survive_json(names):
    assert DebugNames.from_json(json.loads(json.dumps(names.as_json()))) == names


def test_importing_does_not_need_pyelftools():
    check = "import sys, gpusim.ptx.debug_info; assert 'elftools' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_ptx_without_debug_sections_has_no_names(optimised_ptx):
    assert read_names(optimised_ptx) == read_names("") == DebugNames()


@pytest.mark.parametrize(
    "damage",
    [
        lambda info: info[: len(info) // 2],
        lambda info: info[: info.index("\n", len(info) // 2)] + "}",
        lambda info: info.replace(".b8 0", ".b8 255"),
        lambda info: info.replace(".b8 0", ".b8 256"),
        lambda info: info.replace(".b32", ".b16"),
        lambda info: "{}",
    ],
    ids=["unclosed", "cut short", "wrong bytes", "not bytes", "wrong widths", "empty"],
)
def test_damaged_sections_give_no_names(debug_ptx, damage):
    before, section, info = debug_ptx.partition(".section\t.debug_info")
    assert read_names(before + section + damage(info)) == DebugNames()
