"""Fitting a launch to a GPU, or a driver, that is older than its PTX says it needs."""

import re

from gpusim.ptx.targets import target_name, version_name

_VERSION = re.compile(r"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_TARGET = re.compile(r"^\s*\.target\s+sm_(\d+)(\d)[a-z]?", re.MULTILINE)


def newest_ptx(driver: str) -> tuple[int, int]:
    """The newest PTX that a driver reads: CUDA 12.4 came with PTX 8.4. Release 12.6 brought no new version."""
    major, minor = map(int, driver.split("."))
    return major - 4, minor - (major == 12 and minor >= 6)


def with_older_header(ptx: str, capability: tuple[int, int], driver: str) -> str:
    """The same code, asking for no more than this GPU and driver have.

    A compiler writes its own version and the target that it was given, whatever the code uses. If the code does use
    something newer, the driver's assembler refuses it.
    """
    version = newest_ptx(driver)
    for pattern, most, line in (
        (_VERSION, version, f".version {version_name(version)}"),
        (_TARGET, capability, f".target {target_name(capability)}"),
    ):
        if (found := pattern.search(ptx)) and (int(found[1]), int(found[2])) > most:
            ptx = ptx[: found.start()] + line + ptx[found.end() :]
    return ptx
