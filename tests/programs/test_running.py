"""A program as a target of the commands: its streams and status, its builds, and how it ends."""

import json
import re
import sys
from pathlib import Path

import pytest

from gpusim.diagnostics import InputError
from gpusim.programs import builds, toolchain

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
VECTOR_ADD = ROOT / "examples" / "vector_add.cu"
BEHAVIOURS = Path(__file__).with_name("behaviours.cu")


def write(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)


def test_standard_output_is_the_programs_own(command):
    ran = command("run", VECTOR_ADD)
    assert (ran.returncode, ran.stdout) == (0, "sum[999] = 2997\n")
    assert "add: grid (4, 1, 1), block (256, 1, 1)" in ran.stderr


def test_the_readme_shows_what_the_example_prints(command):
    ran = command("run", "examples/vector_add.cu")
    assert f"$ gpusim run examples/vector_add.cu\n{ran.stdout}{ran.stderr}```" in (ROOT / "README.md").read_text()


def test_a_program_gets_its_arguments_and_input_and_keeps_its_status(command):
    ran = command("run", BEHAVIOURS, "--", "echo", "two words", "--json", "-h", input="7\n")
    assert (ran.returncode, ran.stdout) == (7, "[two words][--json][-h] read 7\n")


def test_with_json_the_programs_output_goes_to_standard_error(command):
    ran = command("run", VECTOR_ADD, "--json")
    assert [launch["kernel"] for launch in json.loads(ran.stdout)["launches"]] == ["add"]
    assert "sum[999] = 2997" in ran.stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["why", "sum[3]"], "9 = a[3] (3) + b[3] (6)"),
        (["why", "d_sum[3]"], "d_sum[3] = 9 (float32)"),
        (["step", "--block", 2, "--step", 2], "i:int in each lane"),
        (["step", "sum[300]"], "debug build  block 1 of 4  warp 1 of 8  lane 12"),
        (["profile", "--counters"], "load sectors (ideal)   250 (250)"),
        (["tiles"], "sum is 1 x 1000, and each block writes 1 x 256"),
        (["ptx"], ".target sm_90a"),
    ],
)
def test_the_other_commands_take_a_program(command, words, expected):
    ran = command(words[0], VECTOR_ADD, *words[1:])
    assert expected in ran.stdout, ran.stderr


def test_an_array_within_a_struct_goes_by_the_hosts_name(command):
    ran = command("why", BEHAVIOURS, "m.elements[5]", "--kernel", "number", "--", "struct")
    assert "m.elements[5] = 2.5 (float32)" in ran.stdout, ran.stderr


def test_the_chosen_gpu_is_what_the_program_sees_and_is_built_for(command):
    assert command("run", BEHAVIOURS, "--gpu", "a100", "--", "architecture").stdout == "8.0 800\n"


def test_with_a_grid_one_kernel_runs_and_main_does_not(command):
    ran = command("run", VECTOR_ADD, "--grid", 1, "--block", 4, "ones:4", "ones:4", "zeros:4", 4)
    assert "[2, 2, 2, 2]" in ran.stdout
    assert "2997" not in ran.stdout
    assert re.search("`main` in .* is not run", ran.stderr)


def test_ptx_shows_a_kernel_that_the_program_never_launches(command):
    assert ".entry _Z4spin" in command("ptx", BEHAVIOURS, "--kernel", "spin", "--", "struct").stdout


def test_several_files_are_linked_and_only_a_change_builds_again(command, tmp_path, build_cache):
    (tmp_path / "with h").mkdir()
    write(tmp_path / "with h", size_h="#define SIZE 3\n")
    write(
        tmp_path,
        main_cpp='#include <cstdio>\nint scaled();\nint main() { printf("%d\\n", scaled()); }\n',
        kernel_cu='#include "size.h"\n__managed__ int x;\n__global__ void k() { x = SIZE * growth; }\n'
        "int scaled() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return x; }\n",
    )

    def run():
        return command("run", "kernel.cu", "main.cpp", "-Iwith h", "-Dgrowth=2", cwd=tmp_path).stdout

    def built():
        return {(file.name, file.stat().st_mtime_ns) for file in (build_cache / "programs").iterdir()}

    assert run() == "6\n"
    before = built()
    assert (run(), built()) == ("6\n", before)
    write(tmp_path / "with h", size_h="#define SIZE 4\n")
    assert run() == "8\n"


