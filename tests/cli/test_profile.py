"""`gpusim profile` leads with the answer, ranks variants, and runs no more than it needs."""

import json
import re
from pathlib import Path

import pytest

import gpusim
from gpusim.cli import script_profiles
from gpusim.runtime import profiling
from tests.helpers import port_launch

KERNELS = Path(__file__).with_name("profiled.cu")
SCRIPT = """
import sys
import numpy as np
from gpusim import cuda

@cuda.jit
def fill(out):
    out[cuda.grid(1)] = 1

@cuda.jit
def double(out):
    out[cuda.grid(1)] *= 2

out = np.zeros(2**16, np.float32)
fill[1, 32](out)
print("small", out.sum())
fill[256, 256](out)
double[256, 256](out)
while "--wait" in sys.argv and out[-1] == 0:
    fill[256, 256](out)
assert out[-1] == 2
"""


@pytest.fixture
def profile(cli):
    """Of the kernels in profiled.cu."""
    pytest.importorskip("cuda.bindings.nvrtc")

    def run(words):
        status, printed = cli("profile", KERNELS, *words.split())
        assert status == 0, printed
        return json.loads(printed) if "--json" in words else printed

    return run


def matrices(n):
    return f"a=zeros:{n}x{n} b=zeros:{n}x{n} c=zeros:{n}x{n} n={n}"


def test_transposes_are_ranked_with_their_causes_and_no_roofline(profile):
    arguments = "--grid 64,64 --block 32,32 out=zeros:2048x2048 in=zeros:2048x2048 n=2048"
    printed = profile(f"--kernel naive --kernel tiled,padded {arguments}")
    assert re.findall(r"^(\d)  (\w+) .* µs", printed, re.MULTILINE) == [("1", "padded"), ("2", "tiled"), ("3", "naive")]
    text = " ".join(printed.split())
    assert "as tiled, which suffers from bank conflicts" in text
    assert "as naive, which suffers from scattered stores" in text
    assert "Try first Scattered stores at profiled.cu:8: 4,194,304 sectors where 524,288 would" in text
    assert "counts are scaled up" in text
    assert "Roofline" not in text
    assert max(map(len, printed.split("\n"))) <= 80


def test_tiling_cuts_the_bytes_requested_sixteenfold_and_moves_the_kernel_on_the_roofline(profile):
    printed = profile(f"--kernel mm_plain,mm_tiled --grid 64,64 --block 16,16 {matrices(1024)}")
    roofline = printed.partition("Roofline")[2]
    (_, tiled), [plain] = (
        re.findall(r"\(([\d.]+)\)", row)[:count] for row, count in zip(re.findall(r"\n[12]  .*", roofline)[-2:], (2, 1))
    )
    assert float(tiled) / float(plain) == pytest.approx(16, rel=0.02)
    in_l1 = [row.split("│")[2] for row in roofline.split("\n") if "│" in row]
    columns = [max(row.find(mark) for row in in_l1) for mark in "12"]
    assert columns[0] > columns[1] + 2 > 2


