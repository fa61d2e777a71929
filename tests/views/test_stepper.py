"""The stepper, driven by its keys."""

import asyncio
import random
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.analysis import recording
from gpusim.analysis.timeline import Timeline
from gpusim.cli import main
from gpusim.views import api
from gpusim.views.app import StepperApp
from gpusim.views.moment import Moment
from gpusim.views.sentences import sentence
from tests.helpers import ALL, PORTS, port_launch, ptx_kernel
from tests.views.driving import screen, stepper

LANES = np.arange(32)


def in_textual(launch, keys, size=(80, 24)):
    """What the real app has on the screen, at first and after each key or change of size."""

    async def drive():
        app = StepperApp(stepper(launch))
        async with app.run_test(size=size) as pilot:
            screens = []
            for key in (None, *keys):
                if key:
                    await (pilot.resize_terminal(*key) if isinstance(key, tuple) else pilot.press(key))
                await pilot.pause()
                screens.append([app.focused.render_line(y) for y in range(app.size.height)])
            await pilot.press("q")
            assert app.stepper.done
        return screens

    return asyncio.run(drive())


def text(strips):
    return "\n".join(strip.text for strip in strips)


def lane_cells(shown):
    return [
        cell for row in re.findall(r"^ *\d+-\d+ (.*)", shown, re.MULTILINE) for cell in re.findall(r"(\S*)[●○‖×·]", row)
    ]


def test_each_butterfly_round_shows_the_values_of_independent_arithmetic():
    launch = port_launch("hgemv_k32_f16", m=8, k=64)
    a, x = (launch.inputs[name].astype(np.float64) for name in "ax")
    s = (a[0, :32] * x[:32]).astype(np.float16)
    s = (a[0, 32:] * x[32:] + s).astype(np.float16)
    screens = in_textual(launch, ["f", "n", "n", "n", "n", "n"])[2:]
    for number, (mask, shown) in enumerate(zip((16, 8, 4, 2, 1), map(text, screens)), 1):
        before, s = s, s + s[LANES ^ mask]
        assert lane_cells(shown) == [f"{bits:04x}" for bits in s.view(np.uint16)]
        assert f"reads {before.view(np.uint16)[mask]:04x} from lane {mask} " in shown
        assert f"shuffle xor {mask}, round {number}" in shown
        assert re.search(r"covers (.*) \d+ lanes", shown)[1].split() == ["·" if lane % mask else "■" for lane in LANES]


def test_stepping_back_and_resizing_back_restore_the_screen_exactly():
    keys = ["right"] * 7 + ["left"] * 7 + [(160, 48), (30, 9), (80, 24)]
    screens = in_textual(port_launch("hgemv_k32_f16", m=8, k=64), keys)
    assert screens[:8] == screens[14:6:-1]
    assert len({text(strips) for strips in screens[:8]}) == 8
    assert (len(screens[15]), screens[17]) == (48, screens[0])


def test_punctuation_tab_and_digits_reach_the_stepper():
    keys = ["question_mark", "escape", "g", "7", "enter", "tab", "full_stop", "W"]
    shown = list(map(text, in_textual(port_launch("hgemv_k32_f16", m=8, k=64), keys)))
    assert "play or pause" in shown[1]
    assert ("step 7/" in shown[5], "── memory" in shown[5], "── rounding" in shown[6]) == (True,) * 3
    assert ("instr 1/" in shown[7], "warp 3 of 4" in shown[8]) == (True, True)


def test_blocks_lines_and_playing():
    launch = port_launch("hgemv_k32_f16", m=64, k=64)
    app = stepper(launch)
    assert "Lane 0 writes y[37]" in screen(app, "b", "9", "enter", "w", "l", "2", "1", "enter")
    assert "no block 99" in screen(app, "b", "9", "9", "enter")
    screen(app, "home", "space")
    for _ in range(100):
        app.tick()
    assert (app.cursor.at_end, app.playing) == (True, False)


def test_half_warp_groups_show_as_two():
    shown = screen(stepper(port_launch("hgemv_k16_f16", m=8, k=16)), "n")
    assert "2 groups of 16" in shown
    assert "14 ┃16" in shown


