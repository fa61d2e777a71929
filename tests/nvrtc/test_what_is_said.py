"""What the C++ front end says about its input, and input on which it must agree with nvcc."""

import signal
import sys
import threading

import numpy as np
import pytest

import gpusim
from gpusim.nvrtc import compiler
from gpusim.runtime import context
from gpusim.runtime.checking import Collector

KERNEL = "__global__ void k(const float* x, float* y)"
ENDLESS = f"""
template <int N, class T> struct F {{ static const int v = F<N - 1, T*>::v + F<N - 1, const T*>::v; }};
template <class T> struct F<0, T> {{ static const int v = 1; }};
{KERNEL} {{ y[0] = F<40, int>::v; }}
"""


def hints(kernel, x=None):
    x = np.ones(4, np.float32) if x is None else x
    return gpusim.check(kernel[1, 4].bind(x, np.zeros(4, np.float32)), hints=True)


def test_a_warning_goes_to_the_kernel_that_it_is_about_and_survives_the_cache(load):
    source = f"""
    static __device__ float half_of(float a) {{ if (a = 2) return 1; return a; }}
    {KERNEL} {{ y[threadIdx.x] = half_of(x[threadIdx.x]) + x[threadIdx.x]; }}
    __global__ void other(const float* x, float* y) {{ int unused; y[threadIdx.x] = x[threadIdx.x]; }}
    """
    for module in (load(source), load(source)):
        [hint] = hints(module["k"])
        assert (hint.kind, hint.level, hint.places[0].line) == ("compiler-warning", "hint", 2)
        assert hints(module["other"]) == []


def test_wmma_on_a_local_array_is_explained_at_its_call(load):
    source = """
    #include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* b, float* c) {
        __align__(32) half wide[256];
        for (int i = 0; i < 256; i++) wide[i] = b[255 - i];
        fragment<matrix_a, 16, 16, 16, half, row_major> fa;
        fragment<matrix_b, 16, 16, 16, half, col_major> fb;
        fragment<accumulator, 16, 16, 16, float> acc;
        fill_fragment(acc, 0.f);
        load_matrix_sync(fa, wide, 16);
        load_matrix_sync(fb, b, 16);
        mma_sync(acc, fa, fb, acc);
        store_matrix_sync(c, acc, 16, mem_row_major);
    }"""
    with pytest.raises(gpusim.KernelError, match="wmma load or store on local memory") as caught:
        load(source)["k"][1, 32](np.ones(256, np.float16), np.zeros(256, np.float32))
    assert [place.line for place in caught.value.finding.places] == [11]


def test_a_skipped_header_is_said(load, write):
    body = f"{KERNEL} {{ y[threadIdx.x] = SCALE * x[threadIdx.x]; }}"
    source = f'#include <stdio.h>\n#include "config.h"\n#ifndef SCALE\n#define SCALE 1\n#endif\n{body}'
    with context.changed(collector=(collector := Collector())):
        assert [hint.kind for hint in hints(load(source)["k"])] == ["missing-header"]
    assert list(collector.unchecked) == ["the header `config.h`, which was not found"]
    assert hints(load(f'#include "timer.h"\n#ifndef K_H\n#define K_H\n#define SCALE 1\n{body}\n#endif')["k"]) == []
    write("#define SCALE 10", "config.h")
    assert hints(load(source)["k"]) == []


def test_a_constant_that_only_main_fills_is_said_until_it_is_filled(load):
    module = load(f"""
    __constant__ float w[4];
    __device__ int count;
    {KERNEL} {{ y[threadIdx.x] = w[threadIdx.x] * x[threadIdx.x]; atomicAdd(&count, 1); }}
    int main() {{ float h[4] = {{1}}; cudaMemcpyToSymbol(w, h, 16); cudaMemcpyToSymbol(count, h + 1, 4); }}
    """)
    [hint] = [hint for hint in hints(module["k"]) if hint.kind == "unfilled-variable"]
    assert hint.message.startswith("`w`")
    module.variable("w")[:] = 1
    assert hints(module["k"]) == []


def test_a_transposed_array_gets_a_hint(load):
    kernel = load(f"{KERNEL} {{ y[threadIdx.x] = x[threadIdx.x]; }}")["k"]
    square = np.ones((2, 2), np.float32)
    assert [hint.kind for hint in hints(kernel, square.T)] == ["transposed-argument"]
    assert hints(kernel, np.ascontiguousarray(square.T)) == hints(kernel, square.reshape(4, 1).T) == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"\n\u200b{KERNEL} {{}}", "invisible character here, U\\+200B"),
        ("__global__ void gr\u00f6\u00dfe() {}", "U\\+00F6"),
        (f"{KERNEL} {{ printf(\u201chello\u201d); }}", '(?s)left double quotation mark.*type `"`'),
        (f"{KERNEL} {{ y[0] = x[0] \u2212 1; }}", "(?s)minus sign.*type `-`"),
        (f"{KERNEL} {{ y[0] = z; }} // \u201cz\u201d", r'compile\]: identifier "z" is undefined'),
    ],
)
def test_a_character_that_is_not_ascii_is_named(load, source, words):
    with pytest.raises(gpusim.CompileError, match=words):
        load(source)


def test_an_endless_compilation_meets_a_limit(load, monkeypatch):
    monkeypatch.setattr(compiler, "MOST_SECONDS", 0.3)
    with pytest.raises(gpusim.CompileError, match=r"stopped after 0\.3 seconds"):
        load(ENDLESS)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_interrupts_a_compilation_and_the_next_one_works(load):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            load(ENDLESS)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert list(load(f"{KERNEL} {{}}")) == ["k"]


def test_a_wide_vector_pointer_carries_narrow_numbers_and_a_scalar_one_advises_a_view(load):
    module = load("""
    __global__ void k(const float4* x, short* y) { float4 v = x[0]; y[0] = ((short*)&v)[5]; }
    __global__ void packed(const unsigned* x) {}
    """)
    module["k"][1, 1](np.arange(8, dtype=np.int16), y := np.zeros(1, np.int16))
    assert y[0] == 5
    with pytest.raises(gpusim.ArgumentError, match=r"x\.view\(np\.uint32\)"):
        module["packed"][1, 1](np.ones(8, np.float16))


@pytest.mark.skipif(sys.platform != "linux", reason="`long` has 32 bits on Windows")
def test_int64_t_is_long_and_a_range_finds_begin_and_end(load):
    module = load("""
    #include <cstdint>
    #include <type_traits>
    __device__ int f(long) { return 1; }
    __device__ int f(long long) { return 2; }
    struct Range { int a[2]; };
    __device__ int* begin(Range& r) { return r.a; }
    __device__ int* end(Range& r) { return r.a + 2; }
    __global__ void k(int* p) {
        p[0] = f(int64_t(0)), p[1] = std::is_same<size_t, std::uint64_t>::value;
        Range r{{3, 4}};
        for (int v : r) p[2] += v;
    }""")
    module["k"][1, 1](p := np.zeros(3, np.int32))
    assert p.tolist() == [1, 1, 7]


def test_a_kernel_may_be_named_like_a_maths_function(load):
    module = load("""
    __global__ void norm(float* y, int n = 1) { y[0] = sqrtf(4.f * n); }
    __global__ void max(float* __restrict__ y) { y[1] = max(y[0], 3.f); }
    template <class T> __global__ void exp(T* y) { y[2] = 4; }
    """)
    y = np.zeros(3, np.float32)
    module["norm"][1, 1](y, 1)
    module["max"][1, 1](y)
    module["exp<float>"][1, 1](y)
    assert y.tolist() == [2, 3, 4]
