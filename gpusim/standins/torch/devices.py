"""The ways in which PyTorch names a device."""

from typing import Any

import torch

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_CudaError = getattr(torch, "AcceleratorError", RuntimeError)


def names_gpu(device: Any) -> bool:
    """`device` is a `torch.device`, a string or an index. Raises what PyTorch does for a GPU that is not there."""
    with torch._C.DisableTorchFunction():
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise _CudaError("CUDA error: invalid device ordinal; one GPU is simulated, and it is cuda:0")
    return bool(device.type == "cuda")


def check_is_gpu(device: Any) -> None:
    """For the argument of a function in `torch.cuda`, where None and -1 stand for the current GPU."""
    if device is not None and device != -1 and not names_gpu(getattr(device, "idx", device)):
        raise ValueError(f"Expected a cuda device, but got: {device}")
