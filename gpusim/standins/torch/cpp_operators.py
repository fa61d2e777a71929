"""The operators that an extension's C++ code calls, and custom operators. `dispatch_key.py` leads them here."""

from __future__ import annotations

from typing import Any

import torch

from gpusim.machine.allocations import MemoryKind
from gpusim.standins.patches import Patches
from gpusim.standins.torch import dispatch_key, extensions, mode, operators, storage, streams, tensor_methods
from gpusim.standins.torch.devices import CPU, GPU, names_gpu


def _on_call(keys: Any, operator: Any, *args: Any, **kwargs: Any) -> Any:
    if not dispatch_key.is_custom(operator):
        with dispatch_key.switched(on=False), storage.as_plain_tensors():
            return _run_on_cpu(operator, args, kwargs)
    if any(map(storage.is_on_device, storage.tensors_in([*args, *kwargs.values()]))):
        keys = keys.add(torch._C.DispatchKey.CUDA)
    with mode.in_this_thread(), extensions.called():
        return operator.redispatch(keys.remove(dispatch_key.KEY), *args, **kwargs)


def _run_on_cpu(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, parameters = operator.__name__.partition(".")[0], operator._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args)) | kwargs
    match name:
        case "to" | "type_as":
            return _to(**given)
        case "is_pinned":
            return storage.is_pinned(args[0])
        case "pin_memory":
            return args[0] if storage.is_pinned(args[0]) else storage.mark(args[0].clone(), MemoryKind.PINNED)
        case "record_stream":
            return None
        case "item" if storage.is_on_device(args[0]):
            streams.host_waits()
    written = [given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write]
    for tensor in storage.tensors_in(written) if name not in ("resize_", "requires_grad_") else ():
        operators.note_written(tensor)
    return operators.run(operator, name, args, kwargs)


def _to(self: Any, other: Any = None, device: Any = None, pin_memory: bool = False, **options: Any) -> Any:
    if other is not None:
        device, options["dtype"] = GPU if storage.is_on_device(other) else CPU, other.dtype
    options.pop("layout", None)
    to_gpu = storage.is_on_device(self) if device is None else names_gpu(device)
    return tensor_methods.moved(self, to_gpu, **{name: value for name, value in options.items() if value is not None})


def apply(patches: Patches) -> None:
    library = torch.library.Library("_", "IMPL")
    library.fallback(_on_call, dispatch_key.NAME, with_keyset=True)
    patches.on_undo(library._destroy)
