import numpy as np


def grade(judge):
    for n in (5, 24):
        scores, values = 2 * judge.normal((n, 32)) + 500 * judge.normal(32), judge.normal((n, 32))
        out = judge.launch("attend", 1, 32, scores, values, judge.blank(32), sizes=[n])
        weights = np.exp(scores.astype(np.float64) - scores.max(axis=0))
        judge.expect("out", out, (weights * values).sum(axis=0) / weights.sum(axis=0), atol=1e-4)
        judge.at_most("global_load_requests", 2 * n, "Make one pass, and rescale both sums when the maximum rises.")
        for counter in ("shared_bytes", "local_bytes"):
            judge.at_most(counter, 0, "Three running numbers are all that a thread needs to keep.")
