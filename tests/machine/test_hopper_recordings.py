"""Barriers, bulk copies, tensor maps and clusters against an H100's recordings, byte for byte."""

import json

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.machine.tensor_map import from_driver_arguments
from tests.gpu.hopper_cases import CASES, THREADS, TILE, encodings
from tests.gpu.hopper_record import RECORDED, digest

H100 = json.loads(RECORDED.read_text(encoding="utf-8"))


def encoded(map, address):
    shape = map.dims, map.strides, map.box, map.steps
    options = map.interleave, map.swizzle, map.promotion, map.fill
    return from_driver_arguments(map.type, address + map.offset, *shape, *options).to_bytes()


def simulate(case, folder):
    """Gives both arrays. The checks run too, and a hazard is an error."""
    (folder / "case.ptx").write_text(case.ptx, encoding="utf-8")
    data, out = map(cuda.to_device, case.arrays())
    tensor_map = np.void(encoded(case.map, data.device_ctypes_pointer.value))
    shape = (case.grid, THREADS, 0, TILE, *([case.cluster] if case.cluster else []))
    with gpusim.options(check=case.name != "mbarrier noComplete that completes"):
        gpusim.load(folder / "case.ptx")["k"][shape](tensor_map, data, out)
    return data.copy_to_host(), out.copy_to_host()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (n % 3 > 0)) for n, x in enumerate(CASES)])
def test_case(name, tmp_path):
    if H100["cases"][name].startswith("CUDA_ERROR"):
        with pytest.raises(gpusim.KernelError):
            simulate(CASES[name], tmp_path)
    else:
        assert digest(*simulate(CASES[name], tmp_path)) == H100["cases"][name]


def test_the_driver_accepts_the_same_maps_and_gives_the_same_bytes():
    for map, recorded in zip(encodings(), H100["encodings"].split(), strict=True):
        try:
            ours = digest(encoded(map, 0))[:4]
        except gpusim.InputError:
            ours = "-"
        assert ours == recorded, map
