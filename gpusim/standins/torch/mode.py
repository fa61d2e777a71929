"""The hook that sees each call of a PyTorch function, in every thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import overrides
from torch.utils import _device

from gpusim.standins.patches import Patches
from gpusim.standins.torch import dispatch_key, operators, remarks
from gpusim.standins.torch.tensor_methods import METHODS


class CudaMode(overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees each call of a PyTorch function.

    PyTorch suspends it during the call, so there every tensor is on the CPU.
    """

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if dispatch_key.is_on():  # Python code that a custom operator or an extension has called
            with dispatch_key.switched(on=False):
                return self.__torch_function__(function, types, args, kwargs)
        kwargs = kwargs or {}
        default = _device.CURRENT_DEVICE  # as `torch.set_default_device` and `with torch.device(...)` set it
        if default is not None and function in _device._device_constructors() and kwargs.get("device") is None:
            kwargs = kwargs | {"device": default}
        if method := METHODS.get(function):
            return method(function, *args, **kwargs)
        name = getattr(function, "__name__", "")
        if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            if dispatch_key.is_custom(function):
                with dispatch_key.switched(on=True):
                    return function(*args, **kwargs)
            name = name.partition(".")[0]
        return operators.run(function, name, args, kwargs)


def _stack() -> list[Any]:
    return list(overrides._get_current_function_mode_stack())


def _set_stack(modes: list[Any]) -> None:
    while _stack():
        overrides._pop_mode()
    for mode in modes:
        overrides._push_mode(mode)


@contextmanager
def in_this_thread() -> Iterator[None]:
    """Turn `CudaMode` on. Other modes may come and go meanwhile, so it need not be on top of the stack at the end."""
    if any(isinstance(mode, CudaMode) for mode in _stack()):
        yield
        return
    overrides._push_mode(CudaMode())
    try:
        yield
    finally:
        _set_stack([mode for mode in _stack() if not isinstance(mode, CudaMode)])


def _forget_default_gpu() -> None:
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    if context is not None and context.device.type == "cuda":
        torch.set_default_device(None)


def apply(patches: Patches) -> None:
    def start_thread(thread: threading.Thread) -> None:
        with in_this_thread():
            own_start(thread)

    remarks.forget()
    patches.enter(in_this_thread())
    patches.on_undo(_forget_default_gpu)
    own_start = patches.replace(threading.Thread, "_bootstrap_inner", start_thread)
