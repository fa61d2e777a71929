import inspect
import itertools
import runpy

import numpy as np
import pytest

import gpusim
import kernels_py
from gpusim import cuda
from gpusim.layout import make_tensor
from kernels_py import tiles
from kernels_py.gemm_naive_f16 import gemm_naive
from tests.helpers import PORTS, hardware_arrays, hardware_cases, kinds, normal, port_launch, same_bits

GEMV = hardware_cases("gemv")


@pytest.mark.parametrize("case", GEMV, ids=lambda case: case["name"])
def test_recorded_bits(case):
    arrays, name = hardware_arrays("gemv"), case["name"].split()[0]
    args, [expected] = [arrays[key] for key in case["args"]], [arrays[key] for key in case["outputs"].values()]
    if name == "gemm_naive_f16":  # recorded column-major
        assert same_bits(kernels_py.gemm_naive_f16(args[3].T, args[5].T, args[7].T, *args[9:]).T, expected)
    else:
        assert same_bits(getattr(kernels_py, name)(*args[:2]), expected)


@pytest.mark.parametrize("name", PORTS)
def test_agrees_with_float64_silently(name):
    example = PORTS[name]
    ragged = {size: value + 3 for size, value in example.step_sizes.items() if size != "k" or "gemv" not in name}
    arrays = example.inputs(**example.step_sizes | ragged)
    result = example.function(**arrays, **example.scalars)
    exact = example.reference(**{key: array.astype(np.float64) for key, array in arrays.items()}, **example.scalars)
    assert np.abs(result - exact).max() < (0.1 if result.dtype == np.float16 else 1e-4)


@pytest.mark.parametrize("name", PORTS)
def test_empty_inputs_give_empty_results(name):
    example = PORTS[name]
    assert example.function(**example.inputs(**{next(iter(example.sizes)): 0}), **example.scalars).size == 0


def test_y_follows_the_shape_of_x():
    a, x = normal(0, (5, 32), np.float16), normal(1, (32, 1), np.float16)
    assert same_bits(kernels_py.hgemv_k32_f16(np.asfortranarray(a), x), kernels_py.hgemv_k32_f16(a, x[:, 0])[:, None])


@pytest.mark.parametrize(
    ("name", "a", "x", "dtype", "words"),
    [
        ("hgemv_k32_f16", (4, 32), 32, np.float32, "must be float16"),
        ("hgemv_k32_f16", (4, 48), 48, np.float16, "multiple of 32"),
        ("hgemv_k128_f16x4", (4, 64), 64, np.float16, "multiple of 128"),
        ("hgemv_k16_f16", (4, 32), 32, np.float16, "K must be 16"),
        ("hgemv_f16x8_cute", (4, 12), 12, np.float16, "multiple of 8"),
        ("hgemv_f16_cute", (4, 32), 31, np.float16, r"shape \(32,\)"),
        ("hgemv_f16_cute", 32, 32, np.float16, "2 dimensions"),
        ("sgemv", (4, 20), 20, np.float32, "16 or a multiple of 32"),
    ],
)
def test_wrong_inputs_say_what_is_needed(name, a, x, dtype, words):
    with pytest.raises(gpusim.InputError, match=words):
        getattr(kernels_py, name)(np.zeros(a, dtype), np.zeros(x, dtype))


def test_each_batched_column_is_the_single_vectors_result():
    a, xs = normal(0, (70, 50), np.float16), normal(1, (50, 11), np.float16)
    assert same_bits(
        kernels_py.hgemv_batched_mma(a, xs), np.stack([kernels_py.hgemv_tensor_core_cute(a, x) for x in xs.T], axis=1)
    )


def test_generations_of_tensor_core_disagree():
    a, x = normal(0, (64, 128), np.float16), normal(1, 128, np.float16)
    with gpusim.options(gpu="rtx4090"):
        ada = kernels_py.hgemv_tensor_core_cute(a, x)
    assert 0.3 < np.mean(ada != kernels_py.hgemv_tensor_core_cute(a, x)) < 0.9