def test_the_rounding_of_the_chosen_lane():
    launch = port_launch("hgemv_k32_f16", m=8, k=32)
    a, x = launch.inputs["a"][0, 1], launch.inputs["x"][1]
    shown, bits = screen(stepper(launch), "down", "l", "1", "7", "enter", "tab"), f"{(a * x).view(np.uint16):016b}"
    assert Fraction(re.search(r"exact +(\S+)", shown)[1]) == Fraction(float(a)) * Fraction(float(x))
    assert f"sign {bits[0]}  exponent {bits[1:6]}  fraction {bits[6:]}" in shown
    assert "fused: one rounding" in shown


def test_an_mma_shows_its_matrices_and_the_cells_that_are_thrown_away():
    launch = port_launch("hgemv_tensor_core_cute", m=64, k=16)
    app = stepper(launch)
    row = re.search(r"^ 1 T4 +(.*)", screen(app, "n", size=(100, 50)), re.MULTILINE)[1].split()
    assert [cell.startswith("(") for cell in row] == [False] + [True] * 7
    assert float(row[0]) == pytest.approx(float(launch.run()["y"][1]), rel=1e-2)
    assert "A, 16 x 16" in screen(app, "tab")


@cuda.jit
def every_state(out):
    tile, lane = cuda.shared.array(64, np.float32), cuda.laneid
    if lane >= 20:
        return
    if lane < 4:
        cuda.syncwarp(0xFF)
    elif lane < 8:
        tile[lane % 2 * 32] = 1
        cuda.syncwarp(0xFF)
    out[lane] = 1


def test_lanes_that_are_active_masked_waiting_exited_or_absent_look_different():
    launch = every_state[1, 24].bind(np.zeros(32))
    step = next(step for step in gpusim.trace(launch) if step.source.startswith("tile[lane"))
    assert step.lanes == ["waiting"] * 4 + ["active"] * 4 + ["masked"] * 12 + ["exited"] * 4 + ["absent"] * 8
    shown = screen(app := stepper(launch), "l", *str(step.line), "enter")
    assert re.findall("[●○‖×·]", "".join(re.findall(r"^ *\d+-\d+ .*", shown, re.MULTILINE))) == list(
        "‖" * 4 + "●" * 4 + "○" * 12 + "×" * 4 + "·" * 8
    )
    assert "◀ conflict" in screen(app, "tab")


def test_a_faulting_kernel_opens_at_the_fault_in_its_block_warp_and_lane():
    @cuda.jit
    def kernel(x):
        i = cuda.grid(1)
        x[i] = i

    shown = screen(stepper(kernel[4, 64].bind(np.zeros(165))))
    assert "block 2 of 4  warp 1 of 2  lane 5" in shown
    assert re.search(r"▶ *\d+! +x\[i\] = i", shown)
    assert "`x[165]`" in shown


def test_breakpoint_opens_the_stepper_there_and_the_launch_then_finishes(monkeypatch):
    @cuda.jit
    def kernel(x):
        if cuda.grid(1) == 70:
            breakpoint()
        x[cuda.grid(1)] = 1

    opened = []
    monkeypatch.setattr(api, "browse", opened.append)
    kernel[2, 64](x := np.zeros(128))
    kernel[1, 64](x)
    [cursor] = opened
    assert (cursor.timeline.recording.block, cursor.lane, cursor.moment.place.text.strip()) == (1, 6, "breakpoint()")
    assert x.all()


def test_breakpoint_does_not_interrupt_a_command_that_collects_launches(tmp_path, capsys):
    (script := tmp_path / "two.py").write_text(
        "import numpy as np\nfrom gpusim import cuda\n"
        "@cuda.jit\ndef first(x):\n    x[0] = 1\n    breakpoint()\n"
        "@cuda.jit\ndef second(x):\n    x[0] = 2\n"
        "first[1, 1](np.zeros(1))\nsecond[1, 1](np.zeros(1))\n"
    )
    assert main(["check", str(script)]) == 0
    assert capsys.readouterr().out.startswith("No findings in 2 launches of first, second.\n")
    assert main(["step", str(script), "--kernel", "second"]) == 0
    assert capsys.readouterr().out.startswith("second: block 0")


def sentences(launch):
    timeline = Timeline(api.recording_of(launch, None), 0)
    return [sentence(Moment(timeline, span)) for span in timeline.steps]


