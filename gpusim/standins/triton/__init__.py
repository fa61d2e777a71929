"""Triton's own compiler makes PTX for the chosen GPU. Only its driver is replaced, by one that runs the PTX here."""

from gpusim.standins.patches import Patches
from gpusim.standins.triton import autotuning, caches, driver, timing


def apply(patches: Patches) -> None:
    for part in (driver, caches, timing, autotuning):
        part.apply(patches)
    patches.when_imported("triton.runtime.interpreter", lambda module: driver.announce_interpreter(module, patches))
