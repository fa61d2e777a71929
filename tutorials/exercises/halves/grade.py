import numpy as np


def grade(judge):
    a, x = judge.normal((128, 64), np.float16), judge.normal(64, np.float16)
    y = judge.launch("careful_dot", 1, 128, a, x, judge.blank(128, np.float16), sizes=[64])
    # One rounding to a half errs by at most 2 ** -11 of the value; `atol` allows for a sum in float32.
    judge.expect("y", y, a.astype(np.float64) @ x.astype(np.float64), atol=5e-5, rtol=2**-11)
