"""`.ipynb` files on the command line, and `%load_ext gpusim` in a real IPython."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpusim
from gpusim.programs import toolchain
from gpusim.standins.notebooks.translation import to_python

needs_nvcc = pytest.mark.skipif(not toolchain.is_available(), reason="needs the extra `cuda` and a C++ compiler")
KERNEL = """%%time
import numpy as np
from numba import cuda

@cuda.jit
def number(x):
    x[cuda.threadIdx.x] = cuda.threadIdx.x + 10
x = np.zeros(4, np.int32)"""
PROGRAM = r"""#include <cstdio>
__global__ void greet(int* x) { printf("kernel %d\n", x[WHICH]); }
int main(int argc, char** argv) {
    int* x;
    cudaMalloc(&x, 4 * sizeof(int));
    cudaMemset(x, 0, 4 * sizeof(int));
    printf("host %s\n", argv[1]);
    greet<<<1, 1>>>(x + (argc > 2));
    cudaDeviceSynchronize();
    cudaFree(x);
}"""


def notebook(*cells, name="book.ipynb", language="python"):
    """A cell of text comes first, so the first of `cells` is cell 2."""
    code = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in cells]
    metadata = {"kernelspec": {"language": language}}
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(
        json.dumps({"cells": [{"cell_type": "markdown", "source": "# A"}, *code], "metadata": metadata})
    )
    return name


def test_every_command_takes_a_notebook_and_points_into_its_cells(cli):
    book = notebook(KERNEL, "%time number[1, 4](x)\nx")
    expected = {
        ("run",): "array([10, 11, 12, 13], dtype=int32)",
        ("check",): "No findings in 1 launch of number",
        ("step",): "book.ipynb:cell 2:7  x[cuda.threadIdx.x] =",
        ("why", "x[2]"): "stored at book.ipynb:cell 2:7 by thread 2",
        ("profile",): "number",
        ("ptx",): ".entry",
        ("step", "--html", "page.html"): "Saved page.html",
    }
    for (command, *more), text in expected.items():
        status, printed = cli(command, book, *more)
        assert (status, text in printed) == (0, True), printed
    assert "cuda.threadIdx.x" in Path("page.html").read_text("utf-8")


def test_a_fault_and_a_mistake_name_their_cell_and_line(cli):
    status, printed = cli("run", notebook(KERNEL, "number[1, 5](x)"))
    assert status == 1 and "--> book.ipynb:cell 2:7" in printed and "7 |     x[cuda.threadIdx.x] =" in printed
    status, printed = cli("run", notebook("a = 1", "%matplotlib inline\na / 0", "print('not reached')"))
    assert status == 2 and 'book.ipynb:cell 3", line 2' in printed and "a / 0" in printed and "reached" not in printed


@pytest.mark.skipif(sys.platform == "win32", reason="its commands are a Unix shell's")
def test_magics_and_shell_commands_work_in_the_notebooks_folder_and_leave_no_trace(cli, monkeypatch):
    monkeypatch.setenv("COLOUR", "none")
    book = notebook(
        "%%writefile helper_of_the_book.py\nVALUE = 6",
        "!pip install -q \\\n  anything\n%load_ext wurlitzer\n%env COLOUR=red\nimport helper_of_the_book as h",
        "for n in (h.VALUE, 7):\n    !echo shell {n} $n $COLOUR\nlisting = !ls *.py\nlen?\ndisplay(listing)",
        "import asyncio\nawait asyncio.sleep(0, 'awaited')",
        "'hidden';",
        name="my notes/é.ipynb",
    )
    before = Path.cwd(), sys.modules["__main__"], os.environ.get("MPLBACKEND")
    status, printed = cli("run", book)
    assert (Path.cwd(), sys.modules["__main__"], os.environ.get("MPLBACKEND")) == before
    assert status == 0 and printed.startswith("shell 6 6 red\nshell 7 7 red\n['helper_of_the_book.py']\n'awaited'\né")
    assert "anything` is left out" in printed and "not checked: any kernels that the notebook's shell" in printed


def test_what_only_looks_like_a_magic_is_kept():
    code = 'text = """\n%d\n!x\n"""\nrest = (7\n% 4\n!= 3)'
    assert to_python(f"!echo it's\n{code}", "cell").partition("\n")[2] == code


def test_timeit_runs_once_and_gives_the_predicted_time(cli):
    book = notebook(KERNEL, "d = cuda.to_device(x)\n%timeit -n 100 -r3 number[1, 4](d)", "%%timeit\nx.sum()")
    with gpusim.capture() as launches:
        status, printed = cli("run", book)
    predicted, on_cpu, *_ = printed.splitlines()
    assert (status, len(launches)) == (0, 1) and "it gave the GPU no work" in on_cpu
    assert 1 <= float(predicted.partition(" μs per loop (predicted")[0]) / gpusim.predict(launches[0]).microseconds < 5


@pytest.mark.parametrize("text", ["", "[1]", '{"cells": [{}]}', '{"worksheets": []}', "[" * 100_000], ids=len)
def test_a_file_that_is_no_notebook_is_refused(cli, text):
    Path("bad.ipynb").write_text(text)
    status, printed = cli("run", "bad.ipynb")
    assert status == 2 and "not a notebook in Jupyter's format 4" in printed


def test_what_needs_jupyter_is_refused_by_name(cli):
    assert "`%%cython` needs IPython" in cli("run", notebook("%%cython\nx = 1"))[1]
    assert "is in julia" in cli("run", notebook("1", language="julia"))[1]
    assert "SyntaxError" in cli("run", notebook("x = = 1"))[1]


@pytest.fixture
def ipython(tmp_path):
    """Runs cells in IPython, in a process of its own. Returns all that they print."""
    pytest.importorskip("IPython")
    driver = "import sys, IPython\nshell = IPython.InteractiveShell(colors='nocolor')\n"
    driver += "for cell in sys.argv[1:]: shell.run_cell(cell, store_history=True)"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}

    def run(*cells):
        command = [sys.executable, "-c", driver, *cells]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT, text=True)

    return run


@pytest.mark.slow
def test_the_extension_holds_until_it_is_unloaded(ipython):
    state = "(list(sys.meta_path), ip.system, ip.find_line_magic('timeit'), ip.find_cell_magic('cuda'))"
    printed = ipython(
        f"import sys\nip = get_ipython()\nbefore = {state}",
        "%load_ext gpusim",
        KERNEL.removeprefix("%%time\n"),
        "%timeit -n 100 number[1, 4](x)\nprint(x)",
        "%timeit -n 1 -r 1 x.sum()",
        "def f(local):\n    !echo {local} '$$HOME' \nf('{x}')",
        "number[1, 5](x)",
        "%unload_ext gpusim",
        f"print({state} == before, ip.custom_exceptions, 'numba' in sys.modules)",
    )
    assert "(predicted for the H100 SXM5)\n[10 11 12 13]" in printed and "of 1 run, 1 loop each" in printed
    assert "\n{x} $" in printed and printed.endswith("True () False\n")
    assert "error[out-of-bounds]" in printed and "x[cuda.threadIdx.x] =" in printed and "Traceback" not in printed


@needs_nvcc
@pytest.mark.slow
def test_a_cuda_cell_in_ipython_prints_its_output_and_then_its_findings(ipython):
    line = "%%cuda -c '-DWHICH=3' -- one"
    printed = ipython("%load_ext gpusim", f"{line}\n{PROGRAM}", f"{line} two\n{PROGRAM}")
    assert printed.startswith("host one\nkernel 0\nhost one\nerror[out-of-bounds]") and "cell.cu:3" in printed


@needs_nvcc
@pytest.mark.slow
def test_a_notebooks_programs_are_checked_by_the_command(cli):
    book = notebook(
        f"%%cuda -DWHICH=0 -- cell\n{PROGRAM}",
        f"%%writefile a.cu\n{PROGRAM}",
        "!nvcc -DWHICH=3 a.cu -o a && ./a file\n!./a file again",
    )
    status, printed = cli("check", book)
    assert status == 1 and "--> a.cu:2" in printed and "1 finding in 3 launches of greet" in printed


def test_only_the_installs_of_a_shell_cell_are_left_out(cli):
    lines = ["echo one", "pip install -q 'a>=1' \\", "  b 2>&1 && echo two", "if true; then apt-get install c; fi"]
    status, printed = cli("run", notebook("\n".join(["%%bash", *lines, "pip --version > /dev/null; echo three"])))
    assert status == 0 and printed.startswith("one\ntwo\nthree\n")
    assert "`pip install -q 'a>=1' b 2>&1` is left out" in printed and "`apt-get install c` is left out" in printed


def test_a_whole_cell_may_be_indented(cli):
    status, printed = cli("run", notebook("\n    # pasted\n    for i in (1, 2):\n        print(i)", "  print(3)"))
    assert status == 0 and printed.startswith("1\n2\n3\n")
