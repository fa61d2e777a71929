"""The five kernels of every Triton course, and tensor descriptors. It prints a digest of each result's bits."""

import hashlib

import numpy as np
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

random = np.random.RandomState(0)


def normal(*shape, dtype=torch.float32):
    return torch.from_numpy(random.standard_normal(shape)).to(dtype).cuda()


def show(name, result, expected, tolerance):
    digest = hashlib.sha256(result.cpu().contiguous().view(torch.uint8).numpy()).hexdigest()[:16]
    print(name, digest, torch.allclose(result.double(), expected, rtol=tolerance, atol=tolerance))


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


x, y, out = normal(3000), normal(3000), torch.empty(3000, device="cuda")
add[lambda meta: (triton.cdiv(3000, meta["BLOCK"]),)](x, y, out, 3000, BLOCK=1024)
show("add", out, x.double() + y, 1e-6)


@triton.jit
def softmax(x, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = x + tl.program_id(0) * n + columns
    scores = tl.load(row, columns < n, other=-float("inf"))
    weights = tl.exp(scores - tl.max(scores))
    tl.store(row, weights / tl.sum(weights), columns < n)


x = normal(9, 300)
expected = x.double().softmax(1)
softmax[(9,)](x, 300, 512)
show("softmax", x, expected, 1e-6)


@triton.jit
def layer_norm(x, weight, bias, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, row = columns < n, tl.program_id(0) * n + columns
    values = tl.load(x + row, inside, other=0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / n, 0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + row, centred * scale * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), inside)


x, weight, bias = (normal(*shape, dtype=torch.bfloat16) for shape in ((5, 400), (400,), (400,)))
layer_norm[(5,)](x, weight, bias, out := torch.empty_like(x), 400, 512)
show("layer norm", out, torch.layer_norm(x.double(), (400,), weight.double(), bias.double()), 1e-2)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        a_tile = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), other=0)
        b_tile = tl.load(b + depth[:, None] * n + columns, (depth[:, None] < k) & (columns < n), other=0)
        total = tl.dot(a_tile, b_tile, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


for dtype in (torch.float16, torch.float32):
    a, b, c = normal(100, 144, dtype=dtype), normal(144, 80, dtype=dtype), torch.empty(100, 80, device="cuda")
    matmul[(2, 2)](a, b, c, 100, 80, 144, 64, 32)
    show(f"matmul of {dtype}", c, a.double() @ b.double(), 5e-2)


@triton.jit
def attention(q, k, v, out, scale, TILE: tl.constexpr, HEAD: tl.constexpr):
    """Causal, over the host's tensor descriptors."""
    first = tl.program_id(0) * TILE
    queries, positions = q.load([first, 0]), tl.arange(0, TILE)
    row_max, row_sum = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    total = tl.zeros([TILE, HEAD], tl.float32)
    for start in range(0, first + TILE, TILE):
        scores = tl.dot(queries, k.load([start, 0]).T) * scale
        scores = tl.where(first + positions[:, None] >= start + positions[None, :], scores, -float("inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1))
        weights, rescale = tl.exp(scores - new_max[:, None]), tl.exp(row_max - new_max)
        total = tl.dot(weights.to(tl.float16), v.load([start, 0]), total * rescale[:, None])
        row_max, row_sum = new_max, row_sum * rescale + tl.sum(weights, 1)
    out.store([first, 0], (total / row_sum[:, None]).to(tl.float16))


q, k, v, out = (normal(150, 32, dtype=torch.float16) for _ in range(4))
attention[(3,)](*(TensorDescriptor.from_tensor(each, [64, 32]) for each in (q, k, v, out)), 32**-0.5, 64, 32)
expected = torch.nn.functional.scaled_dot_product_attention(
    *(each.double()[None] for each in (q, k, v)), is_causal=True
)
show("attention", out, expected[0], 2e-3)


@triton.jit
def transpose(x, out, m, n, TILE: tl.constexpr):
    """Over descriptors that the kernel makes itself."""
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [TILE, TILE])
    target = tl.make_tensor_descriptor(out, [n, m], [m, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    target.store([column, row], source.load([row, column]).T)


triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
x, out = normal(40, 72), torch.empty(72, 40, device="cuda")
transpose[(2, 3)](x, out, 40, 72, 32)
show("transpose", out, x.double().T, 0)
