"""`gpusim learn`: reading the course's lessons, and grading their exercises."""

import os
import random
import shlex
import subprocess
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import gpusim
from gpusim.cli import output, pager
from gpusim.cli.course import CPP, PYTHON, Lesson, courses, find_lesson, lesson_lines, lessons_of
from gpusim.cli.course_answer import Failed
from gpusim.cli.course_judge import Judge
from gpusim.diagnostics import InputError, plural
from gpusim.runtime.inspection import record_writer
from gpusim.runtime.launch import Launch, job_of
from gpusim.views import api
from gpusim.views.cursor import Cursor
from gpusim.views.keys import Stepper
from gpusim.views.profile import Detail, report
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, STRONG, line, paragraph

_OWN_COURSE = "gpusim"
_PRINTED_SCREEN = (80, 32)


class Action(StrEnum):
    """What to do with a lesson."""

    read = "read"
    start = "start"
    grade = "grade"
    step = "step"
    profile = "profile"
    solution = "solution"


def _quoted(*words: object) -> str:
    """A command for the learner to copy, as this system's shell wants it."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*map(str, words)])


def _command_line(lesson: Lesson, *words: object) -> str:
    course = [] if lesson.course == _OWN_COURSE else ["--course", lesson.course]
    return _quoted("gpusim", "learn", lesson.number, *words, *course)


def _list() -> None:
    rows = []
    for name, lessons in courses().items():
        title = f"The {name} course"
        if name != _OWN_COURSE:
            title += f" (add --course {name})"
        rows.append(line((title, STRONG)))
        rows += [line((f"{each.number:4}  {each.name:<12}", ACCENT), each.title) for each in lessons]
        if (suggested := lessons_of(name)) != lessons:
            order = ", ".join(str(each.number) for each in suggested)
            rows += [line(), *paragraph(f"New to GPUs? Take them in this order: {order}.", output.width())]
        rows.append(line())
    advice = (
        "Read one with `gpusim learn 1`. Then `gpusim learn 1 start` writes its exercise, and `grade` grades it. "
        "Add --cpp to do it in CUDA C++. `gpusim learn --export FOLDER` saves the course as web pages."
    )
    output.show([*rows, *paragraph(advice, output.width(), DIM)])


def _language(file: Path) -> str:
    return CPP if file.suffix.lower() == CPP else PYTHON


def _chosen_file(lesson: Lesson, action: Action, file: Path | None, cpp: bool) -> Path:
    """The learner's file, whose suffix decides the language. By default it is Python, unless only a .cu exists."""
    if file is None:
        in_cpp = lesson.default_file.with_suffix(CPP)
        has_only_cpp = (
            action not in (Action.start, Action.solution) and in_cpp.is_file() and not lesson.default_file.exists()
        )
        file = in_cpp if cpp or has_only_cpp or lesson.languages == [CPP] else lesson.default_file
    elif (cpp or file.suffix.lower() in (".cpp", ".cc", ".c", ".cuh")) and _language(file) != CPP:
        raise InputError(f"an exercise in CUDA C++ is a {CPP} file, and {file} is not; give such a name")
    if _language(file) == CPP and lesson.languages == [PYTHON]:
        raise InputError(
            f"the exercise of lesson {lesson.number} is only in Python; leave out --cpp, and any {CPP} file"
        )
    return file


def _start(lesson: Lesson, file: Path) -> None:
    text = lesson.exercise("start", _language(file)).read_text("utf-8")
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


def _show_failure(failure: Failed) -> None:
    if failure.findings:
        output.show([line(("FAIL  ", BAD), "gpusim found this:")])
        for finding in failure.findings:
            output.show_finding(finding, sys.stdout)
    else:
        first, *details = str(failure).split("\n")
        output.show([*paragraph(first, output.width(), BAD, "FAIL  "), *map(line, details)])


def _show_pass(lesson: Lesson, file: Path) -> None:
    solution = _command_line(lesson, "solution", *["--cpp"] * (_language(file) == CPP))
    output.show([line(("PASS  ", CHANGED), f"Compare it with `{solution}`.")])
    if following := next((each for each in lessons_of(lesson.course) if each.position > lesson.position), None):
        output.show(paragraph(f"Next is `{_command_line(following)}`: {following.title}", output.width(), DIM, 6 * " "))


def _grade(lesson: Lesson, file: Path, seed: int) -> int:
    judge = Judge(file, seed)

    def how_to_step() -> str:
        words = ("step", file, "--seed", seed, "--launch", judge.launches)
        what = "Open the stepper at that thread" if judge.wrong_element else "Step through it"
        return f"{what}, on the same inputs:\n  {_command_line(lesson, *words)}"

    try:
        with output.working():
            judge.grade(lesson.exercise("grade"))
    except Failed as failure:
        _show_met(judge)
        _show_failure(failure)
        if judge.is_too_slow:
            print(f"See where the time goes:\n  {_command_line(lesson, 'profile', file)}")
        elif judge.program_arguments is not None and all(each.block is None for each in failure.findings):
            print(
                f"Run it with the same arguments:\n  {_quoted('gpusim', 'run', file, '--', *judge.program_arguments)}"
            )
        elif judge.launches:
            print(how_to_step())
        return output.FINDING
    except KeyboardInterrupt:
        if not judge.launches:
            raise
        raise KeyboardInterrupt(f"Interrupted. Does a loop never end? {how_to_step()}") from None
    _show_met(judge)
    _show_pass(lesson, file)
    return 0


