"""How much memory this computer has to spare. A GPU often has more, and Linux kills a process that takes too much."""

import math
from contextlib import suppress
from pathlib import Path

from gpusim.diagnostics import InputError

MEMORY_INFO, CONTAINER = Path("/proc/meminfo"), Path("/sys/fs/cgroup")
_ALWAYS_FITS = 1 << 26
"""For this many bytes, asking would take too large a share of the time."""


def _numbers(file: Path) -> dict[str, int]:
    """From lines of a name and a number."""
    lines = map(str.split, file.read_text(encoding="ascii").splitlines())
    return {name.rstrip(":"): int(number) for name, number, *_ in lines}


def spare_bytes() -> float:
    """Infinite where the system does not say."""
    spare = math.inf
    with suppress(OSError, KeyError, ValueError):
        kibibytes = _numbers(MEMORY_INFO)
        spare = 1024 * (kibibytes["MemAvailable"] + kibibytes["SwapFree"])
    with suppress(OSError, KeyError, ValueError):  # A container may have a limit of its own, or else "max".
        limit, used = int((CONTAINER / "memory.max").read_bytes()), _numbers(CONTAINER / "memory.stat")
        spare = min(spare, limit - used["anon"] - used["shmem"])
    return spare


def require(nbytes: int, what: str) -> None:
    """Raises InputError unless that many more bytes fit. `what` needs them, as in "the memset"."""
    if nbytes > _ALWAYS_FITS and nbytes > (spare := spare_bytes()):
        raise InputError(
            f"{what} needs {nbytes >> 20:,} MiB more memory, but this computer has only {int(spare) >> 20:,} to spare; "
            "use smaller arrays"
        )
