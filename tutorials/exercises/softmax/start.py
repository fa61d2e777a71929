"""Lesson 11: out[t] = the mean of values[:, t], weighted by the softmax of scores[:, t]. Thread t takes column t.

Some scores are far too large for a bare exp, and some columns have only very negative ones.
Budget: load each score and each value once, and keep no copy of them.
"""

import math

import numpy as np

from gpusim import cuda


@cuda.jit
def attend(scores, values, out):
    t = cuda.threadIdx.x
    max_score = np.float32(-math.inf)
    total = np.float32(0)  # of the weights
    weighted = np.float32(0)  # the sum of weight * value
    for i in range(len(scores)):
        max_score = max(max_score, scores[i, t])
    for i in range(len(scores)):
        weight = math.exp(scores[i, t] - max_score)
        total += weight
        weighted += weight * values[i, t]
    out[t] = weighted / total


if __name__ == "__main__":
    scores, out = np.float32([[1000], [1001]]), np.zeros(1, np.float32)
    attend[1, 1](scores, np.float32([[0], [1]]), out)
    print(out[0], "should be near", math.e / (1 + math.e))
