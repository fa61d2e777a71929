"""`load` and `load_inline`. PyTorch still writes the sources; they are built and loaded here.

| File | Job |
|---|---|
| `loading.py` | From PyTorch's arguments to a module |
| `building.py`, `headers.py`, `quick_headers.py` | From sources to a shared library |
| `host.py` | Answers the library's calls |
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from gpusim.diagnostics import InputError
from gpusim.standins.patches import Patches
from gpusim.standins.torch import dispatch_key

if TYPE_CHECKING:
    from gpusim.standins.torch.extensions.host import TorchHost


@dataclass
class _State:
    are_stand_ins_on: bool = False
    host: TorchHost | None = None
    """There is none until an extension is loaded."""
    has_backward_in_cpp: bool = False


STATE = _State()


@contextmanager
def called() -> Iterator[None]:
    """Put this around each call from Python that may run an extension's code."""
    if not STATE.are_stand_ins_on:
        raise InputError("this extension was built for the simulator; call it inside `with gpusim.standins():`")
    with STATE.host.called() if STATE.host else nullcontext(), dispatch_key.switched(on=True):
        yield


def during_backward() -> AbstractContextManager[None]:
    """A `torch::autograd::Function` is called by PyTorch's own C++ code, so the whole pass counts as the call."""
    return called() if STATE.has_backward_in_cpp else nullcontext()


def _refuse_setup(*args: Any, **kwargs: Any) -> NoReturn:
    raise InputError("an extension cannot be built ahead of time here; give its sources to `cpp_extension.load`")


def _patch(patches: Patches, cpp_extension: ModuleType) -> None:
    def jit_compile(*args: Any, **kwargs: Any) -> Any:
        from gpusim.standins.torch.extensions import loading

        arguments = inspect.signature(own).bind(*args, **kwargs).arguments
        return loading.load(**arguments) if loading.is_ours(**arguments) else own(*args, **kwargs)

    own: Callable[..., Any] = patches.replace(cpp_extension, "_jit_compile", jit_compile)
    patches.replace(cpp_extension, "CUDAExtension", _refuse_setup)


def apply(patches: Patches) -> None:
    patches.set(STATE, "are_stand_ins_on", True)
    patches.on_undo(lambda: STATE.host.close_symbolisers() if STATE.host else None)
    patches.when_imported("torch.utils.cpp_extension", lambda module: _patch(patches, module))
