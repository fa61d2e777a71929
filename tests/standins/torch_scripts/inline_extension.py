"""`load_inline`, with dispatch macros, accessors, streams, guards and the runtime's own calls."""

import re
from pathlib import Path

import torch
from torch.utils.cpp_extension import load_inline

source = Path(__file__).with_name("inline_kernels.cu").read_text()
functions = re.findall(r"^((?:torch::Tensor|std::\S+|int\w*|float|void) (\w+)\(.*?\)) \{", source, re.MULTILINE)
module = load_inline(
    name="inline_kernels",
    cpp_sources=[f"{declaration};" for declaration, _ in functions],
    cuda_sources=source,
    functions=[name for _, name in functions],
    extra_cuda_cflags=["-O2 -Xptxas -O3"],
    extra_ldflags=["-lcublas"],
)


def show(label, action):
    try:
        print(f"{label}: {action()}")
    except (RuntimeError, TypeError) as error:
        print(f"{label}: RuntimeError={isinstance(error, RuntimeError)}", " ".join(str(error).split()[:4]))


torch.manual_seed(0)
a, b = (torch.randint(-9999, 9999, (2, 40)) / 777).cuda()
for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
    result = module.axpy(a.to(dtype), b.to(dtype), 0.3)
    print(result.dtype, result.device, result.tolist()[::8])
print(module.axpy(a[::20], b[:2], 2).tolist())
show("an integer tensor", lambda: module.axpy(a.int(), b.int(), 1))
show("two types", lambda: module.axpy(a, b.half(), 1))
show("a CPU tensor", lambda: module.axpy(a.cpu(), b, 1))
show("no tensor", lambda: module.axpy(1, b, 1))

matrix = torch.arange(12.0, device="cuda").view(3, 4)
print(module.row_sums(matrix, 0), module.row_sums(matrix.t()[1:], 0))
show("a vector for a matrix", lambda: module.row_sums(matrix.view(3, 2, 2), 0))

x = torch.tensor([1.0, 0.0, 2.0], device="cuda")
print(module.where(x), module.where(x.cpu()), module.where(x.cpu().pin_memory()), sep="; ")
print(*module.made_in_cpp(x), sep="\n")
show("two devices", lambda: module.add(x, x.cpu()))
print(module.add(x.clone().requires_grad_(), x), module.add(x.cpu(), x.cpu()))
print([module.address(tensor) == tensor.data_ptr() for tensor in (x, x[1:], x[:0], torch.ones(1))])

side = torch.cuda.Stream()
with torch.cuda.stream(side):
    before, inside, after = module.streams()
print(before == after == side.cuda_stream, inside not in (0, before), module.streams()[0])
print(module.multiprocessors(0))
show("a ninth GPU", lambda: module.multiprocessors(8))

weights = torch.tensor([10.0, 100.0])
print(module.mix(x, x + 4, weights), x, weights, module.dot(x + 1))

pinned = torch.zeros(4).pin_memory()
module.number(pinned[1:], 3, True)
torch.cuda.synchronize()
print(pinned)
show("too many threads", lambda: module.number(x, 2000, True))

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
module.number(x, 3, True)
end.record()
end.synchronize()
print(x, 0.001 < start.elapsed_time(end) < 1)
