import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.analysis.occupancy import block_limits
from gpusim.gpus import GPUS
from tests.helpers import ALL, hardware_cases, hardware_module, port_launch


def totals(name, **settings):
    return gpusim.profile(port_launch(name, **settings)).totals


@pytest.mark.parametrize("case", hardware_cases("counters"), ids=lambda case: f"{case['entry']} {case['pattern']}")
def test_nsight_computes_readings(case):
    operation, space, _ = case["entry"].split("_")
    launch = hardware_module("access.ptx")[case["entry"]][1, 32].bind(
        np.array(case["offsets"], np.int32), np.zeros(16384, np.uint8)
    )
    counted = gpusim.profile(launch).totals
    readings = {name: case[name] for name in case.keys() - {"entry", "pattern", "offsets"}}
    assert {
        name: counted[f"{space}_{'load' if operation == 'ld' else 'store'}_{name}"] for name in readings
    } == readings


@pytest.mark.parametrize(
    ("name", "readings"), [("hgemv_k32_f16", (256, 8192, 16384)), ("hgemv_tensor_core_cute", (16, 6144, 34816))]
)
def test_nsight_computes_readings_for_whole_kernels(name, readings):
    counted = totals(name, m=1024, k=128)
    assert (counted["blocks"], counted["global_load_requests"], counted["global_load_sectors"]) == readings


@pytest.mark.parametrize(("stride", "conflicts"), [(1, 0), (2, 1), (32, 31), (33, 0)])
def test_words_in_one_bank_take_turns_on_their_own_line(stride, conflicts):
    @cuda.jit
    def scatter():
        tile = cuda.shared.array(32 * 33, np.float32)
        tile[cuda.laneid * stride] = 1.0

    profile = gpusim.profile(scatter[3, 64].bind())
    line = scatter.py_func.__code__.co_firstlineno + 3
    assert (
        profile.totals["shared_store_bank_conflicts"]
        == profile.lines[__file__, line]["shared_store_bank_conflicts"]
        == 6 * conflicts
    )


def test_only_a_branch_that_splits_a_warp_is_divergent():
    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x < 40:
            out[cuda.grid(1)] = 1

    counted = gpusim.profile(kernel[2, 96].bind(np.zeros(192))).totals
    assert (counted["branches"], counted["divergent_branches"], counted["global_store_requests"]) == (6, 2, 4)


def test_operations_and_bytes_of_a_gemm():
    counted = totals("sgemm_tiled", m=32, n=48, k=64)
    assert counted["float_operations"] == 2 * 32 * 48 * 64
    assert counted["dram_bytes_least"] == 4 * (32 * 64 + 64 * 48 + 32 * 48)
    assert counted["roofline_floor_us"] == pytest.approx(counted["dram_bytes_least"] / 3350e3)


def test_the_l2_estimate_forgets_what_does_not_fit(monkeypatch):
    @cuda.jit
    def read_twice(x, out):
        s = 0
        for i in range(cuda.threadIdx.x, 2 * len(x), 32):
            s += x[i % len(x)]

    launch = read_twice[1, 32].bind(np.zeros(1024, np.float32), np.zeros(1))
    assert gpusim.profile(launch).totals["l2_hit_rate_estimate"] == 0.5
    monkeypatch.setitem(GPUS, "tiny", type(GPUS["h100"])(**vars(GPUS["h100"]) | {"l2_bytes": 2048}))
    with gpusim.options(gpu="tiny"):
        assert gpusim.profile(launch).totals["l2_hit_rate_estimate"] == 0


@pytest.mark.parametrize(
    ("gpu", "warps", "registers", "shared", "blocks"),
    [
        ("h100", 8, 32, 0, 8),
        ("h100", 8, 64, 0, 4),
        ("h100", 1, 16, 0, 32),
        ("a100", 4, 32, 48 * 1024, 3),
        ("rtx4090", 32, 40, 0, 1),
    ],
)
def test_resident_blocks(gpu, warps, registers, shared, blocks):
    assert min(block_limits(GPUS[gpu], warps, registers, shared).values()) == blocks


@pytest.mark.parametrize("n", range(1, 9))
def test_n_vectors_use_n_eighths(n):
    counted = totals("hgemv_batched_mma", m=128, k=40, n=n)
    assert (counted["mma_instructions"], counted["mma_useful_fraction"], counted["mma_padded_row_fraction"]) == (
        24,
        n / 8,
        0,
    )


def test_one_vector_uses_an_eighth_and_padded_rows_are_told_from_idle_columns():
    assert totals("hgemv_tensor_core_cute", m=64, k=64)["mma_useful_fraction"] == 1 / 8
    counted = totals("hgemv_tensor_core_cute", m=24, k=16)
    assert [counted[f"mma_{share}_fraction"] for share in ("useful", "idle_column", "padded_row")] == [
        3 / 64,
        7 / 8,
        5 / 64,
    ]


def two_columns(d, out):
    if cuda.laneid % 4 == 0:
        out[cuda.laneid // 4] = d[0], d[1], d[2], d[3]


def nothing(d, out):
    pass


def through_a_shuffle(d, out):
    v = cuda.shfl_sync(ALL, np.float32(d[1]) * 2, 7)
    out[0, 0] = v


def through_shared_memory_and_overwritten(d, out):
    tile = cuda.shared.array((32, 2), np.float16)
    tile[cuda.laneid] = d[0], d[1]
    tile[cuda.laneid, 1] = d[3] if cuda.laneid < 2 else 0
    cuda.syncthreads()
    if cuda.laneid < 8:
        out[cuda.laneid, 0] = tile[cuda.laneid, 1]


@pytest.mark.parametrize(
    ("keep", "share"),
    [
        (two_columns, 2 / 8),
        (nothing, 0),
        (through_a_shuffle, 1 / 128),
        (through_shared_memory_and_overwritten, 2 / 128),
    ],
)
def test_useful_work_follows_the_data(keep, share):
    @cuda.jit
    def kernel(out):
        one = np.float16(1)
        d = (one,) * 4
        for _ in range(3):
            d = cuda.mma((one,) * 8, (one,) * 4, d)
        keep(d, out)

    counted = gpusim.profile(kernel[1, 32].bind(np.zeros((8, 4), np.float16))).totals
    assert (counted["mma_instructions"], counted["mma_useful_fraction"]) == (3, share)


def test_useful_work_of_ptx_that_stores_everything():
    case = hardware_cases("mma")[0]
    launch = hardware_module("mma.ptx")[case["entry"]][2, 32].bind(*np.zeros((4, 256), np.uint32).copy())
    assert gpusim.profile(launch).totals["mma_useful_fraction"] == 1
