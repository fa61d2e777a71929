"""Nothing is lost between a finding and the verdict, and the verdict says what it leaves out."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.cli.values import read_array

KERNELS = """import sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import gpusim
from gpusim import cuda

@cuda.jit
def good(x):
    x[cuda.grid(1)] = 1

@cuda.jit
def racy(x):
    x[0] += 1  {comment}

def race():
    racy[1, 32](np.zeros(1))

good[1, 32](np.zeros(32))
"""
WAYS_TO_LOSE_IT = {
    "filtered warnings": "warnings.simplefilter('ignore')\nrace()",
    "recorded warnings": "with warnings.catch_warnings(record=True):\n    race()",
    "a thread": "t = threading.Thread(target=race)\nt.start()\nt.join()",
    "a thread that outlives the script": "threading.Timer(0.05, race).start()",
    "a pool": "with ThreadPoolExecutor() as pool:\n    pool.submit(race)",
    "exit": "race()\nsys.exit(0)",
    "a failed assertion": "race()\nassert False",
}


@pytest.fixture
def script(cli):
    def write(rest, comment=""):
        Path("s.py").write_text(KERNELS.replace("{comment}", comment) + rest)

    return write


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("way", WAYS_TO_LOSE_IT)
def test_a_race_reaches_the_verdict(cli, script, command, way):
    script(WAYS_TO_LOSE_IT[way])
    status, printed = cli(f"{command} s.py")
    assert (status, printed.count("warning[race]")) == (1, 1)
    status, printed = cli(f"{command} s.py --json")
    assert (status, [finding["kind"] for finding in json.loads(printed)["findings"]]) == (1, ["race"])


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    "rest",
    [
        "try:\n    good[1, 32](np.zeros(1))\nexcept Exception:\n    pass",
        "threading.Thread(target=lambda: good[1, 32](np.zeros(1))).start()",
    ],
)
def test_a_fault_is_shown_once_even_if_the_script_never_sees_it(cli, script, command, rest):
    script(rest)
    status, printed = cli(f"{command} s.py")
    assert (status, printed.count("error[out-of-bounds]")) == (1, 1)


def test_the_stepper_finds_a_launch_in_a_thread(cli, script):
    script(WAYS_TO_LOSE_IT["a thread"])
    assert "x[0] += 1" in cli("step s.py --kernel racy")[1]


def test_a_clean_verdict_says_what_was_checked_and_what_was_not(cli, script):
    script("with gpusim.options(check=False):\n    race()")
    status, printed = cli("check s.py")
    assert status == 0
    assert "Checked, on these inputs: faults, races" in printed
    assert "Not checked: the launches that ran with the checks off" in printed
    script("race()")
    assert "Not checked: kernels other than `good`" in cli("check s.py --kernel good")[1]


@pytest.mark.parametrize(
    ("comment", "option", "is_accepted"),
    [
        ("# gpusim: ignore race", "", True),
        ("# on purpose; gpusim: ignore[undefined-value, race]", "", True),
        ("# gpusim: ignore", "", True),
        ("# gpusim: ignore undefined-value", "", False),
        ("", "--ignore race", True),
        ("", "--ignore leak,race", True),
        ("", "--ignore leak", False),
    ],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_known_finding_is_accepted_and_counted(cli, script, command, comment, option, is_accepted):
    script("race()", comment)
    status, printed = cli(f"{command} s.py {option} --strict")
    assert (status == 0, "1 accepted" in printed, "warning[race]" not in printed) == (is_accepted,) * 3


def test_a_comment_accepts_a_finding_from_python_too():
    @cuda.jit
    def count(x):
        x[0] += 1  # gpusim: ignore race

    count[1, 32](np.zeros(1))  # A warning would fail this test.
    assert gpusim.check(count[1, 32].bind(np.zeros(1))) == []


def test_a_fault_cannot_be_accepted(cli, script):
    script("good[1, 32](np.zeros(1))")
    assert cli("check s.py --ignore out-of-bounds")[0] == 1


def test_a_picture_never_overwrites_a_source_file(cli, script):
    script("")
    before = Path("s.py").read_text()
    status, printed = cli("profile --svg s.py hgemv_k32_f16")
    assert (status, Path("s.py").read_text()) == (2, before)
    assert "would be overwritten" in printed
    assert [cli("mma --svg picture")[0] for _ in range(2)] == [0, 0]


def test_a_file_gives_the_same_bytes_in_either_order(tmp_path):
    matrix = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "f.npy", np.asfortranarray(matrix))
    assert read_array(tmp_path / "f.npy").tobytes("A") == matrix.tobytes()


def test_pictures_print_on_a_stream_that_lacks_their_characters(monkeypatch):
    @cuda.jit
    def fill(x):
        x[cuda.grid(1)] = cuda.shfl_xor_sync(0xFFFFFFFF, 1.0, 1)

    launch, stream = fill[1, 32].bind(np.zeros(32)), io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    gpusim.step(launch)
    print(gpusim.profile(launch))
    assert b"-- Counters" in stream.buffer.getvalue()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_gets_a_message():
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([sys.executable, "-m", "gpusim", "mma"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert (ran.returncode, ran.stderr.decode().partition(";")[0]) == (
        2,
        "error: cannot write the output: No space left on device",
    )


def test_a_bug_in_gpusim_is_not_blamed_on_the_script(cli, tmp_path, monkeypatch):
    (tmp_path / "fine.py").write_text(KERNELS.format(comment=""))
    (tmp_path / "broken.py").write_text(KERNELS.format(comment="") + "cuda.to_device(np.zeros(2))[5]")
    assert "broken.py failed" in cli("run broken.py")[1]
    monkeypatch.setattr("gpusim.machine.program.FlowGraph", None)
    status, printed = cli("run fine.py")
    assert status == 2 and "a bug in gpusim, not in fine.py" in printed and "program.py" in printed