def edited(module, tmp_path, old, new, which=0):
    """A port's names, with one occurrence of `old` replaced in its source."""
    parts = inspect.getsource(inspect.getmodule(module)).split(old)
    (tmp_path / "edited.py").write_text(
        old.join(parts[: which + 1]) + new + old.join(parts[which + 1 :]), encoding="utf-8"
    )
    return runpy.run_path(str(tmp_path / "edited.py"))


def test_the_copy_atom_alone_widens_the_loads(tmp_path):
    wide = edited(kernels_py.hgemv_f16_cute, tmp_path, "bits=16", "bits=128")["hgemv_f16_cute"]
    a, x = (np.random.RandomState(0).randint(-2, 3, shape).astype(np.float16) for shape in ((6, 264), 264))
    with gpusim.capture() as launches:
        assert same_bits(wide(a, x), kernels_py.hgemv_f16_cute(a, x))
    assert [gpusim.profile(launch).totals["global_load_requests"] for launch in launches] == [6 * 2 * 2, 6 * 2 * 9]


@pytest.mark.parametrize("which", [0, 1])
def test_removing_either_barrier_from_the_tiled_gemm_is_caught(which, tmp_path):
    broken = edited(kernels_py.sgemm_tiled, tmp_path, "cuda.syncthreads()", "pass", which)["sgemm_tiles"]
    assert set(kinds(broken[(2, 2), (16, 16)].bind(*np.ones((3, 32, 32), np.float32).copy()))) == {"race"}


def test_a_cpu_check_in_half_disagrees_because_it_does_not_fuse():
    a, b, c = normal(0, (3, 16, 16), np.float16)
    s = np.float16(0)
    for u, v in zip(a[2], b[:, 5]):
        s = np.float16(np.float32(s) + np.float32(np.float16(np.float32(u) * np.float32(v))))
    host = kernels_py.gemm_host_f16(a, b, c, 1, 0)
    assert host[2, 5] == s
    assert np.mean(host != kernels_py.gemm_naive_f16(a, b, c, 1, 0)) > 0.3


@pytest.mark.parametrize(
    ("a", "lda", "words"), [(None, 8, "null pointer"), (np.zeros(8 * 16, np.float16), 16, "`a[128]`")]
)
def test_the_two_classic_slips(a, lda, words):
    b, c = np.zeros(16 * 4, np.float16), np.zeros(8 * 4, np.float16)
    [finding] = gpusim.check(gemm_naive[1, (32, 32)].bind(8, 4, 16, a, lda, b, 16, c, 8, 1.0, 0.0))
    assert words in finding.message


SMALL = {"block": (64, 64, 32), "threads": 128}


@pytest.mark.parametrize(
    ("transpose_a", "transpose_b", "policy"), list(itertools.product([False, True], [False, True], tiles.POLICIES))
)
def test_every_tile_gemm_option_gives_the_same_bits(transpose_a, transpose_b, policy):
    a, b = normal(0, (70, 100), np.float16), normal(1, (100, 30), np.float16)
    expected = kernels_py.tile_gemm(a, b, block=(16, 8, 16), threads=32, num_stages=1, swizzle=False)
    for clear_accum, num_stages in itertools.product([False, True], [1, 2, 3]):
        options = {
            "transpose_a": transpose_a,
            "transpose_b": transpose_b,
            "clear_accum": clear_accum,
            "num_stages": num_stages,
        }
        assert same_bits(
            kernels_py.tile_gemm(
                a.T if transpose_a else a, b.T if transpose_b else b, policy=policy, **options, **SMALL
            ),
            expected,
        )


