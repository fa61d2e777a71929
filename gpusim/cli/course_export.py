"""A course as a folder of static pages, for a teacher to hand out. It has the starting files, but no solutions."""

import shlex
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from gpusim.cli import main, output
from gpusim.cli.course import FILE_NAME, Lesson
from gpusim.diagnostics import InputError
from gpusim.views.page.lessons import Chapter, Figure, LessonText, index_page, lesson_page

_COMMANDS_WITH_A_PAGE = ("step", "mma", "layout")


def export(lessons: list[Lesson], folder: Path) -> None:
    """`lessons` are in the order to read them in. `folder` is written to only once all of it has been made."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder, so it was left alone; give a new name")
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as draft:
            _write_site(lessons, Path(draft))
            shutil.copytree(draft, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror or error}); give another path") from None


def _write_site(lessons: list[Lesson], site: Path) -> None:
    chapters = [Chapter(lesson.number, lesson.title, f"{lesson.path.stem}.html") for lesson in lessons]
    (site / "index.html").write_text(index_page(lessons[0].course, chapters), "utf-8")
    for lesson, chapter in zip(lessons, chapters):
        text, own = LessonText(lesson.markdown), site / lesson.path.stem
        own.mkdir()
        saved = {named[1]: code for code in text.code_blocks if (named := FILE_NAME.match(code))}
        starts = {
            lesson.default_file.with_suffix(suffix).name: lesson.exercise("start", suffix).read_text("utf-8")
            for suffix in lesson.languages
        }
        for name, code in (saved | starts).items():
            (own / name).write_text(code, "utf-8")
        drawn = {figure: _draw(lesson, figure, saved, own) for figure in text.figures}
        page = lesson_page(chapter, chapters, text, drawn, list(saved), starts)
        (site / chapter.page).write_text(page, "utf-8")


def _draw(lesson: Lesson, figure: Figure, saved: dict[str, str], folder: Path) -> str:
    """The name of a new file in `folder`: the figure's interactive page if it can have one, and else its picture."""
    picture, words = lesson.path.parent / figure.picture, shlex.split(figure.command.replace("\\\n", ""))
    if len(words) > 1 and words[0] == "gpusim" and words[1] in _COMMANDS_WITH_A_PAGE:
        page = folder / f"{picture.stem}.html"
        if not lesson.lacks:
            _run([*words[1:2], "--html", str(page), *words[2:]], saved)
            return page.name
        needs = " and ".join(lesson.lacks)
        print(f"note: lesson {lesson.number} has a picture for its stepper, which needs {needs}", file=sys.stderr)
    if not picture.is_file():
        raise InputError(f"lesson {lesson.number} of {lesson.course} shows {figure.picture}, which is not there")
    shutil.copyfile(picture, folder / picture.name)
    return picture.name


def _run(words: list[str], saved: dict[str, str]) -> None:
    """A gpusim command, beside the lesson's files. A CUDA program is another process, so it prints to a real file."""
    with TemporaryDirectory() as folder, chdir(folder), TemporaryFile("a+", buffering=1, encoding="utf-8") as printed:
        for name, code in saved.items():
            Path(name).write_text(code, "utf-8")
        with redirect_stdout(printed), redirect_stderr(printed):
            status = main(words)
        if status == output.INTERRUPTED:
            raise KeyboardInterrupt
        if status not in (0, output.FINDING):
            printed.seek(0)
            raise InputError(f"a lesson's `gpusim {words[0]}` failed:\n{printed.read().rstrip()}")
