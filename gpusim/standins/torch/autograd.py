"""The backward pass. PyTorch runs it in C++, and calls back into a program's own `autograd.Function`s."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction, Function

from gpusim.standins.patches import Patches
from gpusim.standins.torch import extensions, mode, operators, storage


def apply(patches: Patches) -> None:
    def run_backward(outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
        for output, gradient in zip(outputs, gradients):
            if isinstance(output, torch.Tensor) and gradient is not None and storage.is_on_device(output):
                storage.mark(gradient)
        token = operators.checks_devices.set(False)
        try:
            with mode.in_this_thread(), extensions.during_backward():
                return own_run_backward(outputs, gradients, *args, **kwargs)
        finally:
            operators.checks_devices.reset(token)

    def forward(function: type, *args: Any, **kwargs: Any) -> Any:
        outputs = own_forward.__get__(None, function)(*args, **kwargs)
        _note_devices(outputs if isinstance(outputs, tuple) else (outputs,))
        return outputs

    own_run_backward = patches.replace(torch.autograd, "_engine_run_backward", run_backward)
    own_forward = inspect.getattr_static(Function, "apply")
    patches.replace(Function, "apply", classmethod(forward))
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        patches.replace(BackwardCFunction, name, _with_gradients_placed(getattr(BackwardCFunction, name)))


def _note_devices(outputs: tuple[Any, ...]) -> None:
    """Remember which outputs are on the GPU, for the backward pass."""
    on_gpu = [isinstance(output, torch.Tensor) and storage.is_on_device(output) for output in outputs]
    for output in storage.tensors_in(outputs):
        if isinstance(output.grad_fn, BackwardCFunction):
            output.grad_fn._gpusim_on_gpu = on_gpu


def _with_gradients_placed(own_backward: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a `backward`, so that each gradient that it is given is on the device of its output."""

    def backward(context: Any, *gradients: Any) -> Any:
        is_boxed = bool(gradients) and isinstance(gradients[0], list)
        each = gradients[0] if is_boxed else list(gradients)
        for index, is_on_gpu in enumerate(getattr(context, "_gpusim_on_gpu", ())):
            each[index] = _placed(each[index], is_on_gpu)
        return own_backward(context, each) if is_boxed else own_backward(context, *each)

    return backward


def _placed(gradient: Any, is_on_gpu: bool) -> Any:
    if gradient is None:
        return None
    return storage.mark(gradient) if is_on_gpu else gradient.cpu()
