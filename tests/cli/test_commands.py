import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import gpusim
import kernels_py
from gpusim.nvrtc import compiler
from tests.helpers import HARDWARE, PORTS, normal, same_bits

ROOT = Path(__file__).parents[2]
SCRIPT = """import sys
import numpy as np
from numba import cuda

@cuda.jit
def fill(x):
    x[cuda.grid(1)] = cuda.grid(1)

@cuda.jit
def reverse(x):
    s = cuda.shared.array(64, np.float32)
    s[cuda.threadIdx.x] = x[cuda.threadIdx.x]  # [bold]<b>&[/]
    x[cuda.threadIdx.x] = s[63 - cuda.threadIdx.x]

x = np.zeros(64, np.float32)
fill[2, 32](x)
if "--racy" in sys.argv:
    reverse[1, 64](x)
print("sum", x.sum())
"""
SUM_CU = """__global__ void warp_sum(const float* x, float* out) {
    float v = x[threadIdx.x];
    for (int mask = 16; mask > 0; mask /= 2) v += __shfl_xor_sync(~0u, v, mask);
    if (threadIdx.x == 0) out[0] = v;
}
"""


def parsed(printed):
    return json.JSONDecoder().raw_decode(printed)[0]


@pytest.mark.parametrize("name", PORTS)
def test_every_port_works_with_every_command(name, cli):
    sizes = " ".join(f"--{size} {value}" for size, value in PORTS[name].step_sizes.items())
    status, listing = cli(f"run {name} {sizes} --json")
    assert (status, parsed(listing)["error"]["relative_rms"] < 0.01) == (0, True)
    element = {"softmax_online": "y", "flash_attention": "out", "hgemv_batched_mma": "ys"}.get(
        name, "y" if "gemv" in name else "c"
    )
    for command in ("check", "profile", "ptx", "tiles", "step --step 3", f"why {element}[1]"):
        word, *more = command.split()
        status, printed = cli(" ".join([word, name, sizes, *more]))
        assert (command, status, bool(printed)) == (command, 0, True)


def test_run_reads_and_saves_npy_files(cli):
    a, x = normal(0, (5, 64), np.float16), normal(1, 64, np.float16)
    np.save("a.npy", np.asfortranarray(a))
    np.save("x.npy", x.astype(">f2"))
    status, printed = cli("run hgemv_k32_f16 a.npy x=x.npy --save y.npy")
    assert (status, "grid (2, 1, 1), block (32, 4, 1)" in printed, "against float64" in printed) == (0, True, True)
    assert same_bits(np.load("y.npy"), kernels_py.hgemv_k32_f16(a, x))


def test_a_pickle_is_never_loaded(cli):
    np.save("a.npy", np.array([{}], object))
    assert cli("run hgemv_k32_f16 a=a.npy") == (
        2,
        "error: a.npy is not a whole .npy file of numbers; save one array with `np.save`\n",
    )


def test_without_a_terminal_step_prints_the_reduction(cli):
    status, printed = cli("step hgemv_k32_f16")
    assert (status, re.findall(r"now covers (\d+) lanes", " ".join(printed.split()))) == (
        0,
        ["2", "4", "8", "16", "32"],
    )
    assert max(map(len, printed.split("\n"))) <= 80


def test_step_takes_a_block(cli):
    steps = parsed(cli("step hgemv_k32_f16 --m 4096 --k 32 --block 1000 --json")[1])["steps"]
    assert [step["changed"]["row"] for step in steps if "row" in step["changed"]] == [[4000] * 32]


def test_profile_names_the_waste_and_the_real_reasons(cli):
    printed = " ".join(cli("profile hgemv_k32_f16 hgemv_tensor_core_cute --m 1024 --k 128")[1].split())
    first, second = printed.partition("1. hgemv_k32_f16")[2].split("2. hgemv_tensor_core_cute")
    assert [
        words in second and words not in first for words in ("16 blocks for 132 SMs", "Scattered loads", "7/8 idle")
    ] == [True] * 3


@pytest.mark.parametrize(("n", "share"), [(1, "1/8"), (3, "3/8"), (8, "100%")])
def test_mma_shows_the_measured_share(n, share, cli):
    printed = cli(f"mma --n {n}")[1]
    assert f"{share} useful" in printed
    assert printed.count("█") == 16 * n + 1


