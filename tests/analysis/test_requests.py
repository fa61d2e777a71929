"""The counters count what the GPU executes. Expected values are from ptxas's machine code, and from Nsight Compute."""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gpusim
from benchmarks.timing import launches
from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.requests import requests_of
from gpusim.machine import assembler
from gpusim.programs import toolchain
from gpusim.runtime.launch import job_of
from tests.helpers import hardware_cases, ptx_kernel

LADDERS = [row for row in launches.read(launches.FOLDER / "development.json") if "counters" in row]
needs_nvcc = pytest.mark.skipif(not toolchain.is_available(), reason="the readings are of nvcc's code")


class Widths(gpusim.Observer):
    def __init__(self):
        self.seen = []

    def on_step(self, step):
        self.seen += [request.size for request in requests_of(step) if request.region.space == "shared"]


def loads(*offsets, type="u32", at="%r0", modifier=""):
    register = {"u32": "%r1", "u64": "%rd1"}.get(type, "%h1")
    return "".join(f"ld{modifier}.shared.{type} {register}, [{at}+{offset}];" for offset in offsets)


def stores(*offsets):
    return "".join(f"st.shared.u32 [%r0+{offset}], %t;" for offset in offsets)


def based(code):
    """Four loads, from the array's start plus what `code` leaves in %r2."""
    return f"{code} add.u32 %r0, %r8, %r2; {loads(0, 4, 8, 12)}"


@pytest.mark.parametrize(
    ("body", "widths"),
    [
        (loads(0, 4, 8, 12), [16]),
        (loads(12, 8, 4, 0), [16]),
        (loads(4, 8, 12, 16), [16, 4]),
        (loads(8, 12), [8]),
        (loads(4, 8), [4, 4]),
        (loads(0, 8), [4, 4]),
        (loads(0, 8, type="u64"), [16]),
        (loads(*range(0, 16, 2), type="u16"), [8, 8]),
        (loads(0, 1, 2, 3, type="u8"), [1, 1, 1, 1]),
        (loads(0, 4) + loads(8, type="u64"), [8, 8]),
        (loads(0, 4, modifier=".volatile"), [4, 4]),
        (loads(0, 4) + "bar.sync 0;" + loads(8, 12), [8, 8]),
        (loads(0, 4) + "bar.warp.sync -1;" + loads(8, 12), [8, 8]),
        (loads(0, 4) + "membar.cta;" + loads(8, 12), [8, 8]),
        (loads(0, 4) + stores(1024) + loads(8, 12), [8, 4, 8]),
        (loads(0, 4) + "st.global.u32 [%at], %t;" + loads(8, 12), [16]),
        (loads(0, 4) + "add.u32 %r2, %r0, 8;" + loads(0, 4, at="%r2"), [16]),
        (stores(12, 8, 4, 0), [16]),
        (stores(0, 4, 8), [8, 4]),
        (stores(0, 1024, 4), [4, 4, 4]),
        (stores(0, 4) + loads(1024) + stores(8, 12), [8, 4, 8]),
        (based("mul.lo.u32 %r2, %t, 8;"), [8, 8]),
        (based("mul.lo.u32 %r2, %t, 4;"), [4, 4, 4, 4]),
        (based("and.b32 %r2, %t, -16;"), [16]),
        (based("shl.b32 %r2, %t, 4; or.b32 %r2, %r2, 4;"), [16, 4]),
        (based("shl.b32 %r2, %t, 6; shr.u32 %r2, %r2, 2;"), [4, 4, 4, 4]),
        (based("shl.b32 %r2, %t, 4; shl.b32 %r3, %t, 5; xor.b32 %r2, %r2, %r3;"), [16]),
        *(
            (
                f"mov.u32 %r3, 0; AGAIN: {loads(0, 4, 8, 12)} add.u32 %r0, %r0, {step};"
                "add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 2; @%p1 bra AGAIN;",
                2 * widths,
            )
            for step, widths in ((16, [16]), (24, [8, 8]))
        ),
    ],
)
def test_neighbouring_accesses_merge_as_in_the_assemblers_code(tmp_path, body, widths):
    start = ".shared .align 4 .b8 s[4096]; mov.u32 %r8, s; mad.lo.u32 %r0, %t, 16, %r8;"
    with gpusim.options(check=False), gpusim.observe(Widths()) as observer:
        ptx_kernel(tmp_path, start + body)[1, 32](np.zeros(32, np.int32))
    assert observer.seen == widths


@pytest.fixture(scope="module")
def built_by_nvcc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ptx")

    @cache
    def build(source, architecture):
        ptx = folder / f"{source.stem}.ptx"
        subprocess.run([assembler.find_tool("nvcc"), "-ptx", f"-arch={architecture}", source, "-o", ptx], check=True)
        return gpusim.load(ptx)

    return build


@needs_nvcc
@pytest.mark.parametrize("case", hardware_cases("requests"), ids=lambda case: case["kernel"])
def test_nsight_computes_readings_of_merged_and_matrix_accesses(built_by_nvcc, case):
    kernel = built_by_nvcc(Path(__file__).parents[1] / "hardware" / "requests.cu", "compute_90a")[case["kernel"]]
    with gpusim.options(check=False):
        counted = gpusim.profile(kernel[1, 64].bind(np.zeros(65536, np.uint8), np.zeros(65536, np.uint8))).totals
    counted["shared_bank_conflicts"] = counted["shared_load_bank_conflicts"] + counted["shared_store_bank_conflicts"]
    assert {name: counted.get(name, case["kernel"]) for name in case} == case


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("row", LADDERS, ids=lambda row: " ".join(launches.title_of(row).split()))
def test_sectors_and_wavefronts_are_within_a_tenth_of_nsight_computes(built_by_nvcc, row):
    kernel = built_by_nvcc(launches.FOLDER / row["file"], "compute_80")[row["kernel"]]
    launch = kernel[row["grid"], row["block"]].bind(*launches.arguments_of(row))
    counted = gpusim.profile(launch, exact=False).totals
    names = ("global_load_sectors", "global_store_sectors", "shared_load_wavefronts", "shared_store_wavefronts")
    readings = {name: row["counters"][name] for name in names}
    assert counted["shared_store_wavefronts"] == pytest.approx(readings["shared_store_wavefronts"], rel=0.12)
    counted["shared_store_wavefronts"] = counted["shared_store_wavefronts_estimate"]
    assert {name: counted[name] for name in readings} == pytest.approx(readings, rel=0.1)


def occupancy_of(name):
    row = next(row for row in launches.read(launches.FOLDER / "development.json") if row["kernel"] == name)
    small = [f"{value.rpartition(':')[0]}:64" if isinstance(value, str) else value for value in row["args"]]
    return row, Occupancy.of(job_of(launches.launch_of(row | {"args": small})))


@pytest.mark.skipif(assembler.find_ptxas() is None, reason="needs the extra `cuda`")
@pytest.mark.parametrize("name", ["saxpy", "sgemm_prefetched", "diffuse_spilled"])
def test_registers_and_spills_are_the_assemblers_or_else_estimated(name, monkeypatch):
    row, counted = occupancy_of(name)
    assert (counted.registers, counted.is_estimate) == (row["registers"], False)
    monkeypatch.setattr(assembler, "resources_of", lambda job: None)
    _, estimated = occupancy_of(name)
    assert estimated.is_estimate
    assert estimated.registers == pytest.approx(row["registers"], rel=0.25)
    assert all(counted.spill_bytes) == all(estimated.spill_bytes) == (name == "diffuse_spilled")
