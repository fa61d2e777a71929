"""The methods and attributes of a tensor that tell where it is, or move it.

Each is given PyTorch's own function, and then the arguments of the call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gpusim.machine.allocations import MemoryKind
from gpusim.runtime.arrays import DeviceMemory
from gpusim.standins.torch import operators, storage, streams
from gpusim.standins.torch.devices import CPU, GPU, check_is_gpu, names_gpu
from gpusim.standins.torch.storage import Tensor, is_on_device

Function = Callable[..., Any]
METHODS: dict[Any, Function] = {}
_T = torch.Tensor
_DLPACK_CUDA = 2


def _replaces(*functions: Any) -> Callable[[Function], Function]:
    def register(method: Function) -> Function:
        METHODS.update(dict.fromkeys(functions, method))
        return method

    return register


def _answers_on_gpu(function: Any, answer: object) -> None:
    METHODS[function] = lambda own, tensor: answer if is_on_device(tensor) else own(tensor)


_answers_on_gpu(_T.device.__get__, GPU)
_answers_on_gpu(_T.is_cuda.__get__, True)
_answers_on_gpu(_T.is_cpu.__get__, False)
_answers_on_gpu(_T.get_device, 0)
_answers_on_gpu(torch.get_device, 0)
_answers_on_gpu(_T.__dlpack_device__, (_DLPACK_CUDA, 0))


@_replaces(torch.device, torch._C._nn._parse_to, _T.backward, torch.autograd.backward)
def _unchanged(own: Function, *args: Any, **kwargs: Any) -> Any:
    return own(*args, **kwargs)


@_replaces(_T.data_ptr, *filter(None, [getattr(_T, "const_data_ptr", None)]))
def _data_ptr(own: Function, tensor: Tensor) -> int:
    if not storage.residence_of(tensor) or not own(tensor):
        return int(own(tensor))
    return int(storage.device_address(tensor.untyped_storage()) + tensor.storage_offset() * tensor.element_size())


@_replaces(_T.__cuda_array_interface__.__get__)
def _cuda_array_interface(own: Function, tensor: Tensor) -> Any:
    if not (is_on_device(tensor) and (memory := storage.memory_of(tensor))):
        return own(tensor)
    array = memory._array
    strides = None if tensor.is_contiguous() else array.strides
    data = _data_ptr(_T.data_ptr, tensor), False
    return {"typestr": array.dtype.str, "shape": array.shape, "strides": strides, "data": data, "version": 2}


@_replaces(_T.untyped_storage, _T.storage, _T.__dlpack__)
def _lets_its_bytes_out(own: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    operators.note_written(tensor)
    return own(tensor, *args, **kwargs)


# Moving


def moved(tensor: Tensor, to_gpu: bool, **kwargs: Any) -> Tensor:
    """The tensor on the GPU or on the CPU, copied if that is the other device. `kwargs` are those of `Tensor.to`."""
    crosses = to_gpu != is_on_device(tensor)
    result = tensor.to(CPU, **kwargs | ({"copy": True} if crosses else {}))
    if crosses:
        nbytes = result.numel() * result.element_size()
        streams.note_copy(nbytes, to_gpu, storage.is_pinned(tensor), bool(kwargs.get("non_blocking")))
    elif to_gpu and result is not tensor:
        operators.note_work("to", [tensor], result, computes=False)
    return storage.mark(result) if to_gpu else result


@_replaces(_T.to)
def _to(own: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    first = args[0] if args else kwargs.get("device", kwargs.get("other"))
    if isinstance(first, _T):
        names, given = ["other", "non_blocking", "copy"], {"dtype": first.dtype}
        device = GPU if is_on_device(first) else first.device
    elif isinstance(first, torch.dtype | type):
        names, given, device = ["dtype", "non_blocking", "copy"], {}, None
    else:
        names, given, device = ["device", "dtype", "non_blocking", "copy"], {}, first
    to_gpu = is_on_device(tensor) if device is None else names_gpu(device)
    if not to_gpu and not (is_on_device(tensor) and torch.device(device).type == "cpu"):
        return own(tensor, *args, **kwargs)
    given |= dict(zip(names, args)) | kwargs
    return moved(tensor, to_gpu, **{name: value for name, value in given.items() if name not in ("device", "other")})


@_replaces(_T.cuda)
def _cuda(own: Function, tensor: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    check_is_gpu(device)
    return moved(tensor, True, non_blocking=non_blocking, **kwargs)


@_replaces(_T.cpu)
def _cpu(own: Function, tensor: Tensor, **kwargs: Any) -> Tensor:
    return moved(tensor, False, **kwargs)


@_replaces(_T.type_as)
def _type_as(own: Function, tensor: Tensor, other: Tensor) -> Tensor:
    return _to(_T.to, tensor, other)


@_replaces(_T.type)
def _type(own: Function, tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """An old name such as `torch.cuda.FloatTensor` gives both a type and a device."""
    if dtype is None:
        return own(tensor).replace("torch.", "torch.cuda.") if is_on_device(tensor) else own(tensor)
    if isinstance(dtype, torch.dtype):
        return _to(_T.to, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return moved(tensor, ".cuda." in name, dtype=torch.empty(0, device=CPU).type(name.replace(".cuda.", ".")).dtype)


@_replaces(torch.as_tensor, torch.asarray)
def _as_tensor(own: Function, data: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """It shares the memory of what is already on the right device, such as one of Numba's device arrays."""
    data = kwargs.pop("obj", data)
    kwargs |= dict(zip(("dtype", "device"), args))
    device = kwargs.pop("device", None)
    if isinstance(data, DeviceMemory):
        data = storage.tensor_over(data)
    was_on_gpu = isinstance(data, _T) and is_on_device(data)
    result = own(data, device=CPU, **kwargs) if device is not None else own(data, **kwargs)
    result = storage.mark(result) if was_on_gpu else result
    return result if device is None else _to(_T.to, result, device)


