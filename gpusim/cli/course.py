"""Courses, and their lessons as text for a terminal.

A course is a package that the entry point group `gpusim.courses` names. Its lesson `03-reduction.md` has an exercise
in `exercises/reduction/`: `start.py`, `solution.py`, and `grade.py`, whose `grade(judge)` is given a `Judge`.
Beside each picture is a `.txt` file of the same name, which stands in for it in a terminal.
"""

import re
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

from rich.text import Text

from gpusim.diagnostics import InputError, did_you_mean
from gpusim.views.text import ACCENT, DIM, STRONG, Lines, line, rule

_IMAGE = re.compile(r"!\[[^]]*\]\(([^\s)]+).*\)")
_CODE_OR_BOLD = re.compile(r"(`[^`]+`|\*\*[^*]+\*\*)")


@dataclass(frozen=True)
class Lesson:
    """One Markdown file of a course."""

    course: str
    number: int
    name: str
    path: Path

    @property
    def title(self) -> str:
        return self.path.read_text("utf-8").partition("\n")[0].lstrip("# ")

    @property
    def default_file(self) -> Path:
        return Path(f"ex{self.number:02}_{self.name.replace('-', '_')}.py")

    def exercise(self, part: str) -> Path:
        """`part` is "start", "solution" or "grade"."""
        path = self.path.parent / "exercises" / self.name / f"{part}.py"
        if not path.is_file():
            raise InputError(f"lesson {self.number} of {self.course} has no exercise: it lacks {part}.py")
        return path


def courses() -> dict[str, list[Lesson]]:
    """The lessons of each installed course, with gpusim's own course first."""
    found = {}
    for point in sorted(entry_points(group="gpusim.courses"), key=lambda point: (point.name != "gpusim", point.name)):
        paths = sorted(Path(point.load().__file__).parent.glob("[0-9][0-9]-*.md"))
        found[point.name] = [Lesson(point.name, int(path.stem[:2]), path.stem[3:], path) for path in paths]
    if not found:
        raise InputError("no course is installed; install gpusim with pip, which registers its own")
    return found


def find_lesson(course: str, wanted: str) -> Lesson:
    """By number or by name."""
    if (lessons := courses().get(course)) is None:
        raise InputError(f"there is no course `{course}`; choose one of {', '.join(courses())}")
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


def lesson_lines(lesson: Lesson, width: int) -> Lines:
    """Lessons are written to fit 80 columns, so nothing is wrapped, and code can be copied as it stands."""
    rows: Lines = []
    language = None  # of the code block that is open
    markdown = lesson.path.read_text("utf-8").replace("```\n\n```text", "```\n\nIt prints:\n```text")
    for text in markdown.splitlines():
        if text.startswith("```"):
            language = text[3:] if language is None else None
        elif language == "sh":
            rows.append(line(("$ ", DIM), (text, ACCENT)))
        elif language is not None:
            rows.append(line((text, ACCENT if language == "python" else "")))
        elif text.startswith("#"):
            rows.append(rule(text.lstrip("# "), min(width, 80)))
        elif image := _IMAGE.fullmatch(text):
            rows += map(line, (lesson.path.parent / image[1]).with_suffix(".txt").read_text("utf-8").splitlines())
        else:
            rows.append(_prose(text))
    return rows
