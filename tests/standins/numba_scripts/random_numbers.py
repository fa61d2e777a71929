"""Random numbers."""

import numpy as np
from numba import cuda
from numba.cuda import random


@cuda.jit
def draw(states, out):
    i = cuda.grid(1)
    out[i, 0] = random.xoroshiro128p_uniform_float32(states, i)
    out[i, 1] = random.xoroshiro128p_uniform_float64(states, i)
    out[i, 2] = random.xoroshiro128p_normal_float32(states, i)
    out[i, 3] = random.xoroshiro128p_normal_float64(states, i)


states, drawn = random.create_xoroshiro128p_states(300, 1), np.zeros((300, 4))
draw[3, 100](states, drawn)
for row in (0, 1, 299):  # The normal numbers' last bits depend on the maths library.
    print(*drawn[row, :2], f"{drawn[row, 2]:.4f} {drawn[row, 3]:.5f}", states.copy_to_host()[row].item())


@cuda.jit
def darts(states, throws, hits):
    i = cuda.grid(1)
    for _ in range(throws):
        x = random.xoroshiro128p_uniform_float32(states, i)
        y = random.xoroshiro128p_uniform_float32(states, i)
        if x**2 + y**2 <= 1.0:
            cuda.atomic.add(hits, 0, 1)


for seed, start in ((0, 0), (2**63 - 1, 5)):
    states, hits = random.create_xoroshiro128p_states(64, seed, start), np.zeros(1, np.int32)
    for _ in range(2):  # The second launch goes on where the first stopped.
        darts[2, 32](states, 20, hits)
        print(seed, start, hits[0], states.copy_to_host()[63].item())

random.init_xoroshiro128p_states(states, 7, subsequence_start=2)
print(states.copy_to_host()[0].item())