@pytest.mark.parametrize(("n", "share"), [(1, "1/8"), (3, "3/8"), (8, "100%")])
def test_wgmma_wastes_the_same_share(n, share, cli):
    printed = cli(f"mma --shape m64n8k16 --n {n}")[1]
    assert f"{share} useful" in printed
    assert f"ran 1 MMA, which is 8,192 multiply-adds. {64 * 16 * n:,} of them reached y" in " ".join(printed.split())


@pytest.mark.parametrize("n", [1, 3, 8])
def test_the_wgmma_gemv_is_right_and_has_no_hazard(n):
    a, xs = (np.random.default_rng(rows).integers(-4, 5, (rows, 16)).astype(np.float16) for rows in (64, n))
    ys = np.zeros((64, n), np.float16)
    gpusim.load(Path(gpusim.__file__).parent / "cli/wgmma_gemv.ptx")["wgmma_gemv"][1, 128](a, xs, ys, n)
    assert (ys == a @ xs.T).all()


def test_mma_picks_out_lanes(cli):
    assert re.findall(r"\[T5 +(\w+)\]", cli("mma --lane 5")[1]) == [
        "a0",
        "a2",
        "a1",
        "a3",
        "b0",
        "b0",
        "b1",
        "b1",
        "c0",
        "c1",
    ]
    assert "from lanes 12-15, times column 0 of B, from lanes 0-3. It lands in lane 12." in " ".join(
        cli("mma --element 3,0")[1].split()
    )


def test_layout_and_tiles_draw_the_right_numbers(cli):
    assert re.search(r"2 │ +16 +17 +18", cli("layout (4,8):(8,1)")[1])
    assert re.search(r"1 │ +72\* +64\*", cli("layout Sw<3,3,3>")[1])
    assert re.search(r"1 │ +T4V0 +T4V1 +T5V0", cli("layout ((4,8),(2,2)):((32,1),(16,8)) --tile 16,8")[1])
    assert "rows 0-3, 16-19 and columns 84-87, 116-119" in cli("tiles sgemm_hierarchical --k 8 --thread 37")[1]
    assert re.findall(r"has (\d+ x \d+)", cli("tiles tile_gemm --k 16 --policy square,full_row,full_col")[1]) == [
        "64 x 32",
        "16 x 128",
        "128 x 16",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "mma",
        "mma --n 1",
        "mma --type s8",
        "mma --shape m64n8k16 --n 1",
        "mma --shape m64n256k16 --accumulator f32",
        "mma --shape m64n16k32 --type e4m3 --element 63,9",
        "mma --type tf32 --shape m16n8k4",
        "layout (8,64):(1,8)",
        "ascend",
        "why hgemv_k32_f16 y[3]",
        "profile sgemm_tiled --k 16",
    ],
)
def test_pictures_fit_80_columns_and_save_as_svg(command, cli):
    status, printed = cli(f"{command} --svg out.svg")
    assert (status, max(map(len, printed.split("\n"))) <= 80) == (0, True)
    drawn = "".join(ElementTree.parse("out.svg").getroot().itertext()).replace("\xa0", " ")
    assert printed.split()[1] in drawn
    assert "url(" not in re.sub(r"url\(#", "", Path("out.svg").read_text(encoding="utf-8"))


def test_a_numba_script_runs_unchanged_with_every_command(cli):
    Path("[red]home work.py").write_text(SCRIPT, encoding="utf-8")
    script = "[red]home work.py"
    assert cli("run", script)[0] == cli("check", script)[0] == 0
    status, printed = cli("check", script, "--", "--racy")
    assert (status, "warning[race]" in printed, "--launch 2" in printed, "sum 2016" in printed) == (1, True, True, True)
    assert parsed(cli("run", script, "--json", "--", "--racy")[1])["findings"][0]["places"][1]["line"] == 13
    assert cli("step", script, "--kernel", "reverse", "--svg", "s.svg", "--size", "160x48", "--", "--racy")[0] == 1
    assert "[bold]<b>&[/]" in "".join(ElementTree.parse("s.svg").getroot().itertext())
    assert list(parsed(cli("profile", script, "--json", "--", "--racy")[1])) == ["fill", "reverse"]
    assert cli("ptx", script)[1].startswith(".version")


