"""Lesson 18: y = x A in float32, where A has K rows and N columns. N is a multiple of 16, and K is any number.

Budget: no more sectors than the ideal, and one load request for every 32 elements of A.
tl.sum(tile, axis=0) adds up a tile's rows. Masks combine with &.
"""

import torch
import triton
import triton.language as tl


@triton.jit
def gemv_kernel(a, x, y, k, n, ROWS: tl.constexpr):
    column = tl.program_id(0)
    sums = tl.zeros([ROWS], tl.float32)
    for start in range(0, k, ROWS):
        rows = start + tl.arange(0, ROWS)
        a_tile = tl.load(a + rows * n + column, mask=rows < k, other=0)
        x_tile = tl.load(x + rows, mask=rows < k, other=0)
        sums += a_tile * x_tile
    tl.store(y + column, tl.sum(sums))


def gemv(a, x):
    k, n = a.shape
    y = torch.empty(n, device="cuda")
    gemv_kernel[(n,)](a, x, y, k, n, ROWS=128)
    return y


if __name__ == "__main__":  # Run it with `gpusim run`.
    print(gemv(torch.ones(200, 16, device="cuda"), torch.ones(200, device="cuda")), "should all be 200")
