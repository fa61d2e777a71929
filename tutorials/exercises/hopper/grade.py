import numpy as np
from ml_dtypes import float8_e4m3fn

from gpusim import cuda


def grade(judge):
    for k in (256, 4096):
        a, b = (judge.random.rand(rows, k).astype(float8_e4m3fn) for rows in (64, 8))
        maps = [cuda.tensor_map(matrix, (len(matrix), 128), swizzle=128) for matrix in (a, b)]
        c = judge.launch("gemm_fp8", 1, 128, *maps, judge.blank((64, 8)), k)
        judge.expect("c", c, a.astype(np.float64) @ b.astype(np.float64).T, rtol=2e-3)
    judge.at_least("mma_useful_fraction", 1, "The product should come from the tensor cores.")
