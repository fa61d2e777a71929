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
    peak, total, weighted = np.float32(-math.inf), np.float32(0), np.float32(0)
    for i in range(len(scores)):
        score = scores[i, t]
        new_peak = max(peak, score)
        shrink, weight = math.exp(peak - new_peak), math.exp(score - new_peak)
        total = total * shrink + weight
        weighted = weighted * shrink + weight * values[i, t]
        peak = new_peak
    out[t] = weighted / total
