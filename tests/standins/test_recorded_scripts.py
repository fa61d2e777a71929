"""Scripts print here what they printed on an H100. `python -m tests.standins.record` records them again."""

from pathlib import Path

import pytest

from gpusim.nvrtc import compiler

HERE = Path(__file__).parent


def check_against_recording(cli, script):
    """Returns gpusim's own verdict."""
    status, printed = cli("check", script)
    recorded = script.with_suffix(".txt").read_text("utf-8")
    assert (status, printed[: len(recorded)]) == (0, recorded)
    return printed[len(recorded) :]


@pytest.mark.slow
def test_tritons_kernels_give_a_gpus_bits_and_no_finding_or_hint(cli):
    pytest.importorskip("torch")
    if (version := pytest.importorskip("triton").__version__) != "3.6.0":
        pytest.skip(f"Triton {version} may add up in another order than the recorded 3.6.0")
    verdict = check_against_recording(cli, HERE / "triton_scripts/kernels.py")
    assert verdict.startswith("No findings in 7 launches of add, softmax, layer_norm, matmul, attention, transpose.\n")


@pytest.mark.slow
@pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
def test_cupys_kernels_and_arrays_print_what_they_do_on_a_gpu(cli):
    verdict = check_against_recording(cli, HERE / "cupy_scripts/raw_kernels.py")
    assert "hint[transposed-argument]" in verdict and "; 2 accepted" in verdict
