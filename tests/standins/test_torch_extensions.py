"""`load` and `load_inline`. The slow tests share two builds; the .txt files are what an H100 printed."""

import contextlib
import io
import runpy
from pathlib import Path

import pytest

import gpusim
from gpusim.diagnostics import Finding, Label, Place, remember_source
from gpusim.programs import toolchain

torch = pytest.importorskip("torch")

from gpusim.standins.torch.extensions import building, quick_headers  # noqa: E402

SCRIPTS = Path(__file__).with_name("torch_scripts")
needs_nvcc = pytest.mark.skipif(not toolchain.is_available(), reason="needs nvcc and a C++ compiler")


def builds(test):
    return pytest.mark.slow(needs_nvcc(test))


def run(name):
    """The script's variables, its output, and gpusim's."""
    output, remarks = io.StringIO(), io.StringIO()
    with gpusim.standins(), contextlib.redirect_stdout(output), contextlib.redirect_stderr(remarks):
        return runpy.run_path(str(SCRIPTS / f"{name}.py")), output.getvalue(), remarks.getvalue()


def share_builds(patch, config):
    """They are kept between runs too, in pytest's own cache."""
    folder = config.cache.mkdir("torch-extensions")
    patch.setenv("GPUSIM_CACHE_DIR", str(folder))
    patch.setenv("TORCH_EXTENSIONS_DIR", str(folder / "sources"))


@pytest.fixture(autouse=True)
def _shared_builds(monkeypatch, pytestconfig):
    share_builds(monkeypatch, pytestconfig)


@pytest.fixture(scope="module")
def first_run(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        share_builds(patch, pytestconfig)
        return run("inline_extension")


@pytest.fixture
def module(first_run):
    with gpusim.standins():
        yield first_run[0]["module"]


@pytest.mark.parametrize("name", ["tensors", pytest.param("custom_operators", marks=pytest.mark.slow)])
def test_a_script_prints_what_it_prints_on_an_h100(name):
    assert run(name)[1] == (SCRIPTS / f"{name}.txt").read_text()


@builds
def test_an_extension_from_files_prints_what_it_prints_on_an_h100_and_its_threads_cannot_hang():
    variables, output, remarks = run("file_extension")
    assert output == (SCRIPTS / "file_extension.txt").read_text()
    assert "all of PyTorch's headers" not in remarks
    with gpusim.standins():
        assert variables["module"].in_a_thread(torch.full((1,), 7.0), False) == 7
        with pytest.raises(gpusim.InputError, match="a thread that C.. has started"):
            variables["module"].in_a_thread(torch.ones(1), True)


@builds
def test_an_inline_extension_prints_what_it_prints_on_an_h100(first_run):
    _, output, remarks = first_run
    assert output == (SCRIPTS / "inline_extension.txt").read_text()
    assert "all of PyTorch's headers" not in remarks


@builds
def test_the_second_build_comes_from_the_cache(first_run, monkeypatch):
    monkeypatch.setattr(toolchain, "started", None)
    variables, _, remarks = run("inline_extension")
    assert variables["module"] is first_run[0]["module"] and "extension" not in remarks


def on_gpu(*shape):
    return torch.zeros(*shape, device="cuda")


@builds
@pytest.mark.parametrize(
    ("call", "kind", "message", "line"),
    [
        (
            lambda m: m.number(torch.zeros(4), 4, True),
            "host-pointer",
            "`values`, which points to a CPU tensor",
            "values[",
        ),
        (lambda m: m.without_options(3), "host-pointer", "`values`, which points to a CPU tensor", "values["),
        (
            lambda m: m.row_sums(torch.ones(2, 2), 0),
            "host-pointer",
            "`matrix`, which points to a CPU tensor",
            "matrix[",
        ),
        (lambda m: m.first(on_gpu(4)), "device-pointer", "is in device memory", "x.accessor<"),
        (lambda m: m.number(on_gpu(4), 5, True), "out-of-bounds", "`values[4]`, but `values` has 4", "values["),
        (lambda m: m.row_sums(on_gpu(2, 2), 1), "out-of-bounds", "`matrix[4]`, but `matrix` has 4", "matrix["),
    ],
)
def test_a_fault_is_raised_with_the_users_names_and_lines(module, call, kind, message, line):
    with pytest.raises(gpusim.KernelError) as caught:
        call(module)
    finding = caught.value.finding
    assert finding.kind == kind and message in finding.message and line in finding.places[-1].text
    assert any(note.startswith("called from") and Path(__file__).name in note for note in finding.notes)
    module.number(x := on_gpu(2), 2, True)
    assert x.tolist() == [0, 1] and module.first(x.cpu() + 7) == 7


def in_two_streams(module, is_ordered):
    x, side = on_gpu(4), torch.cuda.Stream()
    with torch.cuda.stream(side):
        module.number(x, 4, True)
    if is_ordered:
        torch.cuda.current_stream().wait_stream(side)
    module.number(x, 4, True)


@builds
@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda m: m.number(on_gpu(4), 2000, False), "failed-launch"),
        (lambda m: m.release(on_gpu(4)), "bad-free"),
        (lambda m: m.axpy(torch.empty(4, device="cuda"), on_gpu(4), 1), "undefined-value"),
        (lambda m: in_two_streams(m, is_ordered=False), "stream-race"),
    ],
)
def test_a_hazard_is_a_warning(module, call, kind):
    with pytest.warns(gpusim.KernelWarning, match=kind):
        call(module)
    in_two_streams(module, is_ordered=True)


