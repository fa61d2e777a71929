"""Small kernels whose results turn on Numba's typing, and on which signature it picks."""

import math

import numpy as np
from numba import cuda, float32, int32, void


def case(values, dtype, results=np.float64):
    def run(function):
        out = np.zeros(6, results)
        cuda.jit(function)[1, 1](np.array(values, dtype), out)
        print(function.__name__, out.tolist())

    return run


@case([-1, 2, 2**20], np.int32, np.int64)
def wide_integers(x, out):
    out[0] = (x[0] & 0xFF000000) >> 24
    out[1] = x[1] << 32 | x[1]
    out[2] = x[2] * x[2]
    state = x[1]
    for _ in range(5):
        state = (1664525 * state + 1013904223) & 0xFFFFFFFF
    out[3] = state
    out[4] = 2 ** (x[1] + 38)
    out[5] = x[-x[1]]


@case([10, 20], np.uint8)
def unsigned_bytes(x, out):
    out[0] = x[0] - x[1]
    out[1] = x[0] - 11
    out[2] = ~x[0]
    out[3] = -x[0]
    out[4] = cuda.clz(x[0])
    out[5] = abs(x[0] - x[1])


@case([7, 0, -2], np.int32)
def division(x, out):
    out[0] = x[0] // x[1]
    out[1] = x[0] % x[1]
    out[2] = x[0] // x[2]
    out[3] = x[0] % x[2]
    out[4] = x[0] ** x[2]
    out[5] = x[0] / x[1]


@case([0.1, 2.5, math.nan, 1e9], np.float32)
def singles(x, out):
    out[0] = x[0] * 3.0
    out[1] = x[0] * float32(3)
    out[2] = x[0] > 0.1
    out[3] = max(x[2], x[1]) + round(x[1])
    out[4] = x[3] % x[0]
    out[5] = round(x[0] * 123, 2)


@case([0.1, 3, 2048], np.float16)
def halves(x, out):
    out[0] = x[0] * x[1]
    out[1] = x[0] * 3
    out[2] = x[0] / x[1]
    total = 0
    for _ in range(3):
        total += x[2] + x[0]
    out[3] = total
    out[4] = x[0] * x[1] + x[0]
    out[5] = x[0] * float32(3)


@case([300, -3, 256], np.float32, np.uint8)
def floats_to_bytes(x, out):
    for i in range(3):
        out[i] = x[i]


@case([1, -1], np.int8, np.int64)
def bits(x, out):
    out[0] = cuda.popc(x[1])
    out[1] = cuda.clz(cuda.grid(1) + 1)
    out[2] = cuda.ffs(x[0] << 40)
    out[3] = cuda.brev(np.uint32(x[0]))
    out[4] = (x[0] > 0) + (x[0] > 0)
    out[5] = -(x[0] > 0)


@cuda.jit(device=True)
def scaled(x, by_half):
    if by_half:
        return x * 0.5
    return x


@case([0.1, 3], np.float32)
def joins(x, out):
    out[0] = scaled(x[0], False) * x[1]
    value = x[0]
    for step in (1.0, 2.0):
        out[int(step)] = value * value
        value += step
    out[3] = math.floor(x[0] * 25) / x[1]
    out[4] = (x[0] if x[1] > 0 else 0) / x[1]
    out[5] = sum((x[0], x[1]))


@case([200, 100, 7], np.uint8)
def changing_signs(x, out):
    level = x[0]
    for i in range(2):
        out[i] = (level - x[1] - x[1] - x[1]) // 7  # A uint64 at first, and later an int64: so a float64.
        out[2 + i] = -level
        level = x[2] - 1


@case([1 + 2**-12, -1, -0.0], np.float32, np.float32)
def fusions(x, out):
    a, c = x[0], x[1]
    out[0] = a * a - 1.0  # Done in float32, since it is stored as one.
    out[1] = abs((a + c + 1) ** 2) + c
    out[2] = min(0, x[2])
    scaled_up = a * float32(1 + 2**-12)
    for i in range(3, 4 - int(c)):
        out[i] = c * (i - 2) + scaled_up if i > 3 else scaled_up + c


@cuda.jit
def vote(out):
    out[cuda.threadIdx.x] = cuda.ballot_sync(0xFFFFFFFF, True)


votes = np.zeros(32, np.int64)
vote[1, 32](votes)
print("ballot", votes[0])

SCALE = 2


@cuda.jit(["void(float64[:], int32)", "void(float64[:], float32)", "void(float64[:], float64)"])
def fill(out, value):
    out[0] = value * SCALE


SCALE = 3  # too late: a kernel with signatures is compiled at its decorator
for value in (np.float32(0.1), 0.1, np.int16(7), 2**40):
    filled = np.zeros(1)
    fill[1, 1](filled, value)
    print("fill", repr(value), filled[0])


@cuda.jit([void(int32[:], int32), void(int32[:], float32)])
def either(out, value):
    out[0] = value


for args in ((np.zeros(1, np.int32), 0.5), (np.zeros(1), 1)):
    try:
        either[1, 1](*args)
    except TypeError:
        print("no one signature takes", args[0].dtype, args[1])

matrix = cuda.to_device(np.arange(6.0).reshape(2, 3))
transposed = matrix.T
transposed[0, 1] = 99
print("T is a copy:", matrix.copy_to_host().tolist(), transposed.is_c_contiguous())
