"""`gpusim.load(source=...)`."""

import numpy as np
import pytest

import gpusim

FILL = '#include "value.h"\n__global__ void fill(int* x) { x[threadIdx.x] = VALUE + EXTRA; }  // é'


def test_a_string_is_compiled_as_a_file_in_the_current_folder_would_be(nvrtc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "value.h").write_text("#define VALUE 40")
    fill, x = gpusim.load(source=FILL, defines={"EXTRA": 2})["fill"], np.zeros(3, np.int32)
    fill[1, 3](x)
    assert x.tolist() == [42] * 3 and not list(tmp_path.glob("*.cu"))

    gpusim.load(source="\n__global__ void other() {}")  # It must not take the first one's place in findings.
    with pytest.raises(gpusim.KernelError, match=r"x\[3\]") as caught:
        fill[1, 4](x)
    assert caught.value.finding.places[-1].text == FILL.splitlines()[1]
    assert {step.line for step in gpusim.trace(fill[1, 3].bind(x))} == {2}


def test_an_error_shows_its_line(nvrtc):
    with pytest.raises(gpusim.CompileError, match=r"(?s)<source-\w+>\.cu:2.*2 \|   nothing = 1;"):
        gpusim.load(source="__global__ void k() {\r\n  nothing = 1;\r\n}")


def test_ptx_is_known_by_its_first_directive():
    text = "// made here\n.version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }"
    assert list(gpusim.load(source=text)) == ["k"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({}, "either"),
        ({"path": "k.cu", "source": ""}, "not both"),
        ({"source": b"__global__ void k() {}"}, "takes a string"),
        ({"path": "__global__ void k() {}"}, "pass it as `source=`"),
    ],
)
def test_a_mix_up_is_named(arguments, remedy):
    with pytest.raises(gpusim.ArgumentError, match=remedy):
        gpusim.load(**arguments)


@pytest.mark.parametrize("call", ["pow(1.5f, 2.0)", "pow(1.5, 2.0f)", "std::pow(1.5f, 2L)", "pow(3, 2) / 4"])
def test_a_power_of_different_types_is_a_double_as_with_nvcc(nvrtc, call):
    x = np.zeros(2)
    gpusim.load(source=f"__global__ void k(double* x) {{ x[0] = {call}; x[1] = sizeof({call}); }}")["k"][1, 1](x)
    assert x.tolist() == [pytest.approx(2.25, rel=1e-15), 8]
