"""Operators that a script registers in Python, with other code for each device."""

import torch


@torch.library.custom_op("demo::shift", mutates_args=(), device_types="cuda")
def shift(x: torch.Tensor, by: float) -> torch.Tensor:
    print("for CUDA:", x.device, torch.ones(1).device, x.cpu().device)
    return x + torch.full((1,), by, device=x.device)


@shift.register_kernel("cpu")
def _(x, by):
    print("for the CPU:", x.device)
    return x - by


shift.register_autograd(lambda ctx, gradient: (shift(gradient, 1), None))

x = torch.ones(2, device="cuda", requires_grad=True)
print(shift(torch.ones(2), 2), torch.ops.demo.shift(x.detach(), 2))
shift(x, 3).sum().backward()
print(x.grad)
