"""Random numbers, a reduction, and a barrier for the whole grid."""

import numpy as np
from numba import cuda, float32
from numba.cuda import random


@cuda.jit
def draw(states, out):
    i = cuda.grid(1)
    out[i, 0] = random.xoroshiro128p_uniform_float32(states, i)
    out[i, 1] = random.xoroshiro128p_uniform_float64(states, i)
    out[i, 2] = random.xoroshiro128p_normal_float32(states, i)
    out[i, 3] = random.xoroshiro128p_normal_float64(states, i)


for seed, start in ((1, 0), (2**63 + 5, 1000)):
    states, drawn = random.create_xoroshiro128p_states(300, seed, start), np.zeros((300, 4))
    draw[3, 100](states, drawn)
    for row in (0, 1, 299):  # The normal numbers' last bits depend on the maths library.
        print(*drawn[row, :2], f"{drawn[row, 2]:.4f} {drawn[row, 3]:.12f}", states.copy_to_host()[row].item())


@cuda.jit
def darts(states, throws, hits):
    i = cuda.grid(1)
    for _ in range(throws):
        x = random.xoroshiro128p_uniform_float32(states, i)
        y = random.xoroshiro128p_uniform_float32(states, i)
        if x**2 + y**2 <= 1.0:
            hits[i] += 1


hits = cuda.to_device(np.zeros(1024, np.int64))
darts[8, 128](random.create_xoroshiro128p_states(1024, seed=7), 50, hits)
print("pi", 4 * cuda.reduce(lambda a, b: a + b)(hits) / (1024 * 50))

SIGNATURE = (float32[:, ::1],)


@cuda.jit(SIGNATURE)
def diffuse(history):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    for step in range(1, history.shape[0]):
        before = history[step - 1]
        history[step, i] = before[i] + 0.3 * (before[i - 1] - 2 * before[i] + before[(i + 1) % len(before)])
        grid.sync()


history = np.zeros((20, 256), np.float32)
history[0, [0, 63, 130]] = 1000
diffuse[4, 64](history)
print("heat", history[-1, [0, 60, 64, 128, 255]].tolist())
print("blocks that fit", diffuse.overloads[SIGNATURE].max_cooperative_grid_blocks(32))
