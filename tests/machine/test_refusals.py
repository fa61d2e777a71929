"""What a GPU refuses, or the PTX manual forbids, is refused; its corrected twin is not."""

import numpy as np
import pytest

import gpusim
from gpusim.diagnostics import InputError
from gpusim.gpus import GPUS
from gpusim.machine import assembler
from tests.helpers import kinds, ptx_kernel

needs_ptxas = pytest.mark.skipif(assembler.find_ptxas() is None, reason="needs ptxas, from the extra `cuda`")
UNDEFINED = ["undefined-behaviour"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / "cache"))


def launch_of(folder, body, threads=32):
    return ptx_kernel(folder, body)[1, threads].bind(np.zeros(2048, np.int32))


@pytest.mark.parametrize(
    ("address", "stride", "expected"),
    [
        ("add.u64 %rd1, %out, 32;", "24", []),
        ("add.u64 %rd1, %out, 16;", "16", UNDEFINED),
        ("add.u64 %rd1, %out, 8;", "16", ["misaligned"]),
        ("mad.wide.u32 %rd1, %t, 32, %out;", "16", UNDEFINED),
        ("mov.u64 %rd1, %out; and.b32 %r8, %t, 16; add.u32 %r8, %r8, 16;", "%r8", UNDEFINED),
        ("shr.u32 %r8, %t, 5; mad.wide.u32 %rd1, %r8, 512, %out;", "16", []),
    ],
)
def test_a_warp_gives_wmma_one_aligned_pointer(tmp_path, address, stride, expected):
    registers = ", ".join(f"%r{n}" for n in range(8))
    body = f"{address} wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {{{registers}}}, [%rd1], {stride};"
    assert kinds(launch_of(tmp_path, body, 64)) == expected


@pytest.mark.parametrize(
    ("size", "offset", "expected"),
    [(16, 0, []), (5, 16, []), (0, 3, []), (32, 0, UNDEFINED), (-4, 0, UNDEFINED), (8, 3, ["misaligned"])],
)
def test_the_source_of_a_short_copy(tmp_path, size, offset, expected):
    body = f""".shared .align 16 .b8 s[16]; mov.u32 %r1, {size};
        cp.async.cg.shared.global [s], [%out+{offset}], 16, %r1; cp.async.wait_all;"""
    assert kinds(launch_of(tmp_path, body, 1)) == expected


@pytest.mark.parametrize(
    ("align", "offset", "expected"),
    [(16, 0, []), (4, 0, ["misaligned"]), (4, 12, []), (4, -4, ["out-of-bounds"]), (4, 124, ["out-of-bounds"])],
)
def test_a_shared_array_is_only_as_aligned_as_its_packing(tmp_path, align, offset, expected):
    """On an H100, `b` starts at byte 132 unless it asks for more."""
    body = f""".shared .align 4 .b8 a[132]; .shared .align {align} .b8 b[132];
        st.shared.u32 [a], 1; st.shared.v4.u32 [b+{offset}], {{1, 2, 3, 4}};"""
    found = gpusim.check(launch_of(tmp_path, body, 1))
    assert [finding.kind for finding in found] == expected
    assert expected != ["misaligned"] or "`b` with `__align__(16)`" in found[0].help


@pytest.mark.parametrize("producer_first", [True, False])
@pytest.mark.parametrize("handshake", [True, False])
def test_a_warp_may_not_arrive_twice_without_hearing_back(tmp_path, producer_first, handshake):
    producer = f"bar.arrive 1, 64; {'bar.sync 2, 64;' * handshake} bar.arrive 1, 64;"
    consumer = f"bar.sync 1, 64; {'bar.arrive 2, 64;' * handshake} bar.sync 1, 64;"
    first, second = (producer, consumer) if producer_first else (consumer, producer)
    body = f"setp.ge.u32 %p1, %t, 32; @%p1 bra other; {first} ret; other: {second}"
    assert kinds(launch_of(tmp_path, body, 64)) == ([] if handshake else UNDEFINED)


def holding(folder, words, bounds=""):
    """A kernel in which each thread holds this many values at once."""
    loads = "".join(f"ld.volatile.global.u32 %v{n}, [%at];\n" for n in range(words))
    stores = "".join(f"st.volatile.global.u32 [%at], %v{n};\n" for n in range(words))
    ptx_kernel(folder, f".reg .b32 %v<{words}>; {loads} {stores}")
    file = folder / "bounded.ptx"
    file.write_text((folder / "kernel.ptx").read_text().replace("out) {", f"out) {bounds} {{"))
    return gpusim.load(file)["k"]


@needs_ptxas
def test_registers_times_threads_must_fit(tmp_path):
    kernel, out = holding(tmp_path, 80), np.zeros(1024, np.int32)
    with pytest.raises(InputError, match=r"needs \d+ registers a thread, so a block may have only 640 threads"):
        kernel[1, 641](out)
    assert gpusim.check(kernel[1, 640].bind(out), hints=True) == []


def test_without_the_assembler_that_is_a_hint(tmp_path, monkeypatch):
    monkeypatch.setattr(assembler, "find_ptxas", lambda: None)
    kernel, out = holding(tmp_path, 80), np.zeros(1024, np.int32)
    assert [hint.kind for hint in gpusim.check(kernel[1, 1024].bind(out), hints=True)] == ["too-many-registers"]
    assert gpusim.check(kernel[1, 512].bind(out), hints=True) == []


@pytest.mark.parametrize(("words", "threads", "bounds"), [(8, 1024, ""), (200, 256, ""), (80, 1024, ".maxntid 1024")])
def test_ordinary_launches_do_not_ask_the_assembler(tmp_path, monkeypatch, words, threads, bounds):
    monkeypatch.setattr(assembler, "resources", None)
    holding(tmp_path, words, bounds)[1, threads](np.zeros(1024, np.int32))


def test_launch_bounds_set_the_occupancy(tmp_path):
    launch = holding(tmp_path, 128, ".maxntid 256 .minnctapersm 4")[1, 256].bind(np.zeros(256, np.int32))
    assert gpusim.profile(launch).totals["occupancy_estimate"] == 0.5


@pytest.mark.parametrize(
    ("version", "count", "fits"), [("8.0", 544, True), ("8.0", 600, False), ("8.1", 600, True), ("8.1", 4096, False)]
)
def test_parameters_are_limited_as_the_assembler_limits_them(tmp_path, version, count, fits):
    parameters = ", ".join(f".param .f64 p{n}" for n in range(count))
    text = f".version {version}\n.target sm_80\n.address_size 64\n.visible .entry k({parameters}) {{ ret; }}"
    (tmp_path / "k.ptx").write_text(text)
    attempts = [lambda: gpusim.load(tmp_path / "k.ptx")["k"][1, 1](*[0.0] * count)]
    if assembler.find_ptxas():
        attempts.append(lambda: assembler.resources(text, "k", GPUS["h100"]))
    for attempt in attempts:
        if fits:
            attempt()
        else:
            with pytest.raises(InputError, match="parameter"):
                attempt()
