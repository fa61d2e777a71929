"""Makes PyTorch's CPU build answer as a CUDA build does. docs/pytorch.md has the design."""

from gpusim.standins.patches import Patches


def apply(patches: Patches) -> None:
    from gpusim.standins.torch import autograd, cuda_functions, mode, other_modules, randomness, storage, streams

    for part in (storage, mode, autograd, cuda_functions, streams, randomness, other_modules):
        part.apply(patches)
