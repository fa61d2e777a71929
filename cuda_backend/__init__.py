"""The real GPU: run any launch on it, and check the simulator against it bit for bit. See docs/crosscheck.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cuda_backend.checks import Mismatch, Report, assert_matches_gpu, crosscheck
    from cuda_backend.driver import GpuError, NoGpu, available, run
    from cuda_backend.recordings import StaleRecording

_HOMES = {
    "checks": ("Mismatch", "Report", "assert_matches_gpu", "crosscheck"),
    "driver": ("GpuError", "NoGpu", "available", "run"),
    "recordings": ("StaleRecording",),
}
__all__ = [
    "GpuError",
    "Mismatch",
    "NoGpu",
    "Report",
    "StaleRecording",
    "assert_matches_gpu",
    "available",
    "crosscheck",
    "run",
]


def __getattr__(name: str) -> Any:
    """Lazy, so that importing one module of this package does not import them all."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"cuda_backend.{module}"), name)
    raise AttributeError(f"module 'cuda_backend' has no attribute {name!r}")
