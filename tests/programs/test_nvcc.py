"""`gpusim nvcc`, as a course's Makefile uses it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpusim.gpus import GPUS
from gpusim.programs import nvcc_command

MAKEFILE = """NVCC = nvcc
FLAGS = -O2 -std=c++17 -gencode arch=compute_35,code=sm_35 -Xcompiler -Wall,-fPIC
program: main.o library.a
\t$(NVCC) $(FLAGS) -dlink main.o library.a -o linked.o
\t$(NVCC) $(FLAGS) -o $@ main.o linked.o library.a -lcudart -lm
library.a: other.o
\t$(NVCC) -lib $^ -o $@
%.o: %.cu
\t$(NVCC) $(FLAGS) -dc $< -o $@
"""
MAIN = r"""#include <cstdio>
extern __device__ float twice(float);
extern __device__ int counter;
extern __constant__ float scale;
static __device__ __noinline__ int own() { return 1; }
__global__ void first(float* x) { x[threadIdx.x] = twice(scale) + own(); counter++; printf("first %g\n", x[0]); }
__global__ void second();

int main(int count, char**) {
    float *x, three = 3;
    cudaMalloc(&x, count > 1 ? 1 : sizeof(float));
    cudaMemcpyToSymbol(scale, &three, sizeof three);
    first<<<1, 1>>>(x);
    second<<<1, 1>>>();
    cudaThreadSynchronize();
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    printf("overlap %d, clock %d\n", properties.deviceOverlap, properties.clockRate);
    cudaFree(x);
}
"""
OTHER = r"""#include <cstdio>
__device__ int counter = 5;
__constant__ float scale;
static __device__ __noinline__ int own() { return 2; }
__device__ float twice(float x) { return own() * x; }
__global__ void second() { printf("second %d\n", __shfl(counter, 0)); }
"""
PRINTED = "first 7\nsecond 6\noverlap 1, clock 1980000\n"


@pytest.fixture
def project(tmp_path):
    for name, text in {"Makefile": MAKEFILE, "main.cu": MAIN, "other.cu": OTHER}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make")
@pytest.mark.slow
def test_a_makefile_builds_an_executable_that_runs_on_the_simulator(project, environment):
    def run(*words):
        return subprocess.run(words, cwd=project, env=environment, capture_output=True, text=True, check=False)

    made = run("make", f"NVCC={sys.executable} -m gpusim nvcc")
    assert made.returncode == 0, made.stderr
    for hint in ("no longer compiles for sm_35", "`cudaThreadSynchronize`", "`clockRate`", "`__shfl`"):
        assert hint in made.stderr

    ran = run("./program")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, PRINTED, "")
    ran = run("./program", "too small")
    assert ran.returncode == 1
    assert "error[out-of-bounds]" in ran.stderr


@pytest.mark.slow
def test_run_links_device_code_across_files_without_being_asked(command, project):
    assert command("run", "main.cu", "other.cu", cwd=project).stdout == PRINTED


def test_a_failed_compilation_shows_the_compilers_own_words(command, tmp_path):
    (tmp_path / "a.cu").write_text("int main() { missing; }")
    ran = command("nvcc", "a.cu", cwd=tmp_path)
    assert ran.returncode == 2
    assert 'a.cu(1): error: identifier "missing" is undefined' in ran.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / "a.cu"]


def test_other_phases_are_the_real_nvccs(command, tmp_path):
    assert "release 13.0" in command("nvcc", "--version").stdout
    command("nvcc", "-ptx", Path(__file__).with_name("behaviours.cu"), "-o", "a.ptx", "--gpu", "a100", cwd=tmp_path)
    assert ".target sm_80" in (tmp_path / "a.ptx").read_text()


@pytest.mark.parametrize(
    ("words", "architecture", "hints"),
    [
        ("", "90a", 0),
        ("-arch=native", "90a", 0),
        ("-arch=sm_90", "90", 0),
        ("-arch=sm_90 -gencode arch=compute_90a,code=sm_90a", "90a", 0),
        ("-arch=sm_100a", "90a", 1),
        ("-arch sm_80", "80", 0),
        ("--gpu-architecture=sm_52", "90a", 1),
        ("-arch=sm_120", "90a", 1),
        ("-gencode arch=compute_75,code=sm_75 -gencode=arch=compute_86,code=sm_86 -arch=sm_100", "86", 0),
    ],
)
def test_the_architecture_is_the_one_that_a_driver_would_choose(words, architecture, hints):
    asked = nvcc_command.parse(words.split())
    assert (asked.architecture(GPUS["h100"]), len(asked.architecture_hints(GPUS["h100"]))) == (architecture, hints)


def test_only_the_headers_refusal_raises_the_standard():
    refusal = "error: #error libcu++ requires at least C++ 17. Define CCCL_IGNORE_DEPRECATED_CPP_DIALECT"
    old = nvcc_command.parse(["a.cu", "--std=c++11", "-O2"])
    assert old.with_newer_standard(refusal).options == ["-std", "c++17", "-O", "2"]
    assert old.with_newer_standard('a.cu(1): error: identifier "missing" is undefined') is None
    assert nvcc_command.parse(["a.cu"]).with_newer_standard(refusal) is None


@pytest.mark.slow
def test_a_standard_too_old_for_nvidias_headers_builds_with_a_hint(command, tmp_path):
    (tmp_path / "a.cu").write_text("#include <thrust/version.h>\nint main() {}")
    ran = command("nvcc", "-std=c++11", "-c", "a.cu", cwd=tmp_path)
    assert ran.returncode == 0 and "so this was built as C++17" in ran.stderr