def test_a_syntax_error_in_host_code_is_shown_at_its_line(command, tmp_path):
    write(tmp_path, a_cu="__global__ void k() {}\nint main() {\n    int x = ;\n}\n")
    ran = command("check", "a.cu", cwd=tmp_path)
    assert ran.returncode == 2
    assert "a.cu:3" in ran.stderr


def test_an_unknown_call_is_refused_by_name_at_the_build(command, tmp_path):
    write(tmp_path, a_cu='#include <cstdio>\nint main() {\n    puts("ran");\n    cudaIpcCloseMemHandle(0);\n}\n')
    ran = command("run", "a.cu", cwd=tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "`cudaIpcCloseMemHandle` is not modelled" in ran.stderr
    assert "a.cu:4" in ran.stderr


def test_thrust_cub_and_curand_run_from_their_headers_without_findings(command):
    ran = command("check", Path(__file__).with_name("header_libraries.cu"), "--strict")
    assert (ran.returncode, ran.stdout) == (0, "sorted 1, sum 499500, block sum 2016, uniform 1\n"), ran.stderr


@pytest.mark.parametrize(
    ("name", "encoding", "remedy"), [("$(touch ran).cu", "utf-8", "rename"), ("a.cu", "utf-16", "save it as UTF-8")]
)
@pytest.mark.parametrize("word", ["run", "nvcc"])
def test_a_file_that_nvcc_would_misread_is_refused(command, tmp_path, word, name, encoding, remedy):
    (tmp_path / name).write_text("int main() {}", encoding)
    ran = command(word, name, cwd=tmp_path)
    assert (ran.returncode, list(tmp_path.iterdir())) == (2, [tmp_path / name])
    assert remedy in ran.stderr


def test_a_definition_stays_text(command, tmp_path):
    write(tmp_path, a_cu="#include <cstdio>\nint main() { puts(TEXT); }\n")
    assert command("run", "a.cu", '-DTEXT="a,b; (c) *"', cwd=tmp_path).stdout == "a,b; (c) *\n"
    assert "put that definition in a header" in command("run", "a.cu", '-DTEXT="$HOME"', cwd=tmp_path).stderr


def test_a_template_goes_by_its_plain_name_too(command):
    for name in ("number", "number<float>", "shapes::number< float >"):
        assert (
            "1 launch of shapes::number<float>" in command("check", BEHAVIOURS, "--kernel", name, "--", "struct").stderr
        )


def test_a_shortened_kernel_name_and_a_c_file_lose_no_finding(in_process, tmp_path):
    write(
        tmp_path,
        a_cu="""template <class T> __global__ void total(T* x) {
    T sum;
    for (int i = 0; i < 4; i++) sum += x[i];
    x[0] = sum;
}
extern "C" void release(void*);
int main() {
    float* x;
    cudaMallocManaged(&x, 16);
    total<<<1, 1>>>(x);
    release(x);
}
""",
        b_c="#include <cuda_runtime.h>\nvoid release(void* x) {\n    cudaFree(x);\n    cudaFree(x);\n}\n",
    )
    report = json.loads(in_process("check", tmp_path / "a.cu", tmp_path / "b.c", "--kernel", "total", "--json").stdout)
    found = [(finding["kind"], finding["places"][-1]["line"]) for finding in report["findings"]]
    assert found == [("undefined-value", 4), ("double-free", 4)]


def test_a_missing_host_compiler_gets_its_remedy(command, tmp_path):
    ran = command("run", VECTOR_ADD, PATH=str(tmp_path))
    assert ran.returncode == 2
    assert "sudo apt install g++" in ran.stderr


@pytest.mark.parametrize(("platform", "remedy"), [("darwin", "dev container"), ("win32", "WSL")])
def test_another_system_gets_its_remedy(monkeypatch, platform, remedy):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(InputError, match=remedy):
        toolchain.toolkit()


@pytest.mark.parametrize(
    ("text", "defines"),
    [
        ("int main() {}", True),
        ("auto main(int argc,\n char** argv) -> int\n{", True),
        ("// int main() {}\n/* int main() {} */", False),
        ('const char* s = "int main() {}";', False),
        ("int main(); int domain() {}", False),
    ],
)
def test_a_program_is_a_file_that_defines_main(tmp_path, text, defines):
    write(tmp_path, a_cu=text)
    assert builds.defines_main(tmp_path / "a.cu") == defines


def test_the_stepper_enters_a_device_function_in_another_file(command, tmp_path):
    (tmp_path / "half.cu").write_text("__device__ float half_of(float v) {\nfloat w = v / 2;\nreturn w;\n}\n")
    (tmp_path / "main.cu").write_text(
        "__device__ float half_of(float);\n__global__ void k(float* x) { x[0] = half_of(3); }\n"
        "int main() { float* x; cudaMalloc(&x, 4); k<<<1, 1>>>(x); cudaDeviceSynchronize(); }\n"
    )
    shown = command("step", "main.cu", "half.cu", "--break", "half.cu:2", cwd=tmp_path).stdout
    assert "half.cu:2 in half_of  called from main.cu:2" in shown
    assert "w = 3 / 2 = 1.5" in shown


def test_a_program_that_checks_a_skipped_launch_is_told_how_to_profile_the_rest(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr("gpusim.cli.script_profiles.BUDGET", 0)
    (source := tmp_path / "a.cu").write_text("""
        __global__ void first(int* x) { *x = 1; }
        __global__ void second(int* x) { *x = 2; }
        template <class T> void allocate(T& pointer) { cudaMallocManaged(&pointer, 4); }
        int main() {
            int *x, *pinned;
            allocate(x);
            cudaMallocHost(&pinned, 4);
            first<<<1, 1>>>(x);
            cudaDeviceSynchronize();
            if (*x != 1) return 3;
            second<<<1, 1>>>(x);
            cudaDeviceSynchronize();
        }""")
    assert "a.cu exited with 3, perhaps for lack of those results" in in_process("profile", source).stderr
    assert "or give --run-all" in in_process("profile", source, "--kernel", "second").stderr
    assert "second on the H100" in in_process("profile", source, "--kernel", "second", "--run-all").stdout

    leak = in_process("run", source).stderr
    assert "`pinned` is never freed" in leak and "`managed memory`" not in leak
    assert "help: call `cudaFree` and `cudaFreeHost`\n" in leak


def test_a_child_graph_is_copied_and_runs_between_its_neighbours(in_process, tmp_path):
    (source := tmp_path / "a.cu").write_text("""
        #include <cstdio>
        __device__ int digits;
        __global__ void append(int digit) { digits = 10 * digits + digit; }
        cudaGraphNode_t add(cudaGraph_t graph, cudaGraphNode_t after, int digit) {
            void* arguments[] = {&digit};
            cudaKernelNodeParams launch = {(void*)append, 1, 1, 0, arguments};
            cudaGraphNode_t node;
            cudaGraphAddKernelNode(&node, graph, &after, after != nullptr, &launch);
            return node;
        }
        int main(int argc, char**) {
            bool is_unordered = argc > 1;
            cudaGraph_t parent, child;
            cudaGraphCreate(&parent, 0);
            cudaGraphCreate(&child, 0);
            cudaGraphNode_t first = add(parent, nullptr, 1), last = add(child, add(child, nullptr, 2), 3), middle;
            cudaGraphAddChildGraphNode(&middle, parent, &first, is_unordered ? 0 : 1, child);
            add(child, last, 9);
            cudaGraphDestroy(child);
            add(parent, middle, 4);
            cudaGraphExec_t instance;
            cudaGraphInstantiate(&instance, parent, 0);
            cudaGraphLaunch(instance, 0);
            int result;
            cudaMemcpyFromSymbol(&result, digits, 4);
            printf("%d", result);
        }""")
    ran = in_process("run", source)
    assert (ran.returncode, ran.stdout) == (0, "1234")
    assert "stream-race" in in_process("run", source, "--", "unordered").stderr


def test_a_launch_from_before_a_non_blocking_stream_is_named_as_unchecked(in_process, tmp_path):
    (source := tmp_path / "a.cu").write_text("""
        __device__ int count;
        __global__ void increment() { count += 1; }
        int main(int argc, char**) {
            increment<<<1, 1>>>();
            if (argc > 1) cudaDeviceSynchronize();
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            increment<<<1, 1, 0, stream>>>();
            cudaDeviceSynchronize();
        }""")
    assert "not checked: races with the launches" in in_process("run", source).stderr
    assert "not checked" not in in_process("run", source, "--", "wait").stderr
