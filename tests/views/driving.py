"""Driving the stepper by its keys, as a user does."""

from functools import cache
from pathlib import Path

import pytest

import gpusim
from gpusim.nvrtc import compiler
from gpusim.views import api
from gpusim.views.cursor import Cursor
from gpusim.views.keys import Stepper
from gpusim.views.text import plain

HERE = Path(__file__).parent
needs_nvrtc = pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")


@cache
def module(name, *defines):
    return gpusim.load(HERE / name, defines=dict.fromkeys(defines))


def stepper(launch, block=None):
    return Stepper(Cursor(launch.name, api.recording_of(launch, block)))


def screen(app, *keys, size=(80, 24)):
    for key in keys:
        app.press(key)
    return plain(app.lines(*size))


def typed(key, text):
    """The keys that answer a prompt."""
    return key, *("space" if character == " " else character for character in text), "enter"


def at(trace, text):
    """The steps whose line starts with this."""
    return [step for step in trace if step.source.startswith(text)]


def contents_of(app, name):
    moment = app.cursor.moment
    return moment.memory.cells(next(each for each in moment.all_arrays if each.view.name == name), moment.number)
