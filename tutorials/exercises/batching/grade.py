import numpy as np


def grade(judge):
    for k in (32, 80):
        a, xs = judge.normal((16, k), np.float16), judge.normal((k, 8), np.float16)
        ys = judge.launch("eight_gemvs", 1, 32, a, xs, judge.blank((16, 8)), sizes=[k])
        judge.expect("ys", ys, a.astype(np.float64) @ xs, atol=1e-3)
        judge.at_least("mma_useful_fraction", 1, "Give each column of B its own vector, and store all the results.")
        judge.at_most("mma_instructions", k // 16, "One pass over A serves all 8 vectors.")
