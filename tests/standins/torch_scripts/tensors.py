"""Where tensors are, and what PyTorch says when they are in the wrong place."""

import copy
import io
import threading

import numpy as np
import torch
from torch import nn


def show(label, action):
    try:
        print(f"{label}: {action()}")
    except (RuntimeError, TypeError, ValueError) as error:
        print(f"{label}: {type(error).__name__}")


print(torch.cuda.is_available(), torch.cuda.device_count(), torch.cuda.current_device())
properties = torch.cuda.get_device_properties(0)
print(torch.cuda.get_device_capability(), properties.multi_processor_count, properties.warp_size)

host = torch.arange(6.0)
x = host.cuda()
print(x, repr(x.half()), f"{x[1]:.2f}", f"{x[:2]}", x.sum(), x.long().view(2, 3), torch.empty(0, device="cuda"))
print(x.device, x.is_cuda, x.is_cpu, x.get_device(), x.type(), host.device, host.is_cuda, host.get_device())
x[0] = 9
print(host[0], x.cuda() is x, x.to("cuda") is x, x.to(x) is x, host.cpu() is host, x.cpu(), x.tolist(), x.max().item())
print(x[2:].data_ptr() - x.data_ptr(), x.data_ptr() % 256, torch.empty(0, device="cuda").data_ptr())

array = np.ones(3, np.float32)
ways = {
    "index": lambda: host.to(0),
    "keywords": lambda: host.to(device=torch.device("cuda", 0), dtype=torch.int8, non_blocking=True),
    "like another": lambda: host.to(x.double()),
    "type_as": lambda: x.type_as(host.int()),
    "dtype alone": lambda: x.to(torch.bfloat16),
    "back": lambda: x.to("cpu", torch.float64),
    "old type": lambda: host.type(torch.cuda.HalfTensor),
    "tensor": lambda: torch.tensor([1, 2], device="cuda:0"),
    "as_tensor": lambda: torch.as_tensor(array, device="cuda").zero_() + float(array[0]),
    "like": lambda: torch.ones_like(x),
    "like, on the host": lambda: torch.ones_like(x, device="cpu"),
    "like a host tensor": lambda: torch.ones_like(host, device=x.device),
    "new": lambda: x.new_zeros(2),
    "list": lambda: torch.cat([x[:1], x[-1:]]),
    "several results": lambda: x.sort().indices,
    "out": lambda: torch.add(x, 1, out=torch.empty_like(x)),
    "a number on the host": lambda: torch.tensor(2.0) * x,
    "indices on the host": lambda: x[torch.tensor([1, 3])],
    "indices on the GPU": lambda: host[torch.tensor([1, 3]).cuda()],
    "copy_ down": lambda: torch.zeros(6).copy_(x),
    "copy_ up": lambda: torch.zeros(6).cuda().copy_(host),
    "deepcopy": lambda: copy.deepcopy(x),
    "sparse": lambda: x.to_sparse().to_dense(),
    "vmap": lambda: torch.vmap(lambda row: row * x[:3])(x.view(2, 3)),
    "mixed": lambda: x + host,
    "mixed list": lambda: torch.stack([host, x]),
    "mixed product": lambda: host @ x,
    "numpy": lambda: x.numpy(),
    "np.array": lambda: np.asarray(x),
    "forced numpy": lambda: x.numpy(force=True),
    "pinned": lambda: (host.pin_memory().is_pinned(), host.is_pinned(), torch.ones(1, pin_memory=True).is_pinned()),
    "a ninth GPU": lambda: host.to("cuda:8"),
}
for label, action in ways.items():
    show(label, action)

with torch.device("cuda"):
    print(torch.ones(2).device, torch.ones(2, device="cpu").device)
torch.set_default_device("cuda")
print(torch.arange(2).device, nn.Linear(1, 1).weight.device, torch.get_default_device())
torch.set_default_device(None)
thread = threading.Thread(target=lambda: print("in a thread:", torch.ones(1, device="cuda") + x[1]))
thread.start()
thread.join()

# Modules, gradients and an optimiser
model = nn.Sequential(nn.Linear(3, 2), nn.ReLU()).to("cuda")
nn.init.constant_(model[0].weight, 0.5)
nn.init.zeros_(model[0].bias)
loss = model(x.view(2, 3)).sum()
loss.backward()
print(loss, model[0].weight.grad, model[0].bias)
show("a batch on the host", lambda: model(host.view(2, 3)))
with torch.autocast("cuda"):
    print(model(x.view(2, 3)).dtype)
file = io.BytesIO()
torch.save({"there": x, "here": host}, file)
for location in (None, "cpu", "cuda"):
    file.seek(0)
    print([str(tensor.device) for tensor in torch.load(file, map_location=location).values()])
print(next(model.cpu().parameters()).device, model[0].weight.grad.device)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        return 2 * value

    @staticmethod
    def backward(ctx, gradient):
        print("backward:", gradient.device, torch.empty_like(gradient).is_cuda)
        return gradient * torch.full((1,), 2.0, device=gradient.device)


leaf = torch.ones(2, requires_grad=True)
(Double.apply(Double.apply(leaf).cuda()) ** 2).sum().backward()
print(leaf.grad, leaf.cuda())

# The GPU has a generator of its own, so its draws leave the CPU's alone.
torch.manual_seed(1)
first = torch.randn(4, device="cuda")
print(torch.randint(100, (4,)))
torch.cuda.manual_seed(1)
print(torch.equal(first, torch.randn(4, device="cuda")), torch.equal(first, torch.randn(4, device="cuda")))
generator = torch.Generator(device="cuda").manual_seed(3)
print(generator.device.type, isinstance(generator, torch.Generator), generator.initial_seed())
show("its generator", lambda: torch.rand(2, device="cuda", generator=generator).device)
show("the host's generator", lambda: torch.rand(2, device="cuda", generator=torch.Generator()))

# Memory, streams and events
before = torch.cuda.memory_allocated()
large = torch.empty(1000, device="cuda")
print(torch.cuda.memory_allocated() - before)
del large
print(torch.cuda.memory_allocated() - before)
side, start, end = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
show("unrecorded", lambda: start.elapsed_time(end))
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    start.record()
    x += 1
    end.record()
    print(torch.cuda.current_stream() == side, torch.cuda.default_stream().cuda_stream)
torch.cuda.synchronize()
print(torch.cuda.current_stream() == side, end.query(), 0 < start.elapsed_time(end) < 1000, x)
