"""What cannot compile names the user's line, points at the culprit and offers a remedy."""

import inspect
import itertools
import linecache
import math
import traceback

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.cuda.compiler.registry import LIBRARY

MISTAKES = [
    ("a[0] = lenn(a)", "lenn", "did you mean `len`"),
    ("a[0] = cuda.threadIdx.w", "cuda.threadIdx.w", "has no `w`"),
    ("cuda.syncthread()", "cuda.syncthread", "did you mean `syncthreads`"),
    ("a[0] = a.space", "a.space", "has no `space`"),
    ("a[n / 2] = 0", "a[n / 2]", "divide with `//`"),
    ("a[0, 0] = 1", "a[0, 0]", "1-dimensional"),
    ("a[0] = n[0]", "n[0]", "not an array"),
    ("a[0] = a(0)", "a(0)", "cannot be called"),
    ("a[0] = a + 1", "a + 1", "whole-array"),
    ("if a: pass", "a", "neither true nor false"),
    ("a[0] = a[0] & 1", "a[0] & 1", "needs integers"),
    ("a[0] = 1 // 0", "1 // 0", "ZeroDivisionError"),
    ("a[0] = (1, 2)[5]", "(1, 2)[5]", "IndexError"),
    ("a[0] = x; x = 1", "x", "before it is assigned"),
    ("x, y = a.shape", "x, y = a.shape", "1 value into 2 names"),
    ("x = [0, 0]; x[0] = 1", "x[0]", "cuda.local.array"),
    ("x = []; x.append(n)", "x.append", "cuda.local.array"),
    ("x = np.zeros(4); x[0] = 1", "x[0]", "cuda.local.array"),
    ("x = np.zeros(n)", "np.zeros(n)", "`zeros` cannot run in a kernel"),
    ("a[0] = np.random.rand()", "np.random.rand()", "cannot run in a kernel"),
    ("x = cuda.shared.array(n, np.float32)", "cuda.shared.array(n, np.float32)", "known only at launch"),
    ("x = cuda.shared.array(4)", "cuda.shared.array(4)", "dtype"),
    ("x = cuda.local.array(4.0, np.int32)", "cuda.local.array(4.0, np.int32)", "constant integer"),
    ("x = cuda.shfl_sync(n, 0)", "cuda.shfl_sync(n, 0)", "takes (mask, value, src_lane, width)"),
    ("cuda.atomic.add(a[0], 0, 1)", "cuda.atomic.add(a[0], 0, 1)", "not `a[i]`"),
    ("a[0] = math.sin(n, n)", "math.sin(n, n)", "too many"),
    ("x = a if n else 0", "a if n else 0", "differs in kind"),
    ("x = n and (y := 1)", "n and (y := 1)", "`:=`"),
    ("x = [i for i in range(n)]", "[i for i in range(n)]", "known only at run time"),
    ("print('%d' % n)", "'%d' % n", "f-string"),
    ("print(a)", "print(a)", "whole array"),
    ("x = {1: n}", "{1: n}", "use a tuple"),
    ("with n: pass", "with n: pass", "on the host"),
    ("global g; g = 1", "global g", "global variable"),
    ("return n", "return n", "cannot return a value"),
    ("cuda.random.xoroshiro128p_next(a, 0)", "cuda.random.xoroshiro128p_next(a, 0)", "not an array"),
    ("cuda.synchronize()", "cuda.synchronize()", "use `cuda.syncthreads()`"),
    ("x = cuda.to_device(a)", "cuda.to_device(a)", "cannot run in a kernel"),
    ("x = gpusim.layout.Layout((1, 2), 3)", "gpusim.layout.Layout((1, 2), 3)", "nested alike"),
    ("f = lambda k: f(k); f(n)", "f(k)", "if it is recursive"),
    ("x = (lambda: cuda.local.array(2, 'f4'))()", "(lambda: cuda.local.array(2, 'f4'))()", "let the caller allocate"),
]


@pytest.mark.parametrize(("statement", "culprit", "words"), MISTAKES)
def test_mistakes(load, statement, culprit, words):
    module = load(f"import gpusim.layout\n@cuda.jit\ndef kernel(a, n):\n    {statement}\n")
    with pytest.raises(gpusim.CompileError) as caught:
        module.kernel[1, 1](np.zeros(4), 1)
    finding = caught.value.finding
    place = finding.places[-1]
    assert (place.brief, place.text[place.column - 1 : place.end_column - 1]) == ("homework.py:7", culprit)
    assert finding.help
    assert words in str(finding)
    assert len(traceback.extract_tb(caught.value.__traceback__)) <= 5


def intrinsics():
    spaces = [cuda, cuda.atomic, cuda.fp16, cuda.libdevice, cuda.shared, cuda.local, cuda.const]
    names = [(space, name) for space in spaces for name in getattr(space, "__all__", dir(space)) if name[0] != "_"]
    return [*LIBRARY, *(found for space, name in names if inspect.isfunction(found := getattr(space, name)))]


