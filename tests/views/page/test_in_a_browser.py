"""The pages in a real browser. Expected values come from NumPy, the PTX manual, or the terminal's stepper."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from gpusim import layout
from gpusim.views.page import limits

pytestmark = pytest.mark.slow
PAGE = Path("page.html")

WARP_SUM = """
import numpy as np
from gpusim import cuda

@cuda.jit
def warp_sum(x, out):
    v = x[cuda.threadIdx.x]
    for mask in (16, 8, 4, 2, 1):
        v += cuda.shfl_xor_sync(0xFFFFFFFF, v, mask)
    if cuda.laneid == 0:
        out[cuda.threadIdx.x // 32] = v

warp_sum[1, 64](np.arange(64, dtype=np.float32) ** 2, np.zeros(2, np.float32))
"""

REDUCTION = """
import numpy as np
from gpusim import cuda

@cuda.jit
def block_sum(x, out):
    tile, thread = cuda.shared.array(80, np.int32), cuda.threadIdx.x
    tile[thread] = x[thread]
    stride = 32
    while stride:
        cuda.syncthreads()
        if thread < stride:
            tile[thread] += tile[thread + stride]
        stride //= 2
    if thread == 0:
        out[0] = tile[0]

block_sum[1, 64](np.arange(64, dtype=np.int32) ** 2, np.zeros(1, np.int32))
"""

CALLS = """
struct Pair { int low; float high; };
__device__ int twice(int v) {
    int doubled = 2 * v;
    return doubled;
}
__global__ void calls(int *out) {
    __shared__ int table[32][32];
    int lane = threadIdx.x, unset;
    Pair pair = {lane, 0.5f * lane};
    short twin = lane ^ 1;
    int *mine = out + lane;
    table[lane][0] = twice(pair.low);
    unset = twin;
    *mine = table[lane][0] + unset;
}
"""

BULK_COPY = """.version 8.0
.target sm_90
.address_size 64
.visible .entry copy(.param .u64 x) {
    .shared .align 16 .b32 tile[16];
    .shared .align 8 .b64 full;
    .reg .b64 %x;
    .reg .pred %done;
    ld.param.u64 %x, [x];
    mbarrier.init.shared.b64 [full], 1;
    fence.proxy.async;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 64;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%x], 64, [full];
WAIT:
    mbarrier.try_wait.parity.shared.b64 %done, [full], 0;
    @!%done bra WAIT;
    ret;
}
"""

MARKUP = "</script><script>window.ran = 1</script><!-- <img src=x onerror='window.ran = 1'> &amp; {data}"
FULL_OF_MARKUP = f'''
import numpy as np
from gpusim import cuda

@cuda.jit
def kernel(out):  # {MARKUP}
    """{MARKUP}"""
    out[cuda.threadIdx.x + 1] = 1  # {MARKUP}

kernel[1, 32](np.zeros(32, np.float32))
'''


@pytest.fixture
def show(cli, tab):
    """Saves a command's page, and opens it."""

    def show(command, script=None, status=0, **screen):
        if script:
            Path("k.py").write_text(script)
        assert cli(f"{command} --html {PAGE}")[0] == status
        tab.open(PAGE, **screen)

    return show


def numbers(texts):
    return [float(text) for text in texts]


def test_the_lanes_and_arrows_follow_a_butterfly(show, tab):
    show("step k.py", WARP_SUM)
    lanes, values = np.arange(32), np.arange(32.0) ** 2
    tab.press("DOWN DOWN")
    for round, mask in enumerate((16, 8, 4, 2, 1), 1):
        before, values = values, values + values[lanes ^ mask]
        tab.press("n")
        assert numbers(tab.texts(".lane .value")) == values.tolist()
        assert tab.text(".sentence").startswith(f"Lane 2 reads {before[2 ^ mask]:.0f} from lane {2 ^ mask} ")
        # An arrow runs from the middle of one lane's cell to the middle of another's.
        paths = tab.evaluate("[...document.querySelectorAll('.arrow.now path')].map((p) => p.getAttribute('d'))")
        ends = sorted((float(path.split()[-1]), float(path.split()[1])) for path in paths)
        heights = [to for to, _ in ends]
        assert [heights.index(start) for _, start in ends] == (lanes ^ mask).tolist()
        assert len(tab.texts(".arrow.heavy")) == 2**round - 1
    assert tab.hover(".shuffle .cell", 6 * 5 + 5)[1:] == [f"reads {before[4]:.0f} from lane 4", "covers lanes 0-31"]
    tab.press("w")
    assert numbers(tab.texts(".lane .value")) == [(np.arange(32, 64) ** 2).sum()] * 32


def test_an_undefined_value_is_no_number_and_a_printed_expression_is_in_the_lanes(show, tab):
    half_set = "t = cuda.shared.array(64, np.float32); t[cuda.threadIdx.x % 16] = 1; v = t[cuda.laneid]"
    show("step k.py --line 9 --print mask+1", WARP_SUM.replace("v = x[cuda.threadIdx.x]", half_set), status=1)
    assert tab.texts(".shuffle .cell") == ["1", "?"] * 16 + ["?", "?"] * 16
    assert tab.texts(".lane .value") == ["17"] * 32


