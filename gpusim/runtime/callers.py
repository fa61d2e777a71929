"""Finding the user's own line in Python's call stack."""

import contextlib
import os
import sys
from pathlib import Path
from types import FrameType

import numpy as np

from gpusim.diagnostics import Place

_PACKAGES = (Path(__file__).parents[1], Path(np.__file__).parent)
_NOT_THE_USERS = (*(f"{package}{os.sep}" for package in _PACKAGES), contextlib.__file__)


def _user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside gpusim and NumPy, and how far that is above the caller of this module."""
    frame, level = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    return frame, level


def user_place() -> Place:
    frame, _ = _user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def user_stack_level() -> int:
    """The `stacklevel` that makes a warning point there."""
    return _user_frame()[1]
