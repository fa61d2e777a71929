"""Run every lesson's code and commands, and bring its outputs and pictures up to date. README.md has the rules."""

import argparse
import io
import json
import linecache
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from gpusim import cli
from gpusim.cli.course import FILE_NAME, Lesson
from gpusim.views.text import paragraph, plain

COURSE = Path(__file__).resolve().parent
_BLOCK = re.compile(
    r"```(?P<language>python|cpp|sh)\n(?P<code>.*?)```\n"
    r"(?P<output>\n```text(?P<predicted> predicted)?\n.*?```\n)?"
    r'(?P<image>\n!\[[^]]*\]\((?P<picture>\S+\.svg)(?: "(?P<source>[^"]+)")?\)\n)?',
    re.DOTALL,
)
_FINDINGS_PROSE = re.compile(r"^(?P<mark> += )?(?P<text>(?:(?:error|warning|hint)\[|(?<== )).*)", re.MULTILINE)
_INVISIBLE = re.compile(
    r'<clipPath id="[^"]*-line-\d+">.*?</clipPath>| clip-path="url\(#[^)]*-line-\d+\)"|<text[^>]*>(&#160;|\s)*</text>',
    re.DOTALL,
)
"""Most of the bytes in Rich's SVGs draw nothing."""


def _command(text: str, *more: str) -> str:
    """What a command prints. Status 1 is allowed to gpusim, as lessons show findings on purpose."""
    program, *words = shlex.split(text)
    # A CUDA program is another process, so it needs a real file. gpusim's findings on it go to standard error.
    with TemporaryFile("a+", buffering=1, encoding="utf-8") as file:
        errors = file if words[0] in ("run", "check") else io.StringIO()
        with redirect_stdout(file), redirect_stderr(errors):
            if program == "gpusim":
                worked = cli.main([*words, *more]) in (0, 1)
            else:
                done = subprocess.run([sys.executable, "-m", program, *words], capture_output=True, encoding="utf-8")
                print(done.stdout, done.stderr)
                worked = done.returncode == 0
        file.seek(0)
        printed = file.read()
    if not worked:
        sys.exit(f"`{text}` failed:\n{printed}{errors.getvalue() if isinstance(errors, io.StringIO) else ''}")
    return _FINDINGS_PROSE.sub(_wrapped, printed)


def _wrapped(prose: re.Match[str]) -> str:
    """As on a terminal. gpusim does not wrap a finding that goes to a file."""
    return plain(paragraph(prose["text"], 80, first=prose["mark"] or ""))


def _aimed(command: str, source: str) -> str:
    """The command with its `--step` set to the last step on the line that holds `source`."""
    steps = json.loads(_command(re.sub(r" --step \d+", "", command), "--json"))["steps"]
    numbers = [n for n, step in enumerate(steps, 1) if source in linecache.getline(step["file"], step["line"])]
    if not numbers:
        sys.exit(f"no step of `{command}` is on a line that holds `{source}`")
    return re.sub(r"--step \d+", f"--step {numbers[-1]}", command)


class _Lesson:
    """Runs a lesson's blocks in order, in the current folder."""

    def __init__(self, keeps_predictions: bool) -> None:
        self.keeps_predictions = keeps_predictions
        self.names: dict[str, Any] = {"__name__": "lesson"}
        self.pictures: dict[Path, str] = {}

    def refreshed(self, block: re.Match[str]) -> str:
        language, code = block["language"], block["code"]
        if language == "cpp":
            named = FILE_NAME.match(code) or sys.exit(f"a block of C++ must start with its file's name:\n{code}")
            Path(named[1]).write_text(code, "utf-8")
            return block[0]
        if block["source"]:
            code = _aimed(code, block["source"])
        if block["picture"]:
            self._draw(code, COURSE / block["picture"])
            return f"```{language}\n{code}```\n{block['image']}"
        if language == "python":
            printed = self._python(code, block.start())
        else:
            printed = "".join(map(_command, code.replace("\\\n", "").splitlines()))
        if block["predicted"] and self.keeps_predictions:
            return block[0]
        is_shown = block["output"] or (language == "python" and printed)
        output = f"\n```text{block['predicted'] or ''}\n{printed.rstrip()}\n```\n"
        return f"```{language}\n{code}```\n" + (output if is_shown else "")

    def _python(self, code: str, position: int) -> str:
        named = FILE_NAME.match(code)
        file = Path(named[1] if named else f"block_{position}.py").resolve()
        file.write_text(code, "utf-8")  # A kernel's source must be in a file.
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, file, "exec"), self.names)
        return printed.getvalue()

    def _draw(self, command: str, path: Path) -> None:
        self.pictures[path.with_suffix(".txt")] = _command(command, "--svg", "picture.svg")
        svg = _INVISIBLE.sub("", Path("picture.svg").read_text("utf-8")).replace("&#160;", "\N{NO-BREAK SPACE}")
        self.pictures[path] = "".join(f"{row.strip()}\n" for row in svg.splitlines() if row.strip())


def regenerated(path: Path, keeps_predictions: bool) -> dict[Path, str]:
    """What a lesson's file, and its pictures' files, should hold."""
    lesson = _Lesson(keeps_predictions)
    with TemporaryDirectory() as folder, chdir(folder):
        text = _BLOCK.sub(lesson.refreshed, path.read_text("utf-8"))
    return {path: text, **lesson.pictures}


def _is_current(path: Path, text: str) -> bool:
    """Of an SVG, only the characters and colours count: its tags belong to Rich, and may vary with its version."""
    if not path.exists():
        return False
    old = path.read_text("utf-8")
    if path.suffix == ".svg":
        old, text = (re.sub(r"<[^>]*>|\s", "", svg) for svg in (old, text))
    return old == text


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpusim.tutorials", description=__doc__)
    parser.add_argument("lessons", nargs="*", type=int, help="their numbers; by default, all")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if anything is out of date")
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Lessons show what a reader without a GPU sees.
    status = 0
    for lesson in sorted(COURSE.glob("[0-9][0-9]-*.md")):
        if options.lessons and int(lesson.name[:2]) not in options.lessons:
            continue
        if lacks := Lesson("gpusim", int(lesson.name[:2]), lesson.stem[3:], lesson).lacks:
            print(f"skipped {lesson.name}, which needs {' and '.join(lacks)}")
            continue
        for path, text in regenerated(lesson, keeps_predictions=options.check).items():
            is_current = _is_current(path, text)
            if not options.check:
                path.write_text(text, "utf-8", newline="\n")
            if not is_current:
                print("out of date:" if options.check else "updated", path.relative_to(COURSE).as_posix())
                status = int(options.check)
    return status


if __name__ == "__main__":
    sys.exit(main())