def test_every_step_says_what_the_terminal_says(show, tab, cli):
    show("step hgemv_k32_f16")
    for step in json.loads(cli("step hgemv_k32_f16 --json")[1])["steps"]:
        assert tab.text(".sentence") == step["summary"].replace("`", "")
        assert tab.text(".line.current .gutter") == str(step["line"])
        assert len(tab.texts(".lane.active")) == step["lanes"].count("active")
        tab.press("RIGHT")


def test_the_keys_and_the_slider_move(show, tab):
    show("step k.py --step 4", WARP_SUM)
    total = int(tab.text(".position").split()[-1])
    for keys, step in [("", 4), ("LEFT", 3), ("END RIGHT", total), ("HOME LEFT", 1), ("g 7 ENTER", 7)]:
        tab.press(keys)
        assert tab.text(".position") == f"step {step} of {total}"
    tab.press("l 1 1 ENTER")
    assert (tab.text(".line.current .gutter"), len(tab.texts(".lane.active"))) == ("11", 1)
    tab.press("l 2 ENTER")
    assert "never runs line 2" in tab.text(".sentence")
    tab.click(".line", 6)
    assert tab.text(".line.current .gutter") == "7"
    tab.press("f")
    assert tab.texts(".lane .value")[3] == np.float32(9).tobytes()[::-1].hex()
    tab.press("n LEFT .")
    assert tab.text(".ptx .current").startswith("shfl.sync.bfly")
    tab.click(".track input")
    assert abs(int(tab.text(".position").split()[1].rstrip(",")) - total / 2) <= 1
    tab.press("SPACE")
    assert "Pause" in tab.texts(".transport button")
    tab.press("SPACE ?")
    assert "play or pause" in tab.text("dialog[open]")


def test_a_shared_array_shows_its_contents_and_who_touches_them(show, tab):
    show("step k.py", REDUCTION)
    assert len(tab.texts(".array .cell.unwritten")) == 80
    tile = np.arange(64) ** 2
    for stride in (32, 16, 8, 4, 2, 1):
        tile[:stride] += tile[stride : 2 * stride]
        tab.press("l 1 3 ENTER")
        assert tab.texts(".array .cell") == [*map(str, tile), *[""] * 16]
        assert numbers(tab.texts(".array .cell.written")) == tile[:stride].tolist()
        assert numbers(tab.texts(".array .cell.read")) == tile[stride : 2 * stride].tolist()
    assert tab.hover(".array .cell", 1) == [
        f"tile[1] = {tile[1]} (0x{tile[1]:08x})",
        "read by thread 0 (this warp's lane 0)",
    ]
    tab.press("l 8 ENTER t")
    assert numbers(tab.texts("[aria-label=tile] .cell.written")) == list(range(64))
    tab.click("[aria-label=tile] .cell", 37)  # Thread 37 wrote it.
    assert (tab.text(".variables h2"), tab.element("select").get_property("value")) == ("lane 5", "warp 1")


def test_cpp_shows_its_locals_its_calls_and_its_bank_conflicts(show, tab):
    pytest.importorskip("cuda.bindings")
    Path("k.cu").write_text(CALLS)
    show("step k.cu --grid 1 --block 32 out=zeros:32 --line 4 --lane 3")
    assert tab.texts(".stack button") == ["calls k.cu:13", "twice k.cu:4"]
    assert tab.texts(".chip") == ["vint3", "doubledint6"]
    assert re.fullmatch(r"lane 7, register %r\d+", tab.hover(".lane", 7)[1])
    tab.click(".stack button", 0)
    assert tab.text(".line.current .gutter") == "13"
    for keys, line in [
        ("u", 13),
        ("[", 13),
        ("[", 12),
        ("] ] ]", 14),
        ("k 4 ENTER END R", 4),
        ("l 1 4 ENTER LEFT", 13),
    ]:
        tab.press(keys)
        assert tab.text(".line.current .gutter") == str(line)
    assert {"unsetint–", "pair.highfloat1.5", "twinshort2", "mineint*&out[3]"} <= set(tab.texts(".chip"))
    assert tab.texts(".cell.conflict") == [str(lane) for lane in range(1, 32)]  # A column is all in one bank.


def test_a_bulk_copy_is_in_flight_until_its_barrier_is_waited_for(show, tab):
    Path("k.ptx").write_text(BULK_COPY)
    show("step k.ptx --grid 1 --block 1 x=arange:16:i32 --line 13")
    barrier, copy = tab.texts(".pipeline dd")
    assert (barrier, copy.startswith("64 B to tile[0] to tile[15]")) == ("phase 0 (parity 0), waits for 64 bytes", True)
    assert tab.texts(".array h2") == ["x", "tile"]  # An mbarrier is not drawn as an array.
    assert len(tab.texts("[aria-label=tile] .cell.in-flight")) == 16
    tab.press("END")
    assert tab.text(".pipeline dd").startswith("phase 1")
    assert numbers(tab.texts("[aria-label=tile] .cell")) == list(range(16))


