"""Files as people write them, compiled and launched."""

import re

import numpy as np
import pytest

from gpusim.diagnostics import ArgumentError, CompileError, InputError
from gpusim.nvrtc import libraries

X = np.arange(64, dtype=np.float32)
REDUCE = """
namespace ns {
template <typename T, int N> __global__ void reduce(const T* x, T* out) {
    T sum = 0;
    for (int i = 0; i < N; i++) sum += x[i];
    *out = sum;
}
}
template <int A = 3, int B = A * 2> __global__ void defaulted(int* x) { *x = B; }
template <int N> __global__ void unlaunched(int* x) { *x = N; }
#define SIZE 4
void launch(float* x, int size) { ns::reduce<float, 16><<<1, 1>>>(x, x); unlaunched<size><<<1, 1>>>(0); }
"""


def result(kernel, *args, dtype=np.float32, threads=1):
    out = np.zeros(1, dtype)
    kernel[1, threads](*args, out)
    return out[0]


def test_a_whole_program(load, write):
    write(
        "#pragma once\n#include <cstdio>\nvoid die() { exit(1); }\n__device__ float sq(float x) { return x * x; }",
        "a/u.h",
    )
    module = load(
        """
        #include <iostream>
        #include <torch/extension.h>
        #include <cuda.h>
        #include <helper_cuda.h>
        #include "u.h"
        #include "u.h"
        using namespace std;
        using namespace torch::indexing;
        typedef unsigned long uint64_t;
        const string low = "host";
        constexpr float kLowest = -INFINITY;
        __global__ void k(const float* x, half bias, float* out) {
            float low = std::max(kLowest, numeric_limits<float>::lowest());
            uint64_t two = (uint)M_E;
            *out = fmaxf(low, sq(std::sqrt(x[4])) * two + (float)bias);
        }
        torch::Tensor run(torch::Tensor t) { k<<<1, 1>>>(t.data_ptr<float>(), 0, 0); cout << 1; return t; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
        """,
        "a/program.cu",
    )
    assert result(module["k"], X, 0.5) == 8.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_odd_encodings_and_folders(load, encoding):
    module = load("// 求和\r\n__global__ void k(float* x) {\r\n *x = 1; }".encode(encoding), "my 作业/é 1.cu")
    assert result(module["k"]) == 1
    assert {op.instruction.place.brief for op in module["k"]._program.ops} <= {"é 1.cu:2", "é 1.cu:3"}


@pytest.mark.parametrize(
    ("asked", "taken", "total"),
    [
        ("ns :: reduce < float,8 >", "ns::reduce<float, 8>", 28),
        ("reduce<float, SIZE + 1>", "ns::reduce<float, 5>", 10),
        ("reduce", "ns::reduce<float, 16>", 120),
    ],
)
def test_templates_by_name(load, asked, taken, total):
    kernel = load(REDUCE)[asked]
    assert (kernel.name, result(kernel, X)) == (taken, total)


def test_defaults_are_spelt_out(load):
    kernel = load(REDUCE)["defaulted"]
    assert (kernel.name, result(kernel, dtype=np.int32)) == ("defaulted<3, 6>", 6)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reduse", "it has ns::reduce, defaulted, unlaunched"),
        ("reduce<float", "no kernel"),
        ("unlaunched", "arguments for <int N>"),
        ("reduce<flaot, 1>", "flaot"),
        ("reduce<float>", "while compiling `ns::reduce<float>`"),
    ],
)
def test_wrong_names(load, name, message):
    with pytest.raises(InputError, match=message):
        load(REDUCE)[name]


def test_namesakes(load):
    module = load("""
        namespace a { __global__ void k(float* x) { *x = 1; } __global__ void k(int* x) { *x = 2; } }
        namespace b { extern "C" __global__ void k(float* x) { *x = 3; } }
        """)
    assert [result(module["a::k"]), result(module["a::k"], dtype=np.int32), result(module["b::k"])] == [1, 2, 3]
    assert result(module["a::k(float *)"]) == 1
    with pytest.raises(InputError, match="a::k or b::k"):
        module["k"]
    with pytest.raises(ArgumentError, match="no overload"):
        result(module["a::k"], dtype=np.float64)


