"""Courses, and their lessons as text for a terminal.

A course is a package that the entry point group `gpusim.courses` names. Its lesson `03-reduction.md` has an exercise
in `exercises/reduction/`: `start.py`, `solution.py`, and `grade.py`, whose `grade(judge)` is given a `Judge`;
and for CUDA C++, `start.cu` and `solution.cu`. Beside each picture is a `.txt` file of the same name, which stands in
for it in a terminal. The package's `ORDER`, if it has one, names the lessons in the order that suits a beginner.
"""

import re
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from rich.text import Text

from gpusim.diagnostics import InputError, did_you_mean
from gpusim.views.text import ACCENT, DIM, STRONG, Lines, line, paragraph, rule

PYTHON, CPP = ".py", ".cu"
FILE_NAME = re.compile(r"(?:#|//) (\w+\.(?:py|cu))\n")
"""The first line of a block of code that the reader saves, for later commands."""
_NEEDS = re.compile(r"<!-- needs: (.*) -->\n\n?")
_IMAGE = re.compile(r"!\[[^]]*\]\(([^\s)]+).*\)")
_CODE_OR_BOLD = re.compile(r"(`[^`]+`|\*\*[^*]+\*\*)")


@dataclass(frozen=True)
class Lesson:
    """One Markdown file of a course."""

    course: str
    number: int
    name: str
    path: Path
    position: int = 0
    """Its place in the suggested order."""

    @property
    def title(self) -> str:
        return self.path.read_text("utf-8").partition("\n")[0].lstrip("# ")

    @property
    def markdown(self) -> str:
        return _NEEDS.sub("", self.path.read_text("utf-8"))

    @property
    def lacks(self) -> list[str]:
        """What its line `<!-- needs: nvcc, triton -->` names that is not installed."""
        needs = _NEEDS.search(self.path.read_text("utf-8"))
        return [name for name in needs[1].split(", ") if not _is_installed(name)] if needs else []

    @property
    def default_file(self) -> Path:
        return Path(f"ex{self.number:02}_{self.name.replace('-', '_')}{PYTHON}")

    @property
    def languages(self) -> list[str]:
        """The suffixes that its exercise comes in."""
        return [suffix for suffix in (PYTHON, CPP) if (self._exercise_folder / f"start{suffix}").is_file()]

    @property
    def _exercise_folder(self) -> Path:
        return self.path.parent / "exercises" / self.name

    def exercise(self, part: str, suffix: str = PYTHON) -> Path:
        """`part` is "start", "solution" or "grade"."""
        path = self._exercise_folder / f"{part}{suffix}"
        if not path.is_file():
            raise InputError(f"lesson {self.number} of {self.course} has no exercise: it lacks {path.name}")
        return path


def _is_installed(name: str) -> bool:
    """`name` is "nvrtc", "nvcc", or a module."""
    if name == "nvrtc":
        from gpusim.nvrtc import compiler

        return compiler.available()
    if name == "nvcc":
        from gpusim.programs import toolchain

        return toolchain.is_available()
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:  # The package above it is missing.
        return False


def courses() -> dict[str, list[Lesson]]:
    """The lessons of each installed course, with gpusim's own course first."""
    found = {}
    for point in sorted(entry_points(group="gpusim.courses"), key=lambda point: (point.name != "gpusim", point.name)):
        package = point.load()
        paths = sorted(Path(package.__file__).parent.glob("[0-9][0-9]-*.md"))
        order = [*getattr(package, "ORDER", ()), *(path.stem[3:] for path in paths)]
        found[point.name] = [
            Lesson(point.name, int(path.stem[:2]), path.stem[3:], path, order.index(path.stem[3:])) for path in paths
        ]
    if not found:
        raise InputError("no course is installed; install gpusim with pip, which registers its own")
    return found


def lessons_of(course: str) -> list[Lesson]:
    """In the suggested order."""
    if (lessons := courses().get(course)) is None:
        raise InputError(f"there is no course `{course}`; choose one of {', '.join(courses())}")
    return sorted(lessons, key=lambda lesson: lesson.position)


def find_lesson(course: str, wanted: str) -> Lesson:
    """By number or by name."""
    lessons = lessons_of(course)
    for lesson in lessons:
        if wanted.lstrip("0") in (str(lesson.number), lesson.name):
            return lesson
    hint = did_you_mean(wanted, [lesson.name for lesson in lessons]) or "`gpusim learn` lists them"
    raise InputError(f"there is no lesson `{wanted}`; {hint}")


def _prose(text: str) -> Text:
    """A line of Markdown, with its `code` and **bold** parts styled."""
    row = line()
    for index, part in enumerate(_CODE_OR_BOLD.split(text)):
        if index % 2 == 0:  # `split` alternates between plain text and matches.
            row.append(part)
        elif part.startswith("`"):
            row.append(part, ACCENT)
        else:
            row.append(part.strip("*"), STRONG)
    return row


def _what_to_install(lesson: Lesson, width: int) -> Lines:
    if not (lacks := lesson.lacks):
        return []
    how = '; on Linux, `pip install "gpusim[cuda]"` brings it' if lacks in (["nvcc"], ["nvrtc"]) else ""
    return paragraph(f"To run this lesson's code you need {' and '.join(lacks)}{how}.", min(width, 80), DIM)


def lesson_lines(lesson: Lesson, width: int) -> Lines:
    """Lessons are written to fit 80 columns, so nothing is wrapped, and code can be copied as it stands."""
    rows: Lines = []
    language = None  # of the code block that is open
    markdown = lesson.markdown.replace("```\n\n```text", "```\n\nIt prints:\n```text")
    for text in markdown.splitlines():
        if text.startswith("```"):
            language = text[3:] if language is None else None
        elif language == "sh":
            is_continued = text.startswith(" ")
            rows.append(line(("" if is_continued else "$ ", DIM), (text, ACCENT)))
        elif language is not None:
            rows.append(line((text, ACCENT if language in ("python", "cpp") else "")))
        elif text.startswith("#"):
            rows.append(rule(text.lstrip("# "), min(width, 80)))
            if len(rows) == 1:
                rows += _what_to_install(lesson, width)
        elif image := _IMAGE.fullmatch(text):
            rows += map(line, (lesson.path.parent / image[1]).with_suffix(".txt").read_text("utf-8").splitlines())
        else:
            rows.append(_prose(text))
    return rows