@_replaces(_T.pin_memory)
def _pin_memory(own: Function, tensor: Tensor, device: Any = None) -> Tensor:
    if is_on_device(tensor):
        raise RuntimeError(f"cannot pin '{_type(_T.type, tensor)}' only dense CPU tensors can be pinned")
    return tensor if storage.is_pinned(tensor) else storage.mark(tensor.clone(), MemoryKind.PINNED)


METHODS[_T.is_pinned] = lambda own, tensor, device=None: storage.is_pinned(tensor)
METHODS[_T.record_stream] = lambda own, tensor, stream: None  # Freed memory is never handed out early here.


# Reading values on the host


@_replaces(_T.numpy, _T.__array__)
def _numpy(own: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if not is_on_device(tensor):
        return own(tensor, *args, **kwargs)
    if kwargs.get("force"):
        return own(moved(tensor, False), force=True)
    raise TypeError(
        "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    )


@_replaces(_T.item, _T.tolist, _T.__bool__, _T.__int__, _T.__float__, _T.__index__)
def _waits_for_the_value(own: Function, tensor: Tensor) -> Any:
    if is_on_device(tensor):
        streams.host_waits()
    return own(tensor)


class _SaysItsDevice(TorchFunctionMode):  # type: ignore[misc]
    """For printing. That runs many operators which are not the program's, so this answers only for the device."""

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return GPU if function == _T.device.__get__ else function(*args, **kwargs or {})


@_replaces(_T.__repr__)
def _repr(own: Function, tensor: Tensor, **kwargs: Any) -> str:
    if not is_on_device(tensor):
        return str(own(tensor, **kwargs))
    streams.host_waits()
    with torch._C.DisableTorchFunctionSubclass(), _SaysItsDevice():
        return str(torch._tensor_str._str(tensor, **kwargs))


@_replaces(_T.__format__)
def _format(own: Function, tensor: Tensor, specification: str) -> str:
    text = str(own(tensor, specification))
    if is_on_device(tensor) and "tensor(" in text:
        return text[: text.index("tensor(")] + str(_repr(_T.__repr__, tensor))
    return text


# Gradients are made in C++, out of sight. Each is where its tensor is.


def _gradient_of(tensor: Tensor, gradient: Tensor) -> Tensor:
    if gradient is not None:
        (storage.mark if is_on_device(tensor) else storage.unmark)(gradient)
    return gradient


METHODS[_T.grad.__get__] = lambda own, tensor: _gradient_of(tensor, own(tensor))


@_replaces(torch.autograd.grad)
def _grad(own: Function, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    gradients = own(outputs, inputs, *args, **kwargs)
    for tensor, gradient in zip(inputs, gradients):
        if isinstance(tensor, _T):
            _gradient_of(tensor, gradient)
    return gradients


@_replaces(_T.register_hook)
def _register_hook(own: Function, tensor: Tensor, hook: Function) -> Any:
    if not is_on_device(tensor):
        return own(tensor, hook)
    return own(tensor, lambda gradient: hook(gradient if gradient is None else storage.mark(gradient)))
