"""Arrays on the screen; breakpoints, watches and expressions; and finding a matmul's mistakes with them."""

import json
import random
import re
from functools import cache

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.analysis import contents
from gpusim.analysis.contents import CellState
from gpusim.cli import main
from tests.helpers import port_launch
from tests.views.driving import HERE, at, contents_of, module, needs_nvrtc, screen, stepper, typed

A, B = np.random.RandomState(0).randn(2, 16, 16).astype(np.float32)
TILED = ["step", str(HERE / "tiled.cu"), "--grid", "2,2", "--block", "8,8", "A=randn:16x16", "B=randn:16x16"]
TILED += ["C=zeros:16x16", "n=16"]


@cache
def matmul(*mistakes):
    return module("tiled.cu", *mistakes)["matmul"][(2, 2), (8, 8)].bind(A, B, np.zeros((16, 16), np.float32), 16)


@needs_nvrtc
class TestTiledMatmul:
    def test_lines_come_in_source_order(self):
        inner = [22, 26] * 8
        phase = [16, 17, 18, 20, *inner, 22, 29]
        assert [step.line for step in gpusim.trace(matmul())] == [4, 7, 8, 9, 10, 14, *phase, *phase, 16, 31, 32]

    def test_the_accumulator_rounds_each_product_and_each_sum(self):
        row, column = 8 + np.arange(32) // 8, np.arange(32) % 8
        acc = np.zeros(32, np.float32)
        for k, step in enumerate(at(gpusim.trace(matmul(), block=2), "acc +=")):
            acc = acc + A[row, k] * B[k, column]
            assert step.variables["acc"].tobytes() == acc.tobytes()
            assert (step.variables["k"][0], step.variables["phase"][0]) == (k % 8, k // 8)

    def test_the_header_names_the_build_and_says_if_its_results_differ(self, capsys):
        assert "debug ≠ optimised" in screen(stepper(matmul())).split("\n")[0]
        ones = module("tiled.cu")["matmul"][1, (8, 8)].bind(*np.ones((3, 64), np.float32), 8)
        assert "debug build" in screen(stepper(ones)).split("\n")[0]
        assert main([*TILED, "--optimised", "--step", "2"]) == 0
        assert "optimised build" in capsys.readouterr().out.split("\n")[0]

    def test_a_tile_holds_what_has_been_stored_so_far_forwards_and_backwards(self):
        app = stepper(matmul(), 1)
        screen(app, *typed("l", "17"))
        assert contents_of(app, "As").values.tolist() == A[:8, :8].tolist()
        assert (contents_of(app, "Bs").states == CellState.UNWRITTEN).all()
        screen(app, *typed("l", "17"))
        assert contents_of(app, "As").values.tolist() == A[:8, 8:].tolist()
        assert contents_of(app, "Bs").values.tolist() == B[:8, 8:].tolist()
        screen(app, "left")
        assert contents_of(app, "As").values.tolist() == A[:8, :8].tolist()

    def test_an_access_shows_the_whole_blocks_cells_by_default(self):
        shown = screen(app := stepper(matmul()), *typed("k", "26 if k == 3"))
        assert "── memory" in shown
        assert "As[0-7, 3] read by threads 0-63" in shown
        assert "Bs[3, 0-7] read by threads 0-63" in shown
        row = re.search(r"^2 (.*)│", shown, re.MULTILINE)[1].split()
        [read] = (cell for cell in row if cell.endswith("r"))
        assert float(read[:-1]) == pytest.approx(A[2, 3], abs=0.01)
        assert re.search(r"^2 +16\+r", screen(app, "t"), re.MULTILINE)

    def test_a_breakpoint_finds_the_thread_in_which_its_condition_holds(self):
        app, stops = stepper(matmul()), []
        for keys in (typed("k", "26 if row == 5 and col == 2 && k > 6"), "r", "R"):
            screen(app, *keys)
            moment = app.cursor.moment
            stops.append((moment.thread, *(moment.variables[name].values[moment.lane] for name in ("phase", "k"))))
        assert stops == [(42, 0, 7), (42, 1, 7), (42, 0, 7)]
        assert "No earlier step" in screen(app, "R")
        assert "no thread of block 0 stops" in screen(app, *typed("k", "26 if row == 9"))
        assert "never runs line 24" in screen(app, *typed("k", "24"))

    def test_a_watch_runs_to_each_write_of_its_element_in_either_direction(self):
        app, values = stepper(matmul()), []
        for keys in (typed("a", "Bs[6][1]"), "r", "R"):
            assert "Thread 49 writes Bs[6, 1]" in screen(app, *keys)
            values.append(contents_of(app, "Bs").values[6, 1])
        assert values == [B[6, 1], B[14, 1], B[6, 1]]
        screen(app, "d", *typed("a", "acc"), "r")
        assert app.cursor.moment.variables["k"].values[0] == 1

    def test_a_watch_on_another_blocks_element_opens_that_block(self):
        assert "block 3  warp 1  lane 2 " in screen(stepper(matmul()), *typed("a", "C[12, 10]"))

    def test_one_command_opens_the_step_that_wrote_an_element(self, capsys):
        assert main([*TILED, "C[12, 2]"]) == 0
        shown = capsys.readouterr().out
        assert "block 2  warp 1  lane 2 " in shown
        assert re.search(r"▶ 31 +C\[row", shown)

    @pytest.mark.parametrize(
        ("text", "expected"),
        [
            ("As[ty][k] * Bs[k][tx]", lambda ty, tx: A[ty, 2] * B[2, tx]),
            ("A[row * n + 1]", lambda ty, tx: A[ty, 1]),
            ("B[ty, tx + 8]", lambda ty, tx: B[ty, tx + 8]),
            ("*A", lambda ty, tx: A[0 * ty, 0]),
            ("(tx - 5) / 2", lambda ty, tx: np.trunc((tx - 5) / 2)),
            ("(tx - 5) % 2", lambda ty, tx: np.fmod(tx - 5, 2)),
            ("threadIdx.x - 1 < 3", lambda ty, tx: (tx >= 1) & (tx <= 3)),
            ("tx & 1 == 1 | 2", lambda ty, tx: tx & 1 | 2),
            ("not tx == 3 and !ty", lambda ty, tx: (tx != 3) & (ty == 0)),
            ("tx == 0 || 8 / tx > 2", lambda ty, tx: tx <= 2),
            ("1.5f * blockDim.y + lane", lambda ty, tx: 12 + 8 * ty + tx),
        ],
    )
    def test_an_expression_is_worked_out_in_every_lane_as_c_would(self, text, expected):
        screen(app := stepper(matmul()), *typed("k", "26 if k == 2"), *typed("e", text))
        version = app.cursor.moment.variables[text]
        assert version.assigned.all()
        assert version.values.tolist() == expected(*np.divmod(np.arange(32), 8)).tolist()

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("rwo", "did you mean `row`"),
            ("TILE", "macros are not known"),
            ("row = 3", "write `==`"),
            ("0 < k < 3", "cannot be chained"),
            ("As[1]", "give an index for each axis"),
            ("As[acc][0]", "whole numbers"),
            ("row[1]", "only an array or a pointer"),
            ("min(1, 2)", "cannot call"),
            ("(row", "expected `)`"),
            ("row.x", "no member `x`"),
            ("9" * 30, "does not fit"),
        ],
    )
    def test_a_wrong_expression_is_explained(self, text, message):
        assert message in screen(stepper(matmul()), *typed("l", "26"), *typed("e", text))

    def test_a_lane_has_no_value_for_an_element_that_is_out_of_bounds_or_unwritten(self):
        screen(app := stepper(matmul()), *typed("l", "17"), *typed("e", "As[0][tx + 4]"))
        assert app.cursor.moment.variables["As[0][tx + 4]"].assigned.tolist() == ([True] * 4 + [False] * 4) * 4
        screen(app, *typed("e", "Bs[0][0]"))
        assert not app.cursor.moment.variables["Bs[0][0]"].assigned.any()

    def test_the_command_line_takes_a_breakpoint_and_an_expression(self, capsys):
        assert main([*TILED, "--break", "26 if row == 6 and k == 5", "--print", "10 * row + k", "--json"]) == 0
        [step] = json.loads(capsys.readouterr().out)["steps"]
        assert step["printed"] == [10 * (4 + lane // 8) + 5 for lane in range(32)]

    def test_why_takes_a_shared_array(self):
        found = gpusim.why(matmul(), "Bs[2][5]", block=1)
        assert (found.value, found.inputs) == (B[10, 13], ["B[10, 13]"])

    def test_a_wrong_index_shows_after_one_key(self):
        shown = screen(stepper(matmul("WRONG_INDEX")), "end", "left", "y")
        assert re.search(r"A\[0, 15\] \S+ × B\[8, 7\]", shown)

    def test_a_missing_barrier_shows_at_once(self):
        shown = screen(stepper(matmul("MISSING_BARRIER")))
        assert "── warning" in shown
        assert "[race]" in shown

    def test_an_unset_accumulator_shows_at_once_and_is_never_a_number(self):
        app = stepper(matmul("UNSET_ACCUMULATOR"))
        assert "`acc` is used, but was not assigned" in screen(app)
        assert "Lane 0 makes acc from an undefined value" in screen(app, "home", *typed("l", "26")).replace(
            "; l", ". L"
        )
        screen(app, "end")
        assert (contents_of(app, "C").states[:8, :8] == CellState.GARBAGE).all()

    def test_any_keys_fill_the_screen_and_leave_five_lines_of_source(self):
        r, app = random.Random(0), stepper(matmul())
        for _ in range(40):
            screen(app, *r.choice(["n", "w", "t", "f", "v", "]", ["right"], ["right"], ["tab"], typed("e", "acc")]))
            assert [row.cell_len for row in app.lines(80, 24)] == [80] * 24
            assert len(re.findall(r"^[ ▶][ \d]{2}\d\b", screen(app).split("in each lane")[0], re.M)) >= 5


@needs_nvrtc
def test_a_reduction_in_shared_bytes_shows_as_its_pointers_floats():
    x = np.arange(128, dtype=np.float32)
    app = stepper(module("locals.cu")["reduce"][1, 128, 0, 512].bind(x, np.zeros(1, np.float32)))
    shown = screen(app, *typed("l", "105"))
    assert "sums[0-127] read by threads 0-63" in shown
    assert "u" * 32 + "r" * 32 in shown
    assert contents_of(app, "sums").values.tolist() == [*(x[:64] + x[64:]), *x[64:]]
    screen(app, "end")
    assert contents_of(app, "out").values.tolist() == [x.sum()]


@cuda.jit
def scan(x):
    tile, t = cuda.shared.array(64, np.int32), cuda.threadIdx.x
    tile[t] = x[t]
    for step in range(6):
        cuda.syncthreads()
        other = tile[t - (1 << step)] if t >= 1 << step else 0
        cuda.syncthreads()
        tile[t] += other
    x[t] = tile[t]


def test_every_round_of_a_python_scan_is_found_from_checkpoints(monkeypatch):
    monkeypatch.setattr(contents, "_LEAST_STORES_BETWEEN_CHECKPOINTS", 2)
    x = np.arange(64, dtype=np.int32) ** 2
    app, line = stepper(scan[1, 64].bind(x)), scan.py_func.__code__.co_firstlineno + 8
    for step in (4, 0, 5, 2):
        screen(app, "d", *typed("k", f"{line} if step == {step}"))
        assert contents_of(app, "tile").values.tolist() == np.convolve(x, np.ones(2 << step, int))[:64].tolist()
    screen(app, *typed("e", "(tile[t] - 9) // 2 & 1 == 0"))
    expected = (contents_of(app, "tile").values[:32] - 9) // 2 & 1 == 0
    assert app.cursor.moment.variables["(tile[t] - 9) // 2 & 1 == 0"].values.tolist() == expected.tolist()


def test_bit_fields_are_the_default_only_for_an_inexact_rounding():
    @cuda.jit
    def kernel(x):
        v = x[0]
        doubled = v + v
        third = doubled / np.float32(3)
        x[1] = third

    app = stepper(kernel[1, 1].bind(np.ones(2, np.float32)))
    shown = {app.cursor.moment.place.text.split()[0]: screen(app) for _ in range(5) if screen(app, "right")}
    assert ("── rounding" in shown["third"], shown["doubled"].count("── rounding   Tab")) == (True, 0)
    assert "── variables   Tab: rounding" in shown["doubled"]


def test_why_names_the_operands_of_each_mma():
    shown = str(gpusim.why(port_launch("hgemv_tensor_core_cute", m=64, k=32), "y[3]"))
    assert re.findall(r"16 products of (.*?\] and .*?\])", shown) == [
        "a[3, 16-31] and x[16-31]",
        "a[3, 0-15] and x[0-15]",
    ]


@needs_nvrtc
def test_the_builds_are_compared_for_a_block_that_updates_an_array_in_place(tmp_path):
    source = "__global__ void k(float* y) { int i = blockIdx.x * 32 + threadIdx.x; y[i] = y[i] * y[i] + 0.1f; }"
    (file := tmp_path / "k.cu").write_text(source, encoding="utf-8")
    y = A.ravel()[:64]
    fused = (y.astype(np.float64) ** 2 + np.float32(0.1)).astype(np.float32)
    count = np.count_nonzero((fused != y * y + np.float32(0.1))[:32])
    shown = " ".join(screen(stepper(gpusim.load(file)["k"][2, 32].bind(y)), "c").split())
    assert f"this block's results differ from the optimised build's in {count} elements of `y`" in shown
