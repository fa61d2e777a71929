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
