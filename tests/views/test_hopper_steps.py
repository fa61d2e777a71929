"""What the stepper says and shows of mbarriers, bulk copies, clusters and `wgmma`."""

import re

import numpy as np

import gpusim
from gpusim import cuda
from gpusim.analysis.contents import CellState
from tests.views.driving import at, contents_of, module, needs_nvrtc, screen, stepper, typed

pytestmark = needs_nvrtc
A = np.arange(16 * 32, dtype=np.float32).reshape(16, 32)


def tile_copy(nbytes=1024):
    a = cuda.to_device(A)
    arguments = cuda.tensor_map(a, (8, 32), swizzle=128), a, np.zeros((8, 32), np.float32), nbytes
    return module("hopper.cu")["tile_copy"][1, 64].bind(*arguments)


def test_a_barrier_and_a_copy_are_told_from_start_to_finish():
    said = {step.line: step.summary for step in gpusim.trace(tile_copy())}
    assert said[17] == "Lane 0 sets up `full`, for 1 arrival a phase."
    assert said[19] == "Lane 0 arrives at `full`, announcing bytes; it is now in phase 0, and waits for 1,024 bytes."
    assert said[20].startswith("Lane 0 starts copying 1,024 bytes from a[8, 0] to a[15, 31] into tile[0, 0] to tile[7,")
    assert said[23].startswith("Copies land, and all 32 lanes get past `full`")
    assert said[23].endswith("now in phase 1, and waits for 1 arrival.")
    assert said[30] == "Lane 0 waits until the bulk copies of all groups have read their sources."


def test_a_tile_is_in_flight_until_its_barrier_is_passed_and_then_is_swizzled():
    app = stepper(tile_copy())
    shown = screen(app, *typed("l", "20"))
    assert "full  phase 0 (parity 0)  waits for 1,024 bytes" in shown
    assert "in flight  1,024 B to tile[0, 0] to tile[7, 31], signals full" in shown
    assert (contents_of(app, "tile").states == CellState.IN_FLIGHT).all()

    rows = re.findall(r"^tile\[\d, 0\] (.*)", screen(app, *typed("l", "23"), "tab", size=(80, 40)), re.MULTILINE)
    drawn = np.array([list(map(int, re.findall(r"\d", row))) for row in rows[:8]])
    assert drawn.tolist() == [[chunk ^ row for chunk in range(8)] for row in range(8)]
    expected = np.take_along_axis(A[8:].reshape(8, 8, 4), drawn[..., None], axis=1)
    assert contents_of(app, "tile").values.tolist() == expected.reshape(8, 32).tolist()
    assert not app.cursor.moment.events[-1].pending.transfers


def test_a_deadlock_shows_what_its_barrier_still_waits_for():
    assert "full  phase 0 (parity 0)  waits for 1,024 bytes" in screen(stepper(tile_copy(2048)), "tab")


def test_why_follows_an_element_through_both_copies():
    found = gpusim.why(tile_copy(), "out[1, 5]")
    assert (found.value, found.inputs) == (2 * A[9, 1], ["a[9, 1]"])
    assert "by thread 0" in str(found)


def test_a_block_sees_what_its_neighbour_stores_and_not_what_it_sends():
    launch = module("hopper.cu")["neighbours"][4, 32].bind(np.zeros(128, np.int32))
    trace = gpusim.trace(launch, block=3)
    assert at(trace, "int* theirs")[0].summary == "theirs becomes &box[0]@0 in all 32 lanes."
    assert at(trace, "theirs[t]")[0].summary.endswith("box[0] to box[31] (1 pass) of the cluster's block 0.")
    assert "wait until the whole cluster has arrived" in at(trace, "CLUSTER_SYNC")[0].summary
    screen(app := stepper(launch, 3), "end")
    assert contents_of(app, "box").values.tolist() == list(range(200, 232))


def test_a_wgmma_is_in_flight_until_its_group_is_awaited():
    halves = np.ones((64, 64), np.float16)
    launch = module("../machine/warpgroup_gemm.cu")["gemm"][1, 128].bind(
        halves, halves, np.zeros(4096, "f4"), 64, 64, 64
    )
    steps = [step for step in gpusim.trace(launch) if "wgmma`" in step.summary and "fence" not in step.summary]
    assert ["adds C" in step.summary for step in steps[:4]] == [False, True, True, True]
    assert steps[0].summary.startswith("The warpgroup starts a `wgmma`, which multiplies A (64 x 16) by B (16 x 64);")
    assert [len(step._moment.events[-1].pending.transfers) for step in steps] == [1, 2, 3, 4, 4, 4, 0]
