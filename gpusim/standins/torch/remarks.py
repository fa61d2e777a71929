"""What gpusim has to tell the user of a PyTorch program."""

import sys

_said: set[str] = set()


def say(remark: str) -> None:
    print(f"gpusim: {remark}", file=sys.stderr, flush=True)


def say_once(remark: str) -> None:
    if remark not in _said:
        _said.add(remark)
        say(remark)


def forget() -> None:
    _said.clear()
