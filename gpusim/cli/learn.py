"""`gpusim learn`: reading the course's lessons, and grading their exercises."""

import os
import random
import shlex
import subprocess
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gpusim.cli import output
from gpusim.cli.course import Lesson, courses, find_lesson, lesson_lines
from gpusim.cli.course_judge import Failed, Judge
from gpusim.diagnostics import Finding, InputError
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, STRONG, line, paragraph

_OWN_COURSE = "gpusim"


class Action(StrEnum):
    """What to do with a lesson."""

    read = "read"
    start = "start"
    grade = "grade"
    step = "step"
    solution = "solution"


def _command_line(lesson: Lesson, *words: object) -> str:
    """A `gpusim learn` command for the learner to copy, quoted for this system's shell."""
    course = [] if lesson.course == _OWN_COURSE else ["--course", lesson.course]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["gpusim", "learn", str(lesson.number), *map(str, words), *course])


def _list() -> None:
    rows = []
    for name, lessons in courses().items():
        title = f"The {name} course"
        if name != _OWN_COURSE:
            title += f" (add --course {name})"
        rows.append(line((title, STRONG)))
        rows += [line((f"{each.number:4}  {each.name:<12}", ACCENT), each.title) for each in lessons]
        rows.append(line())
    advice = "Read one with `gpusim learn 1`. Then `gpusim learn 1 start` writes its exercise, and `grade` grades it."
    output.show([*rows, *paragraph(advice, output.width(), DIM)])


def _start(lesson: Lesson, file: Path) -> None:
    text = lesson.exercise("start").read_text("utf-8")
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise InputError(f"{file} exists, so it was left alone; to start again, give another name") from None
    except OSError as error:
        raise InputError(f"{file} cannot be written ({error.strerror}); give another path") from None
    print(f"Wrote {file}. Edit it, then run:\n  {_command_line(lesson, 'grade', file)}")


def _show_met(judge: Judge) -> None:
    for statement in judge.met:
        output.show([line(("ok    ", CHANGED), statement)])


def _show_failure(reason: Finding | str) -> None:
    if isinstance(reason, Finding):
        output.show([line(("FAIL  ", BAD), "gpusim found this:")])
        output.show_finding(reason, sys.stdout)
    else:
        first, *details = reason.split("\n")
        output.show([*paragraph(first, output.width(), BAD, "FAIL  "), *map(line, details)])


def _grade(lesson: Lesson, file: Path, seed: int) -> int:
    judge = Judge(file, seed)

    def how_to_step() -> str:
        words = ("step", file, "--seed", seed, "--launch", judge.launches)
        return f"Step through it, on the same inputs:\n  {_command_line(lesson, *words)}"

    try:
        with output.working():
            judge.grade(lesson.exercise("grade"))
    except Failed as failure:
        _show_met(judge)
        _show_failure(failure.args[0])
        if judge.launches:
            print(how_to_step())
        return output.FINDING
    except KeyboardInterrupt:
        if not judge.launches:
            raise
        raise KeyboardInterrupt(f"Interrupted. Does a loop never end? {how_to_step()}") from None
    _show_met(judge)
    output.show([line(("PASS  ", CHANGED), f"Compare it with `{_command_line(lesson, 'solution')}`.")])
    return 0


def _step(lesson: Lesson, file: Path, seed: int, number: int) -> int:
    judge = Judge(file, seed, step_at=number)
    try:
        judge.grade(lesson.exercise("grade"))
    except Failed as failure:
        _show_failure(failure.args[0])
        return output.FINDING
    if judge.launches < number:
        raise InputError(f"there is no launch {number} to step through; grading this exercise makes {judge.launches}")
    return 0


def command(
    lesson: Annotated[str | None, typer.Argument(help="A number or a name. Leave it out for the list.")] = None,
    action: Annotated[Action, typer.Argument(help="Read it, or start, grade or step its exercise.")] = Action.read,
    file: Annotated[Path | None, typer.Argument(help="Your solution; by default such as ex01_threads.py.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="Repeat a grading's inputs.")] = None,
    launch: Annotated[int, typer.Option(min=1, help="Which of the grading's launches to step through.")] = 1,
    course: Annotated[str, typer.Option(help="Another installed course.")] = _OWN_COURSE,
) -> int:
    """Follow the course: read a lesson, start its exercise, and have it graded."""
    if lesson is None:
        _list()
        return 0
    chosen = find_lesson(course, lesson)
    file = file or chosen.default_file
    seed = random.SystemRandom().randrange(10**6) if seed is None else seed
    if action is Action.read:
        output.show(lesson_lines(chosen, output.width()))
    elif action is Action.solution:
        print(chosen.exercise("solution").read_text("utf-8"), end="")
    elif action is Action.start:
        _start(chosen, file)
    elif not file.is_file():
        raise InputError(f"there is no file {file}; `{_command_line(chosen, 'start', file)}` writes it")
    elif action is Action.grade:
        return _grade(chosen, file, seed)
    else:
        return _step(chosen, file, seed, launch)
    return 0
