"""cuBLAS and cuRAND: what a GPU cannot show. Their results and statuses are in recorded/."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from gpusim.programs import toolchain

pytestmark = pytest.mark.slow
PROGRAM = Path(__file__).with_name("libraries.cu")
MISTAKES = {
    "too_large": "error[out-of-bounds]: `cublasSgemm` reads its `A` in bytes 0 to 79 of `d_a`, which has only 64 bytes",
    "host_matrix": "error[host-pointer]: `cublasSgemv` reads its `A` through a pointer to the host's memory",
    "freed": "error[use-after-free]: `cublasSscal` reads its `x` in `d_a`, which has been freed",
    "misaligned": "error[misaligned]: `cublasSscal` reads its `x` at an address that is no multiple of 4",
    "device_alpha": "error[device-pointer]: `cublasSscal` uses its `alpha` on the host, but `d_b` is in device memory",
    "host_alpha": "error[host-pointer]: `cublasSscal_v2` reads its `alpha` through a pointer to the host's memory",
    "host_list": "error[host-pointer]: `cublasSgemmBatched` reads its `Aarray` through a pointer to the host's memory",
    "unwritten": "warning[undefined-value]: `cublasSgemm` reads 16 elements of its `C` that nothing wrote",
    "gaps": (
        "warning[undefined-value]: `cublasSasum` reads 4 elements of its `x` that nothing wrote, such as `d_new[1]`"
    ),
    "in_place": "warning[race]: `cublasSgemm` writes `C` over a matrix that it multiplies",
    "leading": "warning[failed-call]: `lda` is 2, but must be at least 4",
    "swapped_copy": "warning[copy-direction]: ",
    "streams": "warning[stream-race]: ",
    "no_wait": "warning[missing-sync]: ",
    "random_bytes": "error[out-of-bounds]: `curandGenerateUniform` writes its `outputPtr` in bytes 0 to 255 of `d_new`",
    "random_host": "error[host-pointer]: `curandGenerateUniform` writes its `outputPtr` through a pointer to the host",
    "random_odd": "warning[failed-call]: XORWOW makes normal numbers in pairs, so it cannot make 15",
    "random_streams": "warning[stream-race]: ",
}


@pytest.fixture
def run(in_process):
    return lambda *arguments: in_process("run", PROGRAM, "--", *arguments)


def headings(report):
    return re.findall(r"^(?:error|warning|hint)\[.*", report, re.MULTILINE)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_reported_at_its_line(run, name):
    line = next(n for n, text in enumerate(PROGRAM.read_text().splitlines(), 1) if text.endswith(f"// {name}"))
    ran = run(name)
    assert headings(ran.stderr), ran.stderr
    assert all(heading.startswith(MISTAKES[name]) for heading in headings(ran.stderr)), ran.stderr
    assert re.search(rf"--> \S*libraries.cu:{line}\b", ran.stderr), ran.stderr
    assert ran.returncode == 1


@pytest.mark.parametrize("name", MISTAKES)
def test_its_repaired_twin_is_silent(run, name):
    ran = run(name, "fixed")
    assert (ran.returncode, headings(ran.stderr)) == (0, []), ran.stderr


def test_a_fault_shows_when_the_host_waits_and_then_in_the_librarys_statuses(run):
    assert run("after_fault").stdout == "0 cudaErrorIllegalAddress 13 11\n"


def test_registered_host_memory_can_be_an_operand(run):
    assert run("registered").stdout == "1 2 5 5\n"


def test_quasi_random_generators_are_refused_by_name(run):
    ran = run("sobol")
    assert "quasi-random (Sobol) generators are not modelled" in ran.stderr
    assert ran.returncode == 2


def test_each_library_says_once_that_it_is_a_stand_in(run):
    report = run("repeated").stderr
    assert (report.count("cuBLAS is a stand-in"), report.count("cuRAND is a stand-in")) == (1, 1)


def test_random_numbers_go_on_within_a_run_and_repeat_between_runs(run):
    sums = run("repeated").stdout
    assert len(set(sums.split())) == 3
    assert run("repeated").stdout == sums


@pytest.mark.parametrize(("index", "precision"), [(0, 11), (1, 8), (2, 24), (3, 53)], ids=["f16", "bf16", "f32", "f64"])
def test_a_product_is_the_exact_one_rounded_once(run, index, precision):
    lines = run("products").stdout.splitlines()[4 * index :][:4]
    a, b, old, new = (np.array([Fraction(float.fromhex(word)) for word in line.split()]) for line in lines)
    a, b = a.reshape(5, 37), b.reshape(4, 37)  # Read by rows, a column-major matrix is its own transpose.
    exact = Fraction(3, 4) * (b @ a.T).ravel() - Fraction(3, 2) * old
    half_ulp = np.ldexp(1.0, np.frexp(exact.astype(float))[1] - precision - 1)
    error_of_the_wide_sum = 2.0**-58 if precision == 53 else 2.0**-47
    assert (abs(new - exact).astype(float) <= half_ulp + error_of_the_wide_sum).all()


def test_the_header_works_from_c_and_cpp(command, tmp_path):
    (tmp_path / "version.c").write_text(
        "#include <cublas_v2.h>\nint version(void) { int v; cublasGetVersion(0, &v); return v; }\n"
    )
    (tmp_path / "main.cpp").write_text(
        '#include <cublas_v2.h>\nextern "C" int version();\nint main() { return version() != CUBLAS_VERSION; }\n'
    )
    ran = command("run", tmp_path / "main.cpp", tmp_path / "version.c")
    assert ran.returncode == 0, ran.stderr


def test_the_header_declares_exactly_the_calls_that_are_answered(tmp_path):
    from gpusim.programs.api import CALLS

    folders = [f"-I{toolchain.OUR_HEADERS}", f"-I{toolchain.toolkit() / 'include'}"]
    header = str(toolchain.OUR_HEADERS / "cublas_v2.h")
    _, text = toolchain.run([toolchain.host_compiler(), "-E", "-x", "c++", *folders, header], tmp_path)
    assert set(re.findall(r"\b(cublas\w+)\(", text)) == {name for name in CALLS if name.startswith("cublas")}
