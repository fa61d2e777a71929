import numpy as np


def grade(judge):
    k = 96
    a, b = judge.normal((64, k), np.float16), judge.normal((64, k), np.float16)
    c = judge.launch("gemm_nt", 1, 128, a, b, judge.blank((64, 64)), sizes=[k])
    judge.expect("c", c, a.astype(np.float64) @ b.T, atol=1e-3)
    judge.at_least("mma_useful_fraction", 1, "The product should come from the tensor cores.")
    judge.at_most("shared_load_bank_conflicts", 0, "Swizzle the tiles.")
    judge.at_most("shared_load_wavefronts", 4 * k, "Which policy has each warp read the least?")
