"""Kernels whose blocks wait for each other."""

import numpy as np
from numba import cuda, int32, void


@cuda.jit(void(int32[:, ::1]))
def mirrored_rows(rows):
    column, grid = cuda.grid(1), cuda.cg.this_grid()
    for row in range(1, rows.shape[0]):
        rows[row, column] = rows[row - 1, rows.shape[1] - 1 - column] * 3 + column
        grid.sync()


rows = np.zeros((6, 128), np.int32)
mirrored_rows[4, 32](rows)
print(rows[:, 0].tolist(), rows[-1, ::32].tolist())
(overload,) = mirrored_rows.overloads.values()
print(overload.cooperative, overload.max_cooperative_grid_blocks(32))


@cuda.jit
def diffuse(old, new, steps):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    for _ in range(steps):
        if 0 < i < len(old) - 1:
            new[i] = old[i] + 0.2 * (old[i - 1] - 2 * old[i] + old[i + 1])
        grid.sync()
        old, new = new, old


heat = np.zeros(96, np.float32)
heat[31], heat[64] = 100, 7
diffuse[3, 32](heat, np.zeros_like(heat), 10)
print(heat[29:35].tolist(), heat[62:66].tolist())
