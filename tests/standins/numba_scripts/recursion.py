"""Device functions that call themselves. Numba refuses one whose first call passes a literal."""

import numpy as np
from numba import cuda


@cuda.jit("int64(int64)", device=True)
def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


@cuda.jit(device=True)
def gcd(a, b):
    if b == 0:
        return a
    return gcd(b, a % b)


@cuda.jit(device=True)
def pairwise_sum(values, start, stop):
    if stop - start == 1:
        return values[start]
    middle = (start + stop) // 2
    return pairwise_sum(values, start, middle) + pairwise_sum(values, middle, stop)


@cuda.jit
def integers(out):
    i = cuda.grid(1)
    out[0, i] = fibonacci(i)
    out[1, i] = gcd(i * 2**33 + 36, 45 * out.shape[1])


@cuda.jit
def sums(values, out):
    i = cuda.grid(1)
    out[i] = pairwise_sum(values, i // 4, i + 1)


whole = np.zeros((2, 8), np.int64)
integers[1, 8](whole)
print(*whole.tolist(), sep="\n")

totals = np.zeros(7)
sums[1, 7](1 / np.arange(1, 8, dtype=np.float32), totals)
print(totals.tolist())
