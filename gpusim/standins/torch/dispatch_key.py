"""Intercepting the operators that C++ code calls, which no hook in Python sees.

C++ calls PyTorch's dispatcher, which offers each call to a series of keys. One that PyTorch itself does not use comes
early in that series. While it is on, every call goes to `cpp_operators.py` first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

NAME = "TESTING_ONLY_GenericMode"
KEY = torch._C._parse_dispatch_key(NAME)


def is_on() -> bool:
    return bool(torch._C._dispatch_tls_is_dispatch_key_included(KEY))


@contextmanager
def switched(*, on: bool) -> Iterator[None]:
    """Turn the key on or off in this thread, and in any backward pass that it starts."""
    before = is_on()
    torch._C._dispatch_tls_set_dispatch_key_included(KEY, on)
    try:
        yield
    finally:
        torch._C._dispatch_tls_set_dispatch_key_included(KEY, before)


def is_custom(operator: Any) -> bool:
    """Whether an operator may launch kernels here. One with code only for the CPU runs there, as PyTorch's own do."""
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return any(is_custom(getattr(operator, overload)) for overload in operator.overloads())
    if operator.namespace in ("aten", "prim", "prims", "profiler") or not torch._C._dispatch_has_kernel(
        operator.name()
    ):
        return False
    has_code_for = operator.has_kernel_for_dispatch_key
    return bool(has_code_for(torch._C.DispatchKey.CUDA) or not has_code_for(torch._C.DispatchKey.CPU))
