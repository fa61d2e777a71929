"""What is in a page, as far as can be seen without a browser."""

import html
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpusim
from gpusim import cuda, layout
from gpusim.views.page import limits, sources


def data_of(text):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', text, re.S)[1])


def saved(cli, command):
    status, printed = cli(f"{command} --html page.html")
    assert status == 0
    return data_of(Path("page.html").read_text(encoding="utf-8")), printed


@cuda.jit
def racy(out):
    tile = cuda.shared.array(64, np.float32)
    tile[cuda.threadIdx.x] = 1
    out[cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x] if 1 < 2 else 0


def test_the_gemv_is_one_small_whole_file(cli):
    data, printed = saved(cli, "step hgemv_k32_f16")
    text = Path("page.html").read_text(encoding="utf-8")
    assert len(text.encode()) < 1_000_000
    assert (printed, data["cuts"], data["simplified"]) == ("Saved page.html\n", [], [])
    assert re.findall(r"https?://[^\"]*|\b(?:src|href)=|url\(|@import", text) == ["http://www.w3.org/2000/svg"]


def test_a_page_has_the_terminals_steps(cli):
    data, _ = saved(cli, "step hgemv_k16_f16")
    for warp in data["warps"]:
        steps = json.loads(cli(f"step hgemv_k16_f16 --warp {warp['warp']} --json")[1])["steps"]
        assert [
            (data["stacks"][step["stack"]][0][1], data["texts"][step["sentences"][0]], data["texts"][step["states"]])
            for step in warp["steps"]
        ] == [(step["line"], step["summary"], " ".join(step["lanes"])) for step in steps]


def test_a_long_recording_says_what_was_cut(cli, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 50)
    data, printed = saved(cli, "step hgemv_k32_f16 --warp 3")
    assert [warp["warp"] for warp in data["warps"]] == [0, 3]
    assert "lacks warps 1-2" in data["cuts"][0] and data["cuts"][0] in printed

    monkeypatch.setattr(limits, "MOST_STEPS", 5)
    data, printed = saved(cli, "step hgemv_k32_f16 --step 10")
    assert [(warp["first"], len(warp["steps"])) for warp in data["warps"]] == [(7, 5)]
    assert "has steps 8 to 12 of warp 0's 24, and no other warp" in printed


def test_of_a_long_file_only_the_lines_near_those_that_ran_are_kept(tmp_path):
    file = tmp_path / "long.cu"
    file.write_text("\n\n" + "".join(f"int line{number};\n" for number in range(3, 1001)))
    lines = sources.highlighted(str(file), {3, 500, 510})
    assert list(lines) == [*range(1, 24), *range(480, 531)]
    assert all("".join(text for _, text in lines[number]) == f"int line{number};" for number in list(lines)[2:])


@pytest.mark.parametrize("command", ["step hgemv_k16_f16", "mma --type s8", "layout (4,8):(8,1)"])
def test_a_page_overwrites_only_a_page(command, cli):
    Path("kernel.py").write_text("precious")
    status, printed = cli(f"{command} --html kernel.py")
    assert (status, "would be overwritten" in printed, Path("kernel.py").read_text()) == (2, True, "precious")
    status, printed = cli(f"{command} --html kernel.py/page.html")
    assert (status, "cannot write" in printed) == (2, True)


def test_json_stays_alone_on_standard_output(cli):
    printed = cli("mma --type s8 --json --html page.html")[1]
    assert set(json.loads(printed.removesuffix("Saved page.html\n"))) == {"a", "b", "c"}


def in_frame(text):
    return data_of(html.unescape(re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', text)[1]))


def test_layouts_and_atoms_draw_themselves():
    assert in_frame(layout.Layout((2, 3), (3, 1))._repr_html_())["offsets"] == [0, 1, 2, 3, 4, 5]
    assert in_frame(layout.parse_layout("Sw<1,0,1> o (2,2):(2,1)")._repr_html_())["offsets"] == [0, 1, 3, 2]
    assert in_frame(layout.mma_atom()._repr_html_())["atom"]["c"]["threads"][:9] == [0, 0, 1, 1, 2, 2, 3, 3, 4]
    copy = layout.make_tiled_copy(layout.CopyAtom(np.float32, 64), layout.Layout((2, 1)))
    assert in_frame(copy._repr_html_())["holders"] == [[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]]


def test_what_cannot_be_drawn_is_left_to_be_printed():
    coordinates = layout.make_identity_tensor((2, 2)).layout
    for undrawable in (coordinates, layout.Layout((0, 4)), layout.Layout(4, 2**60)):
        assert undrawable._repr_html_() is None


def test_findings_draw_themselves():
    findings = gpusim.check(racy[1, 64].bind(np.zeros(64, np.float32)))
    race = next(finding for finding in findings if finding.kind == "race")
    assert "hazard: race" in race._repr_html_() and "if 1 &lt; 2" in race._repr_html_()
    assert race._repr_html_() in findings._repr_html_()
    assert findings == list(findings)


@pytest.mark.parametrize("is_notebook", [True, False])
def test_step_shows_the_page_only_in_a_notebook(is_notebook, monkeypatch, capsys):
    shown = []
    shell = SimpleNamespace(kernel=object()) if is_notebook else SimpleNamespace()
    display = SimpleNamespace(display=lambda bundle, raw: shown.append(bundle))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, display=display))
    gpusim.step(racy[1, 64].bind(np.zeros(64, np.float32)))
    assert ("step 1" in capsys.readouterr().out) != is_notebook
    assert [len(in_frame(bundle["text/html"])["warps"]) for bundle in shown] == [2] * is_notebook
