"""What the course's tests do as a learner would."""

import shlex
from pathlib import Path

import pytest

from gpusim.cli.course import CPP, PYTHON
from gpusim.nvrtc import compiler, libraries


def is_quick(lesson):
    """The others build programs, predict large launches or import large libraries, so their tests are slow ones."""
    return lesson.number <= 12 or lesson.name in ("convolution", "scan")


def require(lesson, suffix=PYTHON):
    """Skip the test unless the lesson, and its exercise in that language, can run here."""
    if lesson.lacks:
        pytest.skip(f"lesson {lesson.number} needs {' and '.join(lesson.lacks)}")
    if suffix == CPP and not compiler.available():
        pytest.skip("exercises in C++ need the extra `cuda`")
    if suffix == CPP and lesson.name == "layouts" and not libraries.installed("nvidia-cutlass"):
        pytest.skip("this exercise needs the extra `cute`")


def written(text, suffix=PYTHON):
    file = Path(f"my answer{suffix}")
    file.write_text(text, "utf-8")
    return file


def offered_command(printed):
    words = shlex.split(printed.strip().splitlines()[-1])
    assert words[:2] == ["gpusim", "learn"]
    return words[2:]