def test_source_that_is_full_of_markup_stays_text(cli, tab):
    name = "<img src=x onerror=ran=1>&amp;.py"
    Path(name).write_text(FULL_OF_MARKUP)
    assert cli("step", name, "--html", PAGE)[0] == 1
    tab.open(PAGE)
    shown = [re.sub(r"^\d+", "", line) for line in tab.texts(".line")]
    assert shown == FULL_OF_MARKUP.splitlines()
    tab.press("c")
    assert MARKUP in tab.text("dialog .finding") and name in tab.text("dialog .finding")
    assert tab.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_page_that_was_cut_says_so_and_keeps_the_step_numbers(show, tab, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 5)
    monkeypatch.setattr(limits, "MOST_INSTRUCTIONS_TO_STEP_BY", 0)
    show("step hgemv_k32_f16 --step 18")
    assert "steps 16 to 20" in tab.element(".cuts").text
    tab.press("HOME")
    assert tab.text(".position") == "step 16 of 24"
    tab.press("g 3 ENTER")
    assert "not on this page" in tab.text(".sentence")


@pytest.mark.parametrize(("options", "rows"), [("", 16), ("--shape m64n8k16", 64)])
def test_the_slider_for_n_fills_the_mma(options, rows, show, tab):
    show(f"mma {options}")
    for vectors in range(1, 9):
        assert tab.text(".headline").startswith(f"{vectors}/8 useful" if vectors < 8 else "100% useful")
        assert len(tab.texts("[aria-label=D] .used")) == rows * vectors
        assert len(tab.texts("[aria-label=D] .wasted")) == rows * (8 - vectors)
        assert len(tab.texts(".meter .used")) == vectors
        tab.press("RIGHT")
    tab.click(".dial input")
    assert tab.text(".count") in ("N = 4 vectors", "N = 5 vectors")


def test_an_mmas_cells_name_the_lane_and_register_of_the_ptx_manual(show, tab):
    show("mma --lane 5")
    assert tab.texts("[aria-label=A] .picked") == ["a0", "a0", "a2", "a2", "a1", "a1", "a3", "a3"]
    for row, column in [(0, 0), (3, 9), (12, 6), (15, 15)]:
        lane, register = 4 * (row % 8) + column % 8 // 2, row // 8 + 2 * (column // 8)
        assert tab.hover("[aria-label=A] .cell", 16 * row + column) == [
            f"A[{row}, {column}]",
            f"lane {lane}, register a{register}, {('low', 'high')[column % 2]} half",
        ]
    tab.click("[aria-label=D] .cell", 3 * 8)
    assert tab.text(".lead").endswith("from lanes 12-15, times column 0 of B, from lanes 0-3. It lands in lane 12.")


def test_a_step_names_the_registers_of_its_mma(show, tab):
    show("step hgemv_tensor_core_cute")
    tab.press("n x")
    instruction = next(text for text in tab.texts(".ptx div") if text.startswith("mma"))
    results = re.findall(r"%\w+", instruction)[:2]
    assert tab.hover("[aria-label=D] .cell", 8 * 9 + 3)[1:] == [
        f"lane 5, register {results[1]}, high half",
        "never reaches memory",
    ]


def test_the_keyboard_reaches_what_the_pointer_does(show, tab):
    show("layout (4,8):(8,1)")
    assert numbers(tab.texts(".cell")) == list(range(32))
    tab.press("TAB TAB TAB TAB DOWN DOWN RIGHT")
    assert tab.tooltip() == ["(2, 1) → offset 17"]
    tab.press("ENTER ESCAPE RIGHT")
    assert tab.texts(".picked") == ["18"]


def test_a_swizzle_and_a_partition(show, tab):
    show("layout Sw<3,3,3>")
    plain = np.arange(0, 512, 8)
    assert numbers(tab.texts(".cell")) == (plain ^ (plain >> 3 & 0b111000)).tolist()
    tab.press("v")
    assert numbers(tab.texts(".cell")) == plain.tolist()
    show("layout ((2,2),2):((1,0),2) --tile 2,2 --thread 3")
    assert tab.texts(".picked") == ["T3V0", "T3V1"]
    assert [line.split()[1] for line in tab.hover(".cell", 2)[1:]] == ["1", "3"]


@pytest.mark.parametrize("command", ["step hgemv_k32_f16 --step 20", "mma", "layout (64,64)"])
def test_a_phone_needs_no_sideways_scrolling_and_both_themes_differ(command, show, tab):
    def is_dark():
        return int(re.search(r"\d+", tab.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    show(command, width=360, height=740, theme="dark")
    assert tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
    assert is_dark()
    tab.press("i")
    assert not is_dark()


def test_a_notebooks_frame_works_in_its_sandbox(tab, tmp_path):
    (tmp_path / PAGE).write_text(layout.Layout((4, 8), (8, 1))._repr_html_(), encoding="utf-8")
    tab.open(tmp_path / PAGE)
    tab.driver.switch_to.frame(0)
    tab.click(".cell", 9)
    tab.press("RIGHT")
    assert tab.texts(".picked") == ["10"]
