"""What happens before NVRTC is called. None of this needs it."""

import codecs
import contextlib
import random

import pytest

from gpusim.diagnostics import CompileError, InputError
from gpusim.nvrtc import templates
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.files import decode
from gpusim.nvrtc.integers import evaluate
from gpusim.nvrtc.preprocessor import PRELUDE
from gpusim.nvrtc.tokens import spell, tokenize
from gpusim.nvrtc.unit import TranslationUnit


def own_text(outline):
    return spell([token for token in outline.preprocessor.tokens if token.file != str(PRELUDE)])


def unit_text(outline):
    return TranslationUnit(outline, None, Options(), set(), True).text


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (codecs.BOM_UTF8 + "// é\r\nx".encode(), "// é\nx"),
        ("// 求和\nx".encode("gbk"), "// 求和\nx"),
        ("// größer\nx".encode("latin-1"), "// größer\nx"),
        ("// 求和\r\nx".encode("utf-16"), "// 求和\nx"),
    ],
)
def test_encodings(data, text):
    assert decode(data) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("1 << 4 | 010", 24),
        ("0xFFu > 1'0 ? 4 : 5", 4),
        ("0 && 1 / 0", 0),
        ("1.5", None),
        ("1 +", None),
        ("N", None),
        ("(" * 500 + "1" + ")" * 500, None),
    ],
)
def test_integer_expressions(text, value):
    assert evaluate(tokenize(text)) == value


@pytest.mark.parametrize(
    ("source", "expanded"),
    [
        ("#define A B + 1\n#define B A\nA", "A+1"),
        ("#define F(x) x x\n#define G 1\nF(F(G))", "1 1 1 1"),
        ("#define J(a, b) a##b\nJ(k, 3) J(, z)", "k3 z"),
        ('#define S(x) #x\nS(a + "b")', r'"a + \"b\""'),
        ("#define P(f, ...) p(f, ##__VA_ARGS__)\nP(a) P(a, b, c)", "p(a)p(a, b, c)"),
        ("#define P(f, ...) p(f __VA_OPT__(,) __VA_ARGS__)\nP(a) P(a, b)", "p(a)p(a, b)"),
        ("#define F(x) x\n#define G F\nG(1) F", "1 F"),
        ("#define F (x)\nF", "(x)"),
        ("#define L a \\\n b // c \\\n d\nL", "a b"),
        ("#define A 1\nA\n#undef A\nA", "1 A"),
        ("#if 0\nit's\n#if 1\na\n#endif\n#elif __CUDA_ARCH__ >= 800\nb\n#else\nc\n#endif", "b"),
        ('#if __has_include("absent.h")\na\n#else\nb\n#endif', "b"),
        ('R"x(/* )" )x" /* a */ b', 'R"x(/* )" )x" b'),
    ],
)
def test_preprocessing(outline, source, expanded):
    assert own_text(outline(source)) == expanded


def test_only_device_code_that_a_kernel_reaches_is_kept(outline):
    text = unit_text(
        outline("""
        #include <vector>
        std::vector<float> results;
        struct Point { float x; Point() : x{0} { log_it(); } __device__ float twice() { return helper(x); } };
        __device__ float unreached(float x) { return x; }
        __device__ float helper(float x) { return 2 * x; }
        void init(float* data) { cudaMemset(data, 0, 4); }
        REGISTER_THING(thing)
        __global__ void k(Point* p) { float init = p->twice(); }
        int main() { k<<<1, 1>>>(0); }
        """)
    )
    assert all(word in text for word in ("helper", "twice", "__global__"))
    assert not any(
        word in text for word in ("vector>", "results", "log_it", "unreached", "cudaMemset", "main", "THING")
    )


