"""`vectorize`, `guvectorize` and `reduce`."""

import math

import numpy as np
from numba import cuda, float32, guvectorize, vectorize


@vectorize(["int32(int32, int32)", "float32(float32, float32)", "float64(float64, float64)"], target="cuda")
def blend(a, b):
    return a * b + a / 3


for dtype in (np.int32, np.float32, np.float64):
    result = blend(*np.array([[1.1, -20.7, 7.7, 0.3], [3.3, 0.7, 1000.1, -9]]).astype(dtype).reshape(2, 2, 2))
    print(result.dtype, result.tolist())


@cuda.jit(device=True)
def squared(x):
    return x * x


@vectorize([float32(float32, float32)], target="cuda")
def length(x, y):
    return math.sqrt(squared(x) + squared(y))


x = np.arange(1, 6, dtype=np.float32) / np.float32(7)
on_device = length(cuda.to_device(x), x[::-1].copy())
print(cuda.is_cuda_array(on_device), on_device.copy_to_host().tolist())
length(cuda.to_device(x), np.float32(2), out=on_device)
print(on_device.copy_to_host().tolist())


@guvectorize(["void(float32[:, :], float32[:], float32[:])"], "(m,n),(n)->(m)", target="cuda")
def matvec(matrix, vector, out):
    for i in range(matrix.shape[0]):
        out[i] = 0
        for j in range(matrix.shape[1]):
            out[i] += matrix[i, j] * vector[j]


print(matvec(np.arange(30, dtype=np.float32).reshape(3, 2, 5) / np.float32(9), x).tolist())


@guvectorize(["void(float64[:], int64, float64[:])"], "(n),()->()", target="cuda")
def moment(values, order, out):
    total = 0.0
    for value in values:
        total += value**order
    out[0] = total / len(values)


print(moment(np.arange(12).reshape(3, 4) / 7, np.array([1, 2, 3])).tolist())


@vectorize(["float32(float32, float32)"], target="cuda")
def add(a, b):
    return a + b


harmonic = 1 / np.arange(1, 301, dtype=np.float32)
print(float(add.reduce(harmonic[:64])))

total = cuda.reduce(lambda a, b: a + b)
print(int(total(np.arange(1000), init=5)), float(total(harmonic)))
wave = np.float32(np.arange(9001) * 7919 % 1013 - 506) / np.float32(3)
print([float(total(wave, size, init=0.1)) for size in (0, 1, 32, 33, 64, 100, 128, 129, 4100, 9001)])
