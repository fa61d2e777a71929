"""Makes PyTorch's CPU build answer as a CUDA build does. docs/pytorch.md has the design."""

from importlib import import_module

from gpusim.standins.patches import Patches

_PARTS = (
    *("storage", "mode", "cpp_operators", "autograd", "cuda_functions", "streams", "randomness", "other_modules"),
    "extensions",
)


def apply(patches: Patches) -> None:
    for part in _PARTS:
        import_module(f"{__name__}.{part}").apply(patches)
