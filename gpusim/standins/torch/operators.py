"""PyTorch's own operators on "cuda" tensors. They run on the CPU, and CUDA's rules say where their results are."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from gpusim.machine.allocations import MemoryKind
from gpusim.standins.torch import randomness, storage, streams, timing
from gpusim.standins.torch.devices import names_gpu
from gpusim.standins.torch.remarks import say_once

Keywords = dict[str, Any]

checks_devices: ContextVar[bool] = ContextVar("gpusim.torch.checks_devices", default=True)
"""False during a backward pass, where PyTorch makes tensors that nothing here sees."""

BLANK = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
_FOLLOW_THE_FIRST = frozenset(
    {"copy_", "view_as", "expand_as", "reshape_as", "resize_as_", "tensor_split", "new_tensor", "new", "__setitem__"}
    | {"__getitem__", "index", "index_put", "index_put_", "is_same_size", "is_set_to", "result_type", "ctc_loss"}
    | {"_has_compatible_shallow_copy_type", "_pack_padded_sequence", "_pad_packed_sequence", "lstm", "gru"}
    | {"rnn_tanh", "rnn_relu", "__set__", "broadcast_tensors", "atleast_1d", "atleast_2d", "atleast_3d", "narrow"}
)
"""These may be given tensors of both devices. Their result is on that of the first."""
_SUM_IN_FLOAT32 = frozenset({"layer_norm", "group_norm"})
"""A GPU adds up their gradients in float32. The CPU would do it in half precision, and fail a kernel's test."""
_UPDATE = re.compile(r"__(setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|[lr]shift))__")
_MIXED = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
_GPU_INDICES = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"


@cache
def _is_in_place(name: str) -> bool:
    ends_with_one_underscore = name.endswith("_") and not name.endswith("__")
    return bool(_UPDATE.fullmatch(name)) or (ends_with_one_underscore and name != "requires_grad_")


def run(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: Keywords) -> Any:
    """Run an operator on the CPU. Its results are on the `device` that it is given, or else on that of its tensors."""
    tensors = [*storage.tensors_in(args), *storage.tensors_in(list(kwargs.values()))]
    holders = [storage.holder_of(tensor) for tensor in tensors]
    on_gpu = [storage.holds_device_memory(holder) for holder in holders]
    wanted = kwargs.get("device")
    to_gpu = _results_are_on_gpu(name, tensors, on_gpu) if wanted is None else names_gpu(wanted)
    if kwargs.get("pin_memory") and not to_gpu:
        return storage.mark(function(*args, **kwargs | {"pin_memory": False}), MemoryKind.PINNED)
    if not to_gpu:
        if any(on_gpu):
            streams.host_waits()
        return function(*args, **kwargs)

    if name in _SUM_IN_FLOAT32 and tensors[0].element_size() == 2:
        function = partial(_in_float32, function, tensors[0].dtype)
    with randomness.drawn_on_gpu(name, kwargs):
        result = function(*args, **(kwargs if wanted is None else kwargs | {"device": "cpu"}))
    made = mark_results(result, holders, is_blank=name in BLANK)
    writes = _is_in_place(name) or kwargs.get("out") is not None or kwargs.get("inplace")
    for tensor in storage.tensors_in(kwargs.get("out", args[:1] or tensors[:1])) if writes else ():
        note_written(tensor)
    if writes or (made and name not in BLANK):
        note_work(name, tensors, result, computes=any(on_gpu) and name not in ("copy_", "clone", "contiguous"))
    return result


def _in_float32(function: Callable[..., Any], dtype: Any, *args: Any, **kwargs: Any) -> Any:
    def widened(value: Any) -> Any:
        return value.float() if getattr(value, "dtype", None) is dtype else value

    return function(*map(widened, args), **{key: widened(value) for key, value in kwargs.items()}).to(dtype)


def _results_are_on_gpu(name: str, tensors: list[Any], on_gpu: list[bool]) -> bool:
    """Raises what PyTorch does if the devices may not be mixed. A CPU tensor with no axes counts as a number."""
    if all(on_gpu) or not any(on_gpu):
        return any(on_gpu)
    if not checks_devices.get():
        return True
    if name == "__getitem__" and not on_gpu[0] and any(tensor.dim() for tensor in tensors[1:]):
        raise RuntimeError(_GPU_INDICES)
    if name in _FOLLOW_THE_FIRST:
        return on_gpu[0]
    if name.startswith(("_foreach", "_fused")) or not any(
        tensor.dim() and tensor.device.type == "cpu" for tensor, is_there in zip(tensors, on_gpu) if not is_there
    ):
        return True
    raise RuntimeError(_MIXED)


def mark_results(result: Any, given: list[Any], is_blank: bool = False) -> bool:
    """Put the new storages on the GPU. A view of an argument stays where that is. Returns whether any was new."""
    holders = map(storage.holder_of, storage.tensors_in(result))
    new = [holder for holder in holders if not any(holder is old for old in given)]
    for holder in new:
        storage.mark_holder(holder, is_blank=is_blank)
    return bool(new)


def note_written(tensor: Any) -> None:
    if residence := storage.residence_of(tensor):
        residence.note_written()


def note_work(name: str, tensors: list[Any], result: Any, computes: bool) -> None:
    if computes:
        say_once("PyTorch's own operators ran on the CPU, so their last bits and random numbers are not a GPU's")
    if timing.is_wanted():
        timing.note_operator(streams.current(), name, tensors, list(storage.tensors_in(result)))


def run_opaque(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For code that calls operators from C++, as TorchScript does. It may write to any of its tensors."""
    result = run(lambda *_: function(*args, **kwargs), "script", (*args, *kwargs.values()), {})
    for tensor in storage.tensors_in([*args, *kwargs.values()]):
        note_written(tensor)
    return result
