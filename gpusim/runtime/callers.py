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

_LIBRARIES = ("torch", "triton")


def _is_the_users(frame: FrameType) -> bool:
    library = str(frame.f_globals.get("__name__")).partition(".")[0]
    return not frame.f_code.co_filename.startswith(_NOT_THE_USERS) and library not in _LIBRARIES


def _user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside gpusim and the libraries, and how far that is above the caller of this module."""
    frame, level = sys._getframe(1), 0
    while frame.f_back and not _is_the_users(frame):
        frame, level = frame.f_back, level + 1
    return frame, level


def user_place() -> Place:
    frame, _ = _user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def user_stack_level() -> int:
    """The `stacklevel` that makes a warning point there."""
    return _user_frame()[1]
