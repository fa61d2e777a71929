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
        score = scores[i, t]
        new_max = max(max_score, score)
        rescale = math.exp(max_score - new_max)  # moves both sums from the old maximum to the new one
        weight = math.exp(score - new_max)
        total = total * rescale + weight
        weighted = weighted * rescale + weight * values[i, t]
        max_score = new_max
    out[t] = weighted / total
