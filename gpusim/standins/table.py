"""The libraries that have a stand-in."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class StandIn:
    """The module `gpusim.standins.<library>` has a function `apply(patches)`, which makes the changes."""

    library: str
    """The name that programs import."""
    title: str
    replaces: bool = False
    """Whether programs get our modules in place of the library's, which then need not be installed."""
    tested: str = ""
    """For a library that is patched, the version that the tests use."""
    oldest: str = "0"
    """Older versions are known not to fit. Any other is tried."""

    def is_too_old(self, version: str) -> bool:
        return _release(version) < _release(self.oldest)

    def misfit(self, version: str, reason: str) -> str:
        return (
            f"{self.title} {version} does not fit gpusim's stand-in ({reason}), so its GPU code cannot run here; "
            f"install the tested version with `pip install {self.library}=={self.tested}`"
        )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


STAND_INS = (
    StandIn("numba", "Numba", replaces=True),
    StandIn("torch", "PyTorch", tested="2.13.0", oldest="2.5"),
    StandIn("triton", "Triton", tested="3.6.0", oldest="3.5"),
    StandIn("cupy", "CuPy", replaces=True),
    StandIn("cupyx", "CuPy", replaces=True),
)
