"""What gpusim has to tell the user of a PyTorch program."""

from gpusim.standins.progress import say

_said: set[str] = set()


def say_once(remark: str) -> None:
    if remark not in _said:
        _said.add(remark)
        say(remark)


def forget() -> None:
    _said.clear()