def _failure_of(lesson: Lesson, judge: Judge) -> Failed | None:
    try:
        judge.grade(lesson.exercise("grade"))
    except Failed as failure:
        return failure
    return None


def _failing_launch(lesson: Lesson, file: Path, seed: int) -> int:
    """The number of the launch at which grading fails; 1 if it passes."""
    judge = Judge(file, seed, step_at=sys.maxsize)  # As when stepping, a launch that never ends is stopped.
    return max(judge.launches, 1) if _failure_of(lesson, judge) else 1


def _step(lesson: Lesson, file: Path, seed: int, number: int) -> int:
    judge = Judge(file, seed, step_at=number)
    failure = _failure_of(lesson, judge)
    if failure and (judge.launches < number or not judge.last_launch):
        _show_failure(failure)
        return output.FINDING
    if judge.launches < number:
        raise InputError(f"there is no launch {number} to step through; grading this exercise makes {judge.launches}")
    if failure and judge.last_launch and judge.wrong_element:
        _show_failure(failure)
        _step_at_writer(judge.last_launch, judge.wrong_element)
    elif judge.last_launch:
        gpusim.step(judge.last_launch)
    return 0


def _step_at_writer(launch: Launch, element: str) -> None:
    recording, address = record_writer(job_of(launch), element, None, debug=True)
    cursor = Cursor(launch.name, recording)
    with suppress(InputError):  # The recording ends before that write, so it opens at the start.
        cursor.go_to_last_write(address)
    if api.has_terminal():
        api.browse(cursor)
    else:
        output.show(Stepper(cursor).lines(*_PRINTED_SCREEN))


def _profile(lesson: Lesson, file: Path, seed: int) -> int:
    """Show the profile of the last launch that the grading reaches."""
    judge = Judge(file, seed)
    with output.working():
        failure = _failure_of(lesson, judge)
    if judge.last_profile and judge.last_launch:
        output.show(report({judge.last_launch.name: judge.last_profile}, output.width(), Detail(counters=True)))
    elif not failure:
        raise InputError(f"the exercise of lesson {lesson.number} launches no kernel, so it has no profile")
    if failure:
        _show_failure(failure)
    return output.FINDING if failure else 0


def _export(lessons: list[Lesson], folder: Path) -> None:
    from gpusim.cli.course_export import export

    export(lessons, folder)
    print(f"Saved {plural(len(lessons), 'lesson')}, without solutions. Open {folder / 'index.html'}")


def command(
    context: typer.Context,
    lesson: Annotated[str | None, typer.Argument(help="A number or a name. Leave it out for the list.")] = None,
    action: Annotated[Action, typer.Argument(help="Read it, or work on its exercise.")] = Action.read,
    file: Annotated[Path | None, typer.Argument(help="Your solution; by default such as ex01_threads.py.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="Repeat a grading's inputs.")] = None,
    launch: Annotated[
        int,
        typer.Option(
            min=1, show_default=False, help="Which of the grading's launches to step; by default one that fails."
        ),
    ] = 1,
    course: Annotated[str, typer.Option(help="Another installed course.")] = _OWN_COURSE,
    cpp: Annotated[bool, typer.Option("--cpp", help="Do the exercise in CUDA C++, in a .cu file.")] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save the course, or one lesson, as web pages.")
    ] = None,
) -> int:
    """Follow the course: read a lesson, start its exercise, and have it graded."""
    if export:
        if action is not Action.read:
            raise InputError(f"--export saves lessons to read; leave out `{action}`")
        _export([find_lesson(course, lesson)] if lesson else lessons_of(course), export)
        return 0
    if lesson is None:
        _list()
        return 0
    chosen = find_lesson(course, lesson)
    if action is Action.read:
        pager.page(lesson_lines(chosen, output.width()))
        return 0
    file = _chosen_file(chosen, action, file, cpp)
    seed = random.SystemRandom().randrange(10**6) if seed is None else seed
    if action is Action.solution:
        print(chosen.exercise("solution", _language(file)).read_text("utf-8"), end="")
    elif action is Action.start:
        _start(chosen, file)
    elif not file.is_file():
        raise InputError(f"there is no file {file}; `{_command_line(chosen, 'start', file)}` writes it")
    elif action is Action.grade:
        return _grade(chosen, file, seed)
    elif action is Action.profile:
        return _profile(chosen, file, seed)
    else:
        is_given = getattr(context.get_parameter_source("launch"), "name", "") == "COMMANDLINE"
        return _step(chosen, file, seed, launch if is_given else _failing_launch(chosen, file, seed))
    return 0
