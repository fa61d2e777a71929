import numpy as np

ATOMICS = "A GPU promises no order among atomics."


def in_order(x):
    warps = x.reshape(4, 32)
    for mask in (16, 8, 4, 2, 1):
        warps = warps + warps[:, np.arange(32) ^ mask]
    return warps[0, :1] + warps[1, :1] + warps[2, :1] + warps[3, :1]


def grade(judge):
    for _ in range(3):
        # Two orders often give the same bits by luck. These values nearly cancel, so that every rounding shows.
        x = judge.normal(128)
        x -= x.mean()
        out = judge.launch("steady_sum", 1, 128, x, np.zeros(1, np.float32))
        judge.at_most("global_atomic_requests", 0, ATOMICS)
        judge.at_most("shared_atomic_requests", 0, ATOMICS)
        judge.expect("out", out, in_order(x))
    judge.at_most("global_load_requests", 4, "Each thread loads one value.")