# TileLang 0.1.15's choices: square, full_row, full_col.
@pytest.mark.parametrize(
    ("m", "n", "warps", "expected"),
    [
        (128, 128, 8, "2x4 8x1 1x8"),
        *((m, n, 4, "2x2 4x1 1x4") for m, n in ((128, 128), (128, 64), (64, 64))),
        *((m, n, 8, "2x4 8x1 1x8") for m, n in ((128, 256), (256, 128))),
        (128, 128, 16, "4x4 8x2 1x16"),
        (64, 128, 8, "2x4 4x2 1x8"),
        (96, 64, 4, "2x2 2x2 1x4"),
        (32, 32, 8, "2x4 2x4 2x4"),
        (16, 64, 4, "1x4 1x4 1x4"),
    ],
)
def test_warp_partitions(m, n, warps, expected):
    assert ["{}x{}".format(*tiles.warp_partition(m, n, warps, policy)) for policy in tiles.POLICIES] == expected.split()


@pytest.mark.parametrize(("columns", "chunks"), [(128, 8), (96, 4), (48, 2)])
def test_the_swizzle_is_tilelangs(columns, chunks):
    i, j = np.indices((16, columns))
    panel = 8 * chunks
    expected = j // panel * 16 * panel + i * panel + ((j // 8 % chunks) ^ (i % 8 // (8 // chunks))) * 8 + j % 8
    assert np.array_equal(tiles.shared_layout(16, columns)(i, j, 0), expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"block": (16, 16, 16), "threads": 128}, "4 warps cannot share"),
        ({"block": (64, 64, 24)}, "multiple of 16"),
        ({"threads": 100}, "multiple of 32"),
        ({"policy": "round"}, "full_row"),
        ({"num_stages": 9}, "fewer stages"),
        ({"threads": 32}, "registers"),
    ],
)
def test_impossible_tile_gemms_are_refused_with_the_reason(options, words):
    with pytest.raises(gpusim.InputError, match=words):
        kernels_py.tile_gemm(*np.zeros((2, 16, 16), np.float16), **options)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_swizzle_is_what_removes_the_ldmatrix_conflicts(transposed):
    options = {"m": 64, "n": 64, "k": 32, "transpose_a": transposed, "transpose_b": transposed} | SMALL
    on, off = (gpusim.profile(port_launch("tile_gemm", swizzle=swizzle, **options)).totals for swizzle in (True, False))
    assert on["shared_load_bank_conflicts"] == 0 < off["ldmatrix_bank_conflicts"]


def test_tile_functions_work_in_a_users_kernel():
    plan, layout = tiles.Plan(16, 16, 32), tiles.shared_layout(16, 16)

    @cuda.jit
    def square(a, c):
        tile = make_tensor(cuda.shared.array(256, np.float16), layout)[:, :, 0]
        sums = cuda.local.array(plan.sums_shape, np.float32)
        tiles.copy(a, 0, 0, tile)
        cuda.cp_async_commit()
        cuda.cp_async_wait()
        cuda.syncthreads()
        tiles.gemm(tile, tile, sums, plan, transpose_b=True, clear_accum=True)
        tiles.store(sums, plan, c, 0, 0)

    a = np.arange(256).reshape(16, 16) % 7
    square[1, 32](a.astype(np.float16), c := np.zeros((16, 16), np.float32))
    assert np.array_equal(c, a @ a.T)


def test_global_traffic_falls_down_the_hierarchy():
    names = ("gemm_naive_f16", "sgemm_tiled", "sgemm_hierarchical")
    naive, tiled, levels = (gpusim.profile(port_launch(name, m=128, n=128, k=64)).totals["l2_bytes"] for name in names)
    assert naive > 2 * tiled > 3 * levels


def test_attention_moves_no_score_matrix():
    counted = gpusim.profile(port_launch("flash_attention", n=128, d=8)).totals
    assert counted["global_store_sectors"] * 32 == 4 * 128 * 8
    assert counted["dram_bytes_least"] == 4 * 4 * 128 * 8


def test_softmax_survives_huge_and_masked_inputs():
    x = np.array([[1000, 1000, -np.inf, 0]], np.float32)
    assert kernels_py.softmax_online(x).tolist() == [[0.5, 0.5, 0, 0]]
