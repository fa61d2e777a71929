"""The lessons run, show what they really print, and fit a terminal."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gpusim.tutorials import ORDER

import gpusim
from benchmarks.timing import launches
from gpusim.cli import main
from gpusim.cli.course import CPP, FILE_NAME, courses, find_lesson
from gpusim.views.page.lessons import LessonText
from tests.course.learner import is_quick, require

LESSONS = courses()["gpusim"]
FOLDER = LESSONS[0].path.parent


def generate(*words):
    """In a process of its own, because it hides any GPU."""
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, encoding="utf-8", timeout=500)


@pytest.mark.parametrize(
    "lessons",
    [
        pytest.param([*filter(is_quick, LESSONS)], id="the quick ones"),
        *(pytest.param([lesson], id=lesson.name, marks=pytest.mark.slow) for lesson in LESSONS if not is_quick(lesson)),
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


def saved_files(lesson):
    return {named[1]: code for code in LessonText(lesson.markdown).code_blocks if (named := FILE_NAME.match(code))}


@pytest.mark.slow
def test_the_measured_times_of_lesson_17_are_those_of_its_own_kernels(tmp_path):
    """Each kernel has the instructions of one that was timed, and the lesson quotes that one's times."""
    require(lesson := find_lesson("gpusim", "time"))
    rows = [row for row in launches.read(launches.FOLDER / "development.json") if "ladders" in row["file"]]
    timed = gpusim.load(launches.FOLDER / rows[0]["file"])

    def instructions(kernel, arrays):
        ptx = kernel[1, 1].bind(*[np.zeros(1, np.float32) for _ in range(arrays)], 1).ptx
        body = next(entry for entry in ptx.split(".entry ") if re.match(rf"(_Z\d+)?{kernel.name}[(P]", entry))
        return re.findall(r"^\s*(?:@\S+ )?([a-z][\w.]+)\s.*;", body, re.MULTILINE)

    for file, sizes, arrays in (("transpose", [4096], 2), ("sgemm", [4096, 256], 3)):
        (source := tmp_path / f"{file}.cu").write_text(saved_files(lesson)[source.name], "utf-8")
        ours = gpusim.load(source)
        names = {name: f"{file}_{name.removeprefix('tiles_')}" for name in ours}
        for name, timed_name in names.items():
            assert instructions(ours[name], arrays) == instructions(timed[timed_name], arrays) != []
        for n in sizes:
            times = {row["kernel"]: row["microseconds"] for row in rows if row["family"] == f"{file} {n}"}
            assert re.search(r"\D+".join(str(times[name]) for name in names.values()), lesson.markdown)


@pytest.mark.slow
def test_the_main_of_each_starting_file_prints_what_it_promises_once_the_kernel_is_right(tmp_path, capfd):
    """They are built as one program, each in a namespace, since a build takes seconds."""
    require(find_lesson("gpusim", "program"))
    includes, parts = set(), {}
    for lesson in LESSONS:
        if CPP in lesson.languages:
            start, solution = (lesson.exercise(part, CPP).read_text("utf-8") for part in ("start", "solution"))
            if (host := re.search(r"^__managed__.*should.*", start, re.MULTILINE | re.DOTALL)) and lesson.number < 18:
                includes |= set(re.findall(r"#include.*\n", start))
                parts[f"lesson{lesson.number}"] = solution + host[0].replace("int main()", "void run()")
    namespaces = "".join(f"namespace {name} {{\n{code}}}\n" for name, code in parts.items())
    calls = "".join(f"{name}::run();" for name in parts)
    (tmp_path / "all.cu").write_text(f"{''.join(sorted(includes))}{namespaces}int main() {{ {calls} }}", "utf-8")
    assert main(["run", str(tmp_path / "all.cu")]) == 0
    printed = capfd.readouterr().out.splitlines()
    assert len(printed) == len(parts)
    for row in printed:
        got, promised = ([*map(float, re.findall(r"[\d.]+", side))] for side in row.split("should"))
        wanted = range(128) if "count" in row else promised * 2 if "both" in row else promised
        assert got == pytest.approx(list(wanted), rel=1e-3), row
