import numpy as np


def grade(judge):
    a, b = judge.normal((16, 16), np.float16), judge.normal((16, 8), np.float16)
    d = judge.launch("one_mma", 1, 32, a, b, judge.blank((16, 8)))
    judge.expect("d", d, a.astype(np.float64) @ b, atol=1e-4)
    judge.at_most("mma_instructions", 1, "One MMA is the whole product.")
    judge.at_least("mma_useful_fraction", 1, "Every element of D should come from the MMA.")