def test_kernels_are_listed_by_their_names(outline):
    kernels = outline("""
        #define MAKE(T) __global__ void fill_##T(T* x) {} void launch_##T() {}
        MAKE(int) MAKE(float)
        namespace a::b { static __global__ void __launch_bounds__(64, 2) inner() {} }
        namespace { __global__ void hidden(void) {} }
        extern "C" { __global__ void plain(); __global__ void plain() {} }
        __global__ void twice(const float* __restrict__ x, int n = 1) {}
        __global__ void twice(double* x) {}
        template <int N = (1 > 2)> __global__ void generic() {}
        """).kernels
    overloads = ["twice(const float*, int)", "twice(double*)"]
    assert list(kernels) == ["fill_int", "fill_float", "a::b::inner", "hidden", "plain", *overloads, "generic"]


@pytest.mark.parametrize(
    ("host", "arguments"),
    [
        ("", []),
        ("void f() { k<float, 1 << 7><<<1, 1>>>(0); }", ["float, 128"]),
        ("void f() { using V = int; constexpr int A = 4, B = A + 1; k<V, B * 2><<<1, 1>>>(0); }", ["int, 10"]),
        ("void f() { double *a, *b; k<<<1, 1>>>(b); }", ["double, 8"]),
        ("template <int M> void f() { const int N = M * 2; k<int, N><<<1, 1>>>(0); } void g() { f<3>(); }", ["int, 6"]),
        ("void f() { auto n = Int<4>{}; k<int, n><<<1, 1>>>(0); }", ["int, (Int<4>{})"]),
        ("template __global__ void k<short, 2>(short*);", ["short, 2"]),
        ("namespace n { struct S {}; void f() { k<Box<S>><<<1, 1>>>(0); } }", ["Box<n::S>, 8"]),
    ],
)
def test_template_arguments_come_from_launches(outline, host, arguments):
    found = outline("template <class T, int N = 8> __global__ void k(T* x) {}\n" + host)
    assert templates.candidates(found, found.kernels["k"]) == arguments


@pytest.mark.parametrize(
    ("source", "message", "line"),
    [
        ("\n__global__ void k() {", "never closed", 2),
        ("void f() { (\n}", "not closed before", 1),
        ("\n\n/* and so", "never ends", 3),
        ("#if 1\n", "no `#endif`", 1),
        ("\n#endif", "no `#if`", 2),
        ("#if 1 +\n#endif", "not an integer", 1),
        ("#inclde <x>", "not a preprocessor directive", 1),
        ("#define F(a, b) a\nF(1)", "takes 2 arguments", 2),
        ('#include "kernel.cu"', "without end", 1),
        ("{" * 5000, "at most 200 deep", 1),
        ("#define F(x) x\n" + "F(" * 500 + ")" * 500, "too far or too deep", 2),
        ("#define F(x) x x x x x x x x x x\n" + "F(" * 9 + "1" + ")" * 9, "too far or too deep", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_source_gets_a_clear_error(outline, source, message, line):
    with pytest.raises(CompileError, match=message) as caught:
        outline(source)
    assert caught.value.finding.places[0].line == line


def test_a_bad_define_is_refused(outline):
    with pytest.raises(InputError, match="NAME=VALUE"):
        outline("", "3x=1")


def test_mutated_source_never_crashes_the_scanner(outline):
    source = """
        #define F(a, ...) a ## _x ( __VA_ARGS__ )
        #if defined ( A ) && 1
        #endif
        namespace n { enum E { P , Q } ; template < class T > struct S { T v ; S ( ) : v { 0 } { } } ; }
        using namespace n ; typedef float ( * G ) ( float ) ; __constant__ float c [ 2 ] = { 1 , 2 } ;
        template < class T , int N = 2 > __global__ void k ( T * x , S < T > s ) {
            __shared__ T t [ N ] ; F ( g , P ) ; }
        int main ( ) { const int M = 4 ; float * d ; k < float , M > <<< 1 , 2 >>> ( d , { } ) ; }
        """
    words, chooser = source.split(" "), random.Random(0)
    for _ in range(250):
        mutant = list(words)
        for _ in range(chooser.randint(1, 3)):
            mutant[chooser.randrange(len(mutant))] = chooser.choice(words)
        with contextlib.suppress(CompileError):
            found = outline(" ".join(mutant))
            unit_text(found)
            for kernel in found.kernels.values():
                templates.candidates(found, kernel)