def test_conditions_on_a_librarys_macros(load):
    source = (
        "#include <cuda_fp16.h>\n#ifdef __CUDA_FP16_TYPES_EXIST__\n__global__ void yes() {}\n#else\n#error no\n#endif"
    )
    assert list(load(source)) == ["yes"]


def test_defines_and_include_folders(load, write):
    header = write("#define BASE 10", "include/base.h")
    source = "#include <base.h>\n__global__ void k(float* x) {\n*x = BASE + EXTRA * FLAG; }"
    defines = {"EXTRA": 5, "FLAG": None}
    assert result(load(source, defines=defines, include_dirs=[header.parent])["k"]) == 15
    with pytest.raises(CompileError, match=re.escape(f"there is one in {header.parent}; give that folder with -I")):
        load(source, defines=defines)


@pytest.mark.parametrize(("fmad", "expected"), [(True, 2.0**-24), (False, 0.0)])
def test_fmad(load, fmad, expected):
    kernel = load("__global__ void k(float a, float c, float* out) { *out = a * a + c; }", fmad=fmad)["k"]
    assert result(kernel, 1 + 2**-12, -(1 + 2**-11)) == expected


def test_fast_math_flushes_subnormals(load):
    source = "__global__ void k(float a, float* out) { *out = a * 0.5f; }"
    assert [result(load(source, fast_math=fast)["k"], 1e-40) > 0 for fast in (False, True)] == [True, False]


def test_ptx_is_the_same_in_every_folder(load, monkeypatch, tmp_path):
    source = "namespace { __device__ int n; __global__ void k(float* x) { assert(x[0] == n); } }"
    texts = []
    for folder in ("one", "two"):
        monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / folder))
        texts.append(load(source, f"{folder}/k.cu")["k"][1, 1].bind(X).ptx)
    assert texts[0] == texts[1]
    assert "Generated by NVIDIA" in texts[0]
    assert ".target sm_90a" in texts[0]
    assert "probe" not in texts[0]


def test_variables_are_shared_by_all_kernels(load):
    module = load("""
        __constant__ float coeffs[2][2] = {{1, 2}, {3, 4}};
        __device__ int unused = 7;
        namespace { __device__ float total; }
        __global__ void read(float* out) { *out = total; }
        template <int I> __global__ void add() { total += coeffs[1][I]; }
        """)
    module.variable("coeffs")[3] = 10
    module["add<0>"][1, 1]()
    module["add<1>"][1, 1]()
    assert result(module["read"]) == module.variable("total")[0] == 13
    assert module.variable("unused")[0] == 7


def test_variables_by_qualified_name(load):
    module = load("namespace a { __device__ int v = 1; } namespace b { __device__ int v = 2; }")
    assert [module.variable("a::v")[0], module.variable("b::v")[0]] == [1, 2]
    with pytest.raises(InputError, match="give its namespace"):
        module.variable("v")
    with pytest.raises(InputError, match="no variable `w`; it has v"):
        module.variable("w")


@pytest.mark.parametrize(
    "other",
    [
        "texture<float, 1> t;\n__global__ void bad(float* x) { *x = tex1Dfetch(t, 0); }",
        "__global__ void bad(cudaTextureObject_t t, float* x) { *x = tex1DGrad<float>(t, 0, 1, 1); }",
        "#include <curand_kernel.h>\n__global__ void bad(curandState* s) { curand(s); }",
        '__global__ void bad() { asm("nonsense;"); }',
        '__device__ int absent();\n__global__ void bad(int* x) { asm(""); *x = absent(); }',
    ],
)
def test_one_unsupported_kernel_leaves_the_others(load, other):
    module = load(other + "\n__global__ void good(float* x) { *x = 1; }")
    assert result(module["good"]) == 1
    with pytest.raises(CompileError):
        assert module["bad"]._program


