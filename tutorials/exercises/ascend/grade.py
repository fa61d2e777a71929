import numpy as np

from gpusim.ascend import Cube


def grade(judge):
    a, b, cube = judge.normal(512, np.float16), judge.normal((512, 128), np.float16), Cube()
    wanted = a.astype(np.float64) @ b
    judge.call("vector_times_matrix", cube, a, b)
    judge.expect("result", cube.copy_out(0, 1, 128)[0], wanted, atol=1e-2)
    into_l0a, into_l0b = (sum(c.fractals for c in cube.copies if c.target == name) for name in ("L0A", "L0B"))
    if into_l0b < b.size // 256:
        judge.fail(f"Only {into_l0b} fractals reached L0B. All of B must go through the Cube.")
    if into_l0a > 2:
        judge.fail(f"{into_l0a} fractals reached L0A, and at most 2 may. Use GEMV mode: a plain vector, and m=1.")
    judge.met.append(f"{into_l0a} fractals reached L0A")
