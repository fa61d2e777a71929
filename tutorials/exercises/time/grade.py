import numpy as np


def grade(judge):
    for n in (32, 64):
        a, b = judge.normal((n, n)), judge.normal((n, n))
        out = judge.launch("distances", (n // 32, n // 32), (32, 32), a, b, judge.blank((n, n)), sizes=[n])
        judge.expect("out", out, ((a[:, None].astype(np.float64) - b) ** 2).sum(axis=2), rtol=1e-4)
    a, b = judge.normal((1024, 1024)), judge.normal((1024, 1024))
    judge.predict("distances", (32, 32), (32, 32), a, b, judge.blank(a.shape), sizes=[1024])
    judge.at_most("microseconds", 800, "")