def test_lanes_that_were_never_launched_are_not_counted_as_covered():
    @cuda.jit
    def kernel(x):
        v = x[cuda.laneid]
        for distance in (16, 8, 4, 2, 1):
            v += cuda.shfl_down_sync(ALL, v, distance)
        x[cuda.laneid] = v

    assert [text for text in sentences(kernel[1, 20].bind(np.ones(20, np.int32))) if "covers" in text][-1].endswith(
        "covers 20 lanes."
    )


def test_a_branch_is_told_by_where_each_side_next_does_work():
    @cuda.jit
    def kernel(x):
        v = x[cuda.laneid]
        if cuda.laneid >= 4:
            v += 1
        x[cuda.laneid] = v

    [text] = (text for text in sentences(kernel[1, 32].bind(np.ones(32, np.int32))) if "diverges" in text)
    first, second = re.fullmatch(
        r".*lanes 4-31 continue to line (\d+), while lanes 0-3 jump to line (\d+)\.", text
    ).groups()
    source = Path(__file__).read_text(encoding="utf-8").split("\n")
    assert [source[int(n) - 1].strip() for n in (first, second)] == ["v += 1", "x[cuda.laneid] = v"]


def test_of_the_registers_that_a_line_writes_the_loaded_one_is_shown(tmp_path):
    kernel = ptx_kernel(tmp_path, "ld.global.b32 %r1, [%at]; mov.b32 %r2, 0;")
    assert any(
        "%r1 becomes 7 in all 32 lanes" in text for text in sentences(kernel[1, 32].bind(np.full(32, 7, np.int32)))
    )


def test_a_block_that_reads_what_others_write_is_recorded_in_the_whole_run():
    @cuda.jit
    def kernel(counter):
        ticket = cuda.atomic.add(counter, 0, 1)  # noqa: F841

    assert gpusim.trace(kernel[4, 32].bind(np.zeros(1, np.int32)), block=3)[-1].variables["ticket"].tolist() == list(
        range(96, 128)
    )


def test_an_endless_trace_is_cut_and_says_so(monkeypatch):
    @cuda.jit
    def kernel(x):
        while x[0] == 0:
            pass

    monkeypatch.setattr(recording, "MAX_EVENTS", 500)
    launch = kernel[2, 1].bind(np.zeros(1))
    assert gpusim.trace(launch).cut
    assert "The trace is cut here" in screen(stepper(launch), "end")


def test_trace_gives_programs_and_notebooks_the_same_steps():
    @cuda.jit
    def scan(out):
        v = cuda.laneid  # <b>[bold]
        for delta in (1, 2, 4, 8, 16):
            other = cuda.shfl_up_sync(ALL, v, delta)
            if cuda.laneid >= delta:
                v += other
        out[cuda.laneid] = v

    trace = gpusim.trace(scan[1, 32].bind(np.zeros(32)))
    shuffles = [step.shuffle_sources for step in trace if step.shuffle_sources]
    assert shuffles[2] == [lane - 4 if lane >= 4 else lane for lane in range(32)]
    assert trace[-1].variables["v"].tolist() == np.cumsum(LANES).tolist()
    assert "&lt;b&gt;[bold]" in trace._repr_html_()
    assert re.search(r"^ +9 .* 45 0-9$", str(trace), re.MULTILINE)


def test_plain_ptx_shows_its_registers(tmp_path):
    launch = ptx_kernel(tmp_path, "mul.lo.u32 %r1, %t, 3;\nst.global.u32 [%at], %r1;")[1, 32].bind(
        np.zeros(32, np.int32)
    )
    assert lane_cells(screen(stepper(launch), "right")) == [str(3 * lane) for lane in LANES]


KEYS = [
    *"nnnp.,wWvVfxyc?][urRmst",
    "right",
    "right",
    "right",
    "left",
    "down",
    "tab",
    "pagedown",
    "enter",
    "escape",
    "end",
    "home",
]


@pytest.mark.parametrize("name", PORTS)
def test_any_keys_at_any_size_fill_the_screen_exactly(name):
    r, app = random.Random(name), stepper(port_launch(name, **PORTS[name].step_sizes), 0)
    for _ in range(60):
        app.press(r.choice(KEYS))
        width, height = r.choice([(80, 24), (80, 24), (20, 8), (100, 33), (160, 48)])
        assert [row.cell_len for row in app.lines(width, height)] == [width] * height
