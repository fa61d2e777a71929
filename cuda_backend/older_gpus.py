"""Fitting a launch to a GPU, or a driver, that is older than its PTX says it needs."""

import re

from gpusim.gpus import GPUS, Gpu
from gpusim.ptx.targets import target_name, version_name

_VERSION = re.compile(r"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_TARGET = re.compile(r"^\s*\.target\s+sm_(\d+)(\d)[a-z]?", re.MULTILINE)
_NEAREST_MODEL = {7: "t4", 8: "rtx4090", 9: "h100", 10: "h100", 11: "h100", 12: "rtx5080"}


def nearest_model(capability: tuple[int, int]) -> Gpu:
    exact = next((gpu for gpu in GPUS.values() if gpu.capability == capability), None)
    return exact or GPUS[_NEAREST_MODEL.get(capability[0], "a100")]


def architecture_for(capability: tuple[int, int]) -> str:
    """What to compile C++ for, so that a real GPU and the simulator can run the very same code."""
    model = nearest_model(capability)
    if model.capability == capability:
        return model.architecture
    older = [gpu for gpu in GPUS.values() if gpu.capability < capability] or [model]
    return max(older, key=lambda gpu: gpu.capability).architecture.removesuffix("a")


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
    found = _TARGET.search(ptx)
    if found and (int(found[1]), int(found[2])) < capability:  # With a suffix, no later GPU would take it.
        ptx = ptx[: found.end(2)] + ptx[found.end() :]
    return ptx