def test_wrong_arguments_never_reach_the_compilers_insides():
    @cuda.jit
    def kernel(function, choices, a):
        things = (a, a[0], cuda.laneid, 2, None, "text", (a[0], a[1]), cuda.half2(a[0], 1), ())
        function(*[things[index] for index in choices()])

    random = np.random.default_rng(0)
    for function, count in itertools.product(intrinsics(), (1, 2, 3)):
        choices = random.integers(0, 9, count).tolist()
        try:
            kernel.specialize(function, lambda choices=choices: choices, np.zeros(2, np.float32))
        except gpusim.CompileError as error:
            assert error.finding.help


def test_a_bug_in_the_compiler_is_not_blamed_on_the_kernel(apply, monkeypatch):
    monkeypatch.setattr("gpusim.cuda.mathlib.trigonometry._SIN_SERIES", [])
    with pytest.raises(IndexError) as caught:
        apply(lambda x: math.sin(x), [1.0])
    assert "bug in gpusim" in caught.value.__notes__[0]


def test_an_error_in_a_device_function_names_its_caller(load):
    module = load("def half(a):\n    return a[0.5]\n@cuda.jit\ndef kernel(a):\n    half(a)\n")
    with pytest.raises(gpusim.CompileError, match=r"(?s)homework.py:5:12.*called from .*homework.py:8:5"):
        module.kernel[1, 1](np.zeros(1))


@pytest.mark.parametrize(
    ("encoding", "newline", "word"),
    [("utf-8", "\r\n", "é"), ("utf-8-sig", "\n", "核"), ("gbk", "\r\n", "核"), ("latin-1", "\n", "é")],
)
def test_source_files_in_any_encoding(load, capsys, encoding, newline, word):
    text = f"@cuda.jit\ndef {word}(a):\n\t{word} = '{word}'; print({word}, a[0]); a[1] = 2\n"
    kernel = getattr(load(text, encoding, newline, f"# coding: {encoding.removesuffix('-sig')}"), word)
    kernel[1, 1](np.ones(2, int))
    assert capsys.readouterr().out == f"{word} 1\n"
    assert kernel[1, 1].bind(np.ones(2, int)).ptx.isascii()
    with pytest.raises(gpusim.KernelError) as caught:
        kernel[1, 1](np.ones(1, int))
    place = caught.value.finding.places[-1]
    assert place.text[place.column - 1 : place.end_column - 1] == "a[1]"


CELL = "%time\nif True:\n    @cuda.jit\n    def kernel(a):\n        '''A note\nat the margin.'''\n        a[0] = 1\n"


def test_notebook_cells(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(CELL), None, CELL.splitlines(True), "<cell-1>"))
    exec(compile(CELL.replace("%time", ""), "<cell-1>", "exec"), names := {"cuda": cuda})
    names["kernel"][1, 1](a := np.zeros(1))
    assert a[0] == 1


def test_missing_source():
    exec(compile(CELL.replace("%time", ""), "<nowhere>", "exec"), names := {"cuda": cuda})
    with pytest.raises(gpusim.CompileError, match="source of `kernel`"):
        names["kernel"][1, 1](np.zeros(1))


def test_a_changed_global_is_reported_once(load):
    module = load("SIZE = 1\n@cuda.jit\ndef kernel(a):\n    a[0] = SIZE\n")
    module.kernel[1, 1](a := np.zeros(1))
    module.SIZE = 10
    with pytest.warns(gpusim.KernelWarning, match="`SIZE` was 1 when the kernel was compiled, and is now 10"):
        module.kernel[1, 1](a)
    module.kernel[1, 1](a)
    assert a[0] == 1


def test_print(apply, capsys):
    def function(n, x):
        print("lane", n, x, n > 0, (n, 2), f"{x:6.2f}|{n:#x}|{n=}|100%", sep=", ")
        return 0

    apply(function, [0, 255], np.float16([0.5, -2]))
    assert capsys.readouterr().out.splitlines() == [
        "lane, 0, 0.500000, False, (0, 2),   0.50|0|n=0|100%",  # A GPU formats it as C does, where 0 gets no 0x.
        "lane, 255, -2.000000, True, (255, 2),  -2.00|0xff|n=255|100%",
    ]


def test_print_short_tuples(apply, capsys):
    def function(n):
        print((), (n,), ((), n))
        return 0

    apply(function, [3])
    assert capsys.readouterr().out == "() (3,) ((), 3)\n"


@pytest.mark.parametrize(("n", "words"), [(1, "n != 1: not one"), (2, "raise ValueError"), (3, "tuple's index")])
def test_assertions(apply, n, words):
    def function(n):
        assert n != 1, "not one"
        if n == 2:
            raise ValueError("two")
        return (5, 6)[n]

    with pytest.raises(gpusim.KernelError, match=words):
        apply(function, [0, n])