def test_a_scripts_own_error_shows_only_its_own_frames(cli):
    Path("bad.py").write_text(SCRIPT + "fill[1, 1]([1])\n", encoding="utf-8")
    status, printed = cli("run bad.py")
    assert (status, printed.count('File "'), "is a list" in printed) == (2, 1, True)


def test_a_ptx_file(cli):
    target = f"{HARDWARE / 'scalar.ptx'}|--kernel|add_s32|--grid|1|--block|4|a=arange:4:i32|b=ones:4:i32".split("|")
    assert "[1, 2, 3, 4]" in cli("run", *target, "c=zeros:4:i32")[1]
    status, printed = cli("run", *target, "c=zeros:3:i32")
    assert (status, "error[out-of-bounds]" in printed) == (1, True)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run hgemv_k23_f16", "did you mean `hgemv_k32_f16`"),
        ("run hgemv_k32_f16 --k 33", "multiple of 32"),
        ("run hgemv_k32_f16 --m -1", "whole number"),
        ("run hgemv_k32_f16 --n 4", "takes --k, --m, --seed"),
        ("run hgemv_k32_f16 --m 99999999999", "beyond the limit"),
        ("run hgemv_k32_f16 --gpu v100", "choose one of"),
        ("run hgemv_k32_f16 a=none.npy", "cannot read"),
        ("run hgemv_k32_f16 --save y.txt", ".npy or .npz"),
        ("run missing.cu", "no file"),
        ("run missing.py", "no file"),
        ("run", "Usage"),
        ("nonsense", "Usage"),
        ("step hgemv_k32_f16 --block 7", "blocks 0 to 1"),
        ("step hgemv_k32_f16 --warp 4", "warps 0 to 3"),
        ("step hgemv_k32_f16 --m 0", "no such kernel was launched"),
        ("why hgemv_k32_f16", "name an element"),
        ("layout (4,8):(8", "at character 9"),
        ("mma --element 16,0", "no element"),
        ("mma --shape m8n8k4", "choose m16n8k16"),
    ],
)
def test_bad_usage_gets_a_remedy_and_status_2(command, words, cli):
    status, printed = cli(command)
    assert (status, words in printed, "Traceback" in printed) == (2, True, False)


def test_a_closed_pipe_is_no_error_of_ours():
    command = [sys.executable, "-m", "gpusim", "step", "sgemm_tiled", "--k", "64"]
    reader, writer = os.pipe()
    os.close(reader)
    try:
        result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=300)
    finally:
        os.close(writer)
    assert result.stderr == b""


def documented_commands():
    pages = [ROOT / "README.md", *(ROOT / "docs" / name for name in ("commands.md", "layouts.md"))]
    blocks = (
        block for page in pages for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    )
    return [line for block in blocks for line in block.splitlines() if line.startswith("gpusim ")]


@pytest.mark.parametrize("command", documented_commands())
def test_the_manuals_commands_run(command, cli):
    np.save("a.npy", normal(0, (4, 32), np.float16))
    np.save("x.npy", normal(0, 32, np.float16))
    assert cli(*shlex.split(command)[1:])[0] == 0


@pytest.mark.parametrize("page", ["README.md", "docs/layouts.md", "docs/ascend.md", "docs/timing.md"])
def test_the_manuals_code_runs(page, cli):
    Path("page.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)),
        encoding="utf-8",
    )
    assert cli("run page.py")[0] == 0


@pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
def test_a_cuda_file(cli):
    Path("sum.cu").write_text(SUM_CU, encoding="utf-8")
    target = "sum.cu --grid 1 --block 32 out=zeros:1 x=arange:32"
    assert "[496]" in cli(f"run {target}")[1]
    assert "now covers 32 lanes" in " ".join(cli(f"step {target}")[1].split())
    assert len(parsed(cli(f"why {target} out[0] --json")[1])["inputs"]) == 32
    assert "shfl.sync.bfly" in cli("ptx sum.cu --fused")[1]
