"""The simulator against recordings of real GPUs, byte for byte."""

import numpy as np
import pytest

from tests.gpu import forms, probes, random_kernels, record
from tests.helpers import hardware_arrays, hardware_cases, hardware_module

SUITES = ("scalar", "approximate", "approximate_edges", "warp", "mma", "fusion")
DIGESTS = record.recorded()
SPELLINGS = list(DIGESTS["forms"])


@pytest.mark.parametrize(
    ("suite", "case"), [pytest.param(s, c, id=f"{s}:{c['name']}") for s in SUITES for c in hardware_cases(s)]
)
def test_recorded_launch(suite, case):
    arrays = hardware_arrays(suite)
    args = [arrays[key].copy() for key in case["args"]]
    hardware_module(case["ptx"])[case["entry"]][case["grid"], case["block"], 0, case["shared"]](*args)
    for position, key in case["outputs"].items():
        assert args[int(position)].tobytes() == arrays[key].tobytes()


@pytest.mark.parametrize("first", range(0, len(SPELLINGS), record.FORMS_AT_ONCE))
def test_every_one_lane_form_that_the_assembler_accepts(first, tmp_path):
    some = SPELLINGS[first : first + record.FORMS_AT_ONCE]
    results = forms.launch(some, tmp_path).run()["results"]
    assert [name for name, row in zip(some, results) if record.digest(row) != DIGESTS["forms"][name]] == []


@pytest.mark.parametrize("name", probes.PROBES)
def test_probe(name, tmp_path):
    _, results = probes.launch(name, tmp_path).run().values()
    assert record.digest(results) == DIGESTS["probes"][name]


@pytest.mark.parametrize("name", record.KERNELS)
def test_matrix_video_and_wide_instructions(name, tmp_path):
    """A hazard would fail this too."""
    assert record.digest(record.KERNELS[name]().launch(tmp_path).run()["results"]) == DIGESTS["kernels"][name]


@pytest.mark.parametrize("seed", range(random_kernels.COUNT))
def test_random_python_kernel(seed, tmp_path):
    arrays = random_kernels.launch(seed, tmp_path).run()
    # Which of two NaNs an f64 operation passes on depends on the order that the assembler gives its operands.
    which = int(any(array.dtype == np.float64 for array in arrays.values()))
    assert record.random_digests(arrays)[which] == DIGESTS["random"][seed].split()[which]