@builds
def test_a_captured_launch_is_like_any_other(module):
    with gpusim.capture() as launches:
        module.axpy(on_gpu(64).half(), on_gpu(64).half(), 1)
    [launch] = launches
    assert launch.name == "axpy_kernel<c10::Half>" and gpusim.check(launch) == []


@builds
def test_an_extension_needs_the_stand_ins(first_run):
    with pytest.raises(gpusim.InputError, match="inside `with gpusim.standins"):
        first_run[0]["module"].address(torch.ones(1))


@builds
def test_a_mistake_in_a_kernel_is_a_compile_error_at_its_line(capsys):
    source = "__global__ void k(float* x) {\n    x[idx] = 1;\n}"
    with gpusim.standins(), pytest.raises(gpusim.CompileError, match='"idx" is undefined') as caught:
        from torch.utils.cpp_extension import load_inline

        load_inline("typo", "", source, no_implicit_headers=True)
    assert caught.value.finding.places[0].text.strip() == "x[idx] = 1;"
    assert "`typo`: compiling cuda.cu" in capsys.readouterr().err


@builds
def test_a_call_that_is_not_modelled_is_refused_at_its_line():
    source = "#include <cuda_runtime.h>\nvoid f() {\n    cudaIpcCloseMemHandle(0);\n}"
    with gpusim.standins(), pytest.raises(gpusim.CompileError, match="`cudaIpcCloseMemHandle` is not mod") as caught:
        from torch.utils.cpp_extension import load_inline

        load_inline("shares", source, no_implicit_headers=True)
    assert caught.value.finding.places[0].line == 3


@needs_nvcc
def test_what_cannot_be_built_is_refused_by_name(tmp_path):
    with gpusim.standins():
        from torch.utils import cpp_extension

        with pytest.raises(gpusim.InputError, match="there is no file"):
            cpp_extension.load("absent", [str(tmp_path / "absent.cu")])
        with pytest.raises(gpusim.InputError, match="cannot be 'a-b'"):
            cpp_extension.load_inline("a-b", "", "// nothing")
        with pytest.raises(gpusim.InputError, match="ahead of time"):
            cpp_extension.CUDAExtension("a", ["a.cu"])


@needs_nvcc
def test_a_stopped_build_ends_its_compilers_and_starts_no_more(tmp_path):
    with toolchain.started(["sleep", "60"], tmp_path / "one") as process, toolchain.all_stopped_in(tmp_path):
        assert process.wait() < 0
        with pytest.raises(gpusim.InputError, match="stopped"):
            toolchain.run(["true"], tmp_path / "two")
    with pytest.raises(gpusim.InputError, match="was killed"):  # So it is not taken for a compile error.
        toolchain.run(["sh", "-c", "kill -9 $$"], tmp_path)


def quick_headers_for(tmp_path, code):
    (tmp_path / "own.h").write_text("auto y = torch::cumsum(x, 0);")
    (tmp_path / "a.cu").write_text(code)
    return quick_headers.for_source(tmp_path / "a.cu", [])


def test_the_quick_headers_have_what_a_file_and_its_own_headers_name(tmp_path):
    made = quick_headers_for(tmp_path, '#include "own.h"\nauto z = torch::zeros({1}).flip(0); // torch::ones')
    operators, tensor = made["ATen/Functions.h"], made["ATen/core/TensorBody.h"]
    assert " zeros(" in operators and " cumsum(" in operators and " ones(" not in operators
    assert "Tensor::flip(" in tensor and "Tensor::roll(" not in tensor
    assert "Exceptions.h" not in made["torch/python.h"]
    assert quick_headers_for(tmp_path, "auto z = torch::nn::Linear(1, 1);") is None


@pytest.mark.parametrize(
    ("line", "could"), [(1, True), (3, False), (4, True), (6, True)], ids=["outside", "typo", "PyTorch's", "host"]
)
def test_only_an_error_in_a_plain_line_of_a_kernel_is_surely_the_users(line, could):
    text = "Foo a;\n__global__ void k() { if (1) {}\nx[i] = 1;\nat::foo(x);\n}\nvoid f() { foo(x); }"
    remember_source("typo.cu", text)
    assert quick_headers.could_explain(Finding("compile", "undefined", (Label(Place("typo.cu", line)),))) is could


def test_only_the_hosts_optimisation_is_dropped():
    words = building.words_of(["-O3 -Xptxas -O1 -Xcompiler -O3", "-Xcompiler=-O2", "-DA='b c'", "--use_fast_math"])
    assert building.without_host_optimisation(words) == ["-Xptxas", "-O1", "-DA=b c", "--use_fast_math"]