def test_wmma(load):
    module = load("""
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void k(const half* a, float* c) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, row_major> right;
            fragment<accumulator, 16, 16, 16, float> sum;
            fill_fragment(sum, 0);
            load_matrix_sync(left, a, 16);
            load_matrix_sync(right, a, 16);
            mma_sync(sum, left, right, sum);
            store_matrix_sync(c, sum, 16, mem_row_major);
        }""")
    a, c = (np.arange(256).reshape(16, 16) % 7).astype(np.float16), np.zeros((16, 16), np.float32)
    module["k"][1, 32](a, c)
    assert np.array_equal(c, a @ a)


def test_cub(load):
    module = load("""
        #include <cub/cub.cuh>
        #include <thrust/device_vector.h>
        __global__ void k(const float* x, float* out) {
            using Reduce = cub::BlockReduce<float, 64>;
            __shared__ typename Reduce::TempStorage scratch;
            float sum = Reduce(scratch).Sum(x[threadIdx.x]);
            if (threadIdx.x == 0) *out = sum;
        }""")
    assert result(module["k"], X, threads=64) == X.sum()


def test_cooperative_groups_of_several_warps_raise_no_false_alarm(load):
    module = load("""
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(const float* x, float* out) {
            auto tile = cg::tiled_partition<64>(cg::this_thread_block());
            __shared__ float staged[64];
            staged[threadIdx.x] = x[threadIdx.x];
            tile.sync();
            float sum = cg::reduce(tile, staged[63 - threadIdx.x], cg::plus<float>());
            if (tile.thread_rank() == 0) *out = sum;
        }""")
    assert result(module["k"], X, threads=64) == X.sum()


CUTE = """
#include <cute/tensor.hpp>
template <class Layout> __global__ void k(const float* x, float* out) { *out = cute::make_tensor(x, Layout{})(1, 2); }
void launch() { using namespace cute; using L = Layout<Shape<_4, _8>, Stride<_8, _1>>; k<L><<<1, 1>>>(0, 0); }
"""


def test_cute(load):
    if not libraries.installed("nvidia-cutlass"):
        pytest.skip("needs CuTe's headers, from the extra `cute`")
    assert result(load(CUTE)["k"], X) == 10


def test_without_cute_the_message_gives_the_install_line(load, monkeypatch):
    installed = libraries.installed
    monkeypatch.setattr(libraries, "installed", lambda name: None if name == "nvidia-cutlass" else installed(name))
    with pytest.raises(CompileError, match=r'pip install "gpusim\[cute\]"'):
        load(CUTE)


FUNCTION_POINTERS = """
typedef int (*Function)(int);
__device__ Function chosen;
namespace { __device__ int calls; __device__ int negate(int x) { ++calls; return -x; } }
template <int N> __device__ int times(int x) { printf("times "); return N * x; }
__global__ void choose_negate() { chosen = negate; }
template <int N> __global__ void choose() { chosen = times<N>; }
template <int N> __global__ void is_negate(int* out) { printf("asked "); *out = chosen == negate; }
__global__ void apply(int* x) { *x = chosen(*x); }
"""


def test_a_files_kernels_agree_on_function_addresses_and_variables(load, capsys):
    module, x, same = load(FUNCTION_POINTERS), np.array([7], np.int32), np.zeros(1, np.int32)
    seen = []
    for chooser in ("choose_negate", "choose<3>", "choose<5>", "choose_negate"):
        module[chooser][1, 1]()
        module["apply"][1, 1](x)
        module["is_negate<1>"][1, 1](same)
        seen.append((x[0], same[0]))
    assert seen == [(-7, 1), (-21, 0), (-105, 0), (105, 1)]
    assert module.variable("calls").tolist() == [2]
    assert capsys.readouterr().out == "asked times asked times asked asked "


def test_a_librarys_own_macros_decide_a_condition(load):
    source = "#define CUB_STDERR\n#include <cub/cub.cuh>\n#if CUB_VERSION >= 100\n__global__ void k() {}\n#endif\n"
    assert list(load(source)) == ["k"]
