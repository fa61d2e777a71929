import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
PROGRAM = Path(__file__).with_name("texture_mistakes.cu")


def test_the_correct_program_is_silent(in_process):
    verdict = json.loads(in_process("check", PROGRAM, "--json", "--", "none").stdout)
    assert verdict["findings"] == verdict["hints"] == []


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("unwritten", "undefined-value", "`image[3, "),
        ("unwritten_channel", "undefined-value", "`pairs[0, 1]`"),
        ("x_in_texels", "misaligned", "at x = 1"),
        ("race", "race", "`image[0, 1]`"),
        ("destroyed", "use-after-free", "`texture`, which has been destroyed"),
        ("freed", "use-after-free", "`image` has been freed"),
        ("wrong_type", "undefined-behaviour", "fetches integers from a texture that gives floats"),
        ("wrong_shape", "undefined-behaviour", "of another shape"),
        ("no_object", "out-of-bounds", "uses 0x0 as a texture object"),
        ("surface", "out-of-bounds", "`surface` as a texture object"),
    ],
)
def test_mistakes(in_process, mistake, kind, words):
    first = json.loads(in_process("run", PROGRAM, "--json", "--", mistake).stdout)["findings"][0]
    assert first["kind"] == kind
    assert words in first["message"]


def test_why_names_the_texels(in_process):
    ran = in_process("why", PROGRAM, "out[4]", "--launch", 3, "--", "none")
    assert "image[1, 0], image[1, 1]" in ran.stdout, ran.stderr