def test_macro_values_pair_up_with_shapes(profile):
    shapes = "--grid 8,8 --block 8,8 --grid 4,4 --block 16,16"
    found = profile(f"--kernel mm_tiled -D TILE=8 -DTILE=16 {shapes} {matrices(64)} --json")
    requested = {name: each["totals"]["global_bytes"] - 4 * 64**2 for name, each in found.items()}
    assert requested == {"mm_tiled TILE=8": 8 * 64**3 // 8, "mm_tiled TILE=16": 8 * 64**3 // 16}


def test_shapes_alone_are_variants_and_must_come_in_equal_numbers(profile, cli):
    arguments = "--kernel four_in_a_row in=zeros:128 out=zeros:32 --block 32 --grid 1 --grid 2"
    found = profile(f"{arguments} --json")
    assert [each["totals"]["blocks"] for each in found.values()] == [1, 2]
    assert [each["totals"]["shared_load_bank_conflicts"] for each in found.values()] == [0, 0]
    status, printed = cli("profile", KERNELS, *f"{arguments} -DTILE=1 -DTILE=2 -DTILE=4".split())
    assert (status, "--grid is given 2 times, for 3 variants" in printed) == (2, True)


def test_kernels_of_one_name_go_by_their_files(profile, cli):
    Path("copy.cu").write_text(KERNELS.read_text(encoding="utf-8"), encoding="utf-8")
    found = profile("copy.cu --kernel four_in_a_row in=zeros:128 out=zeros:32 --block 32 --grid 1 --json")
    assert list(found) == ["four_in_a_row (profiled.cu)", "four_in_a_row (copy.cu)"]


def test_detail_is_behind_flags(cli):
    parts = {"--counters": "warp instructions", "--lines": "instr.", "--sms": "scheduler 3"}
    brief = cli("profile hgemv_k32_f16 --m 8")[1]
    assert [row[:10] for row in brief.split("\n")[1:3]] == ["Time      ", "Reaches   "]
    for flag, words in parts.items():
        assert (words in brief, words in cli(f"profile hgemv_k32_f16 --m 8 {flag}")[1]) == (False, True)


def test_advice_is_in_order_of_cost():
    verdict = gpusim.profile(port_launch("hgemv_tensor_core_cute", m=1024, k=512), exact=False).verdict
    savings = list(map(float, re.findall(r"save about ([\d.]+) µs", verdict)))
    assert len(savings) > 1
    assert savings == sorted(savings, reverse=True)
    assert "Only 1/8 of the tensor-core work is used (7/8 idle columns). That is spare capacity" in verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("sgemm_tiled", {"m": 64, "n": 64, "k": 1024}), ("hgemv_tensor_core_cute", {"m": 2048, "k": 1024})],
)
def test_scaled_up_counts_agree_with_exact_ones(name, sizes, monkeypatch):
    monkeypatch.setattr(profiling, "MOST_EXACT_SIZE", 0)
    launch = port_launch(name, **sizes)
    exact, sampled = gpusim.profile(launch), gpusim.profile(launch, exact=False)
    assert ["counts are scaled up" in " ".join(str(each).split()) for each in (exact, sampled)] == [False, True]
    guessed = {"l2_hit_rate_estimate", "dram_bytes_estimate", "dram_bytes_least", "arithmetic_intensity"}
    counts = {name: count for name, count in exact.totals.items() if name not in guessed and "floor" not in name}
    assert {name: sampled.totals[name] for name in counts} == pytest.approx(counts, rel=0.02)


def test_the_command_is_exact_by_size_or_on_request(cli, monkeypatch):
    def is_exact(flag=""):
        return json.loads(cli(f"profile hgemv_k32_f16 --m 512 --json {flag}")[1])["hgemv_k32_f16"]["exact"]

    assert is_exact()
    monkeypatch.setattr(profiling, "MOST_EXACT_SIZE", 1000)
    assert (is_exact(), is_exact("--exact")) == (False, True)


def test_a_scripts_large_launches_are_skipped_and_that_is_said(cli, monkeypatch):
    monkeypatch.setattr(script_profiles, "BUDGET", 5000)
    monkeypatch.setattr(script_profiles, "MOST_SKIPS", 5)
    Path("s.py").write_text(SCRIPT, encoding="utf-8")
    status, printed = cli("profile s.py")
    assert status == 0
    for words in ("small 32.0", "are sampled and not run", "s.py ended early", "fill #2", "double"):
        assert words in printed
    assert "stopped after 5 skipped launches" in cli("profile s.py -- --wait")[1]
    assert "gpusim:" not in cli("profile s.py --exact")[1]
    assert "gpusim:" not in cli("profile s.py --run-all")[1]
    status, printed = cli("profile s.py --exact --kernel double --kernel halve")
    assert (status, "launched no kernel `halve`" in printed) == (2, True)
