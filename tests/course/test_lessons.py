"""The lessons run, show what they really print, and fit a terminal."""

import re
import shutil
import subprocess
import sys

import pytest
from gpusim.tutorials import ORDER

from gpusim.cli import main
from gpusim.cli.course import courses
from tests.course.learner import require

LESSONS = courses()["gpusim"]
FOLDER = LESSONS[0].path.parent


def generate(*words):
    """In a process of its own, because it hides any GPU."""
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, encoding="utf-8", timeout=500)


@pytest.mark.parametrize(
    "lessons",
    [
        pytest.param(LESSONS[:12], id="the first twelve"),
        *(pytest.param([lesson], id=lesson.name, marks=pytest.mark.slow) for lesson in LESSONS[12:]),
    ],
)
def test_every_output_and_picture_is_current(lessons):
    for lesson in lessons:
        require(lesson)
    done = generate("-m", "gpusim.tutorials", "--check", *(lesson.number for lesson in lessons))
    assert done.returncode == 0, f"{done.stdout}{done.stderr}\nRun `python -m gpusim.tutorials`."


def test_stale_outputs_and_pictures_are_noticed_and_left_alone(tmp_path):
    copy = shutil.copytree(FOLDER, tmp_path / "course")
    changes = {"05-layouts.md": ("bits: True", "bits: False"), "pictures/05-broadcast.svg": (">(4,8)", ">(4,9)")}
    for name, (old, new) in changes.items():
        (copy / name).write_text((copy / name).read_text("utf-8").replace(old, new), "utf-8")
    done = generate(copy / "__main__.py", "--check", 5)
    assert (done.returncode, done.stdout.splitlines()) == (1, [f"out of date: {name}" for name in changes])
    assert "bits: False" in (copy / "05-layouts.md").read_text("utf-8")


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name)
def test_a_lesson_reads_in_a_terminal(lesson, capsys):
    assert main(["learn", lesson.name]) == 0
    shown = capsys.readouterr().out
    assert lesson.title.endswith("?")
    assert [row for row in shown.splitlines() if len(row) > 80] == []
    assert not re.search(r"```|<!--|!\[|\*\*\w+\*\*", shown)
    for picture in FOLDER.glob(f"pictures/{lesson.number:02}-*.txt"):
        assert picture.read_text("utf-8") in shown
    assert shown.endswith(f"$ gpusim learn {lesson.number} grade\n")


def test_the_lists_have_every_lesson(capsys):
    assert main(["learn"]) == 0
    listing, readme = capsys.readouterr().out, (FOLDER / "README.md").read_text("utf-8")
    assert len({lesson.number for lesson in LESSONS}) == len(LESSONS)
    assert {lesson.name for lesson in LESSONS} <= set(ORDER)
    for lesson in LESSONS:
        assert lesson.title in listing
        assert f"[{lesson.title}]({lesson.path.name})" in readme


def test_every_picture_is_used():
    text = "".join(lesson.path.read_text("utf-8") for lesson in LESSONS)
    assert {path.stem for path in FOLDER.glob("pictures/*")} == set(re.findall(r"pictures/(\S+)\.svg", text))
