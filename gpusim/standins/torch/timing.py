"""How long PyTorch's own operators and copies would take on a GPU, so that events can compare a kernel with them."""

from __future__ import annotations

from typing import Any

import torch

from gpusim.runtime.context import current_gpu
from gpusim.runtime.device import DEVICE
from gpusim.runtime.schedule import Task
from gpusim.runtime.streams import Stream
from gpusim.runtime.tasks import host_copy, library_kernel, peak_flops

_PRODUCTS = {"mm": 0, "bmm": 0, "matmul": 0, "__matmul__": 0, "linear": 0, "addmm": 1, "baddbmm": 1}
"""Each with the position of its left factor, whose last axis is summed over."""
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_REMARK = (
    "the time of one of PyTorch's own operators is that of moving its tensors once, "
    "or of a product's arithmetic at 80% of the peak"
)


def is_wanted() -> bool:
    return DEVICE.streams.schedule.is_timing


def note_operator(stream: Stream, name: str, given: list[Any], results: list[Any]) -> None:
    gpu, distinct = current_gpu(), {id(tensor): tensor for tensor in (*given, *results)}
    nbytes = sum(tensor.numel() * tensor.element_size() for tensor in distinct.values())
    seconds_at_peak = 0.0
    if flops := _flops(name, given, results[0]) if results else 0:
        may_use_tf32 = name in _CONVOLUTIONS or torch.backends.cuda.matmul.allow_tf32
        seconds_at_peak = flops / peak_flops(gpu, results[0].element_size(), may_use_tf32)
    DEVICE.streams.schedule.remark(_REMARK)
    _issue(stream, library_kernel(gpu, nbytes, seconds_at_peak))


def note_copy(stream: Stream, nbytes: int, to_gpu: bool, is_pinned: bool) -> None:
    _issue(stream, host_copy(current_gpu(), nbytes, not to_gpu, is_pinned))


def _issue(stream: Stream, task: Task) -> None:
    with DEVICE.lock:
        DEVICE.streams.issue(stream, task)


def _flops(name: str, given: list[Any], result: Any) -> int:
    if name in _PRODUCTS:
        return int(2 * result.numel() * given[_PRODUCTS[name]].shape[-1])
    if name in _CONVOLUTIONS:
        return int(2 * result.numel() * given[1].shape[1:].numel())
    if name == "scaled_dot_product_attention":
        return int(2 * (given[0].numel() + result.numel()) * given[1].shape[-2])
    return 0
