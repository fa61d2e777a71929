"""`load`, with a header of its own, a class, and an operator that is registered for CUDA."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

folder = Path(__file__).with_name("scaling")
module = load("scaling", [str(folder / "bindings.cpp"), str(folder / "scale.cu")], extra_cuda_cflags=["-DOFFSET=0.1f"])

x = torch.tensor([0.25, -1.5, 3.125], device="cuda", requires_grad=True)
print(module.scale(x).tolist(), module.scale(x, factor=3).tolist(), module.scale.__doc__.split("\n")[2])
print(module.Scaler(2).apply(x), module.table(), module.tail(x.detach()))

torch.library.register_autograd(
    "scaling::scale",
    lambda ctx, gradient: (module.scale(gradient, ctx.factor), None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
)
y = torch.ops.scaling.scale(x, 0.5)
y.backward(torch.ones_like(y))
print(y.device, y.tolist(), x.grad.device, x.grad.tolist())
try:
    torch.ops.scaling.scale(torch.ones(1), 1)
except NotImplementedError as error:
    print(str(error).partition(".")[0])
