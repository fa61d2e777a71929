"""Arrays of records and of complex numbers."""

import cmath

import numpy as np
from numba import cuda

PARTICLE = np.dtype([("id", np.int16), ("position", np.float32, 3), ("mass", np.float64)], align=True)


@cuda.jit
def drift(particles, heaviest):
    particle = particles[cuda.grid(1)]
    for axis in range(3):
        particle.position[axis] += particle.id * 0.1 / particle["mass"]
    if particle.mass > 3:
        heaviest[0] = particle


particles, heaviest = np.zeros(4, PARTICLE), np.zeros(1, PARTICLE)
particles["id"], particles["mass"] = [5, -6, 7, 8], [1, 2, 3.5, 3]
drift[1, 4](particles, heaviest)
print(particles["position"][:, 0].tolist(), heaviest["id"], heaviest["position"].tolist())


@cuda.jit
def mandelbrot(points, last, counts):
    i = cuda.grid(1)
    z = 0j
    while counts[i] < 30 and z.real * z.real + z.imag * z.imag < 4:
        z = z * z + points[i]
        counts[i] += 1
    last[i] = z / points[i]


points = np.array([0.3 + 0.5j, -0.75 + 0.2j, 1 + 1j, -1.25 + 0.01j], np.complex64)
last, counts = np.zeros(4, np.complex64), np.zeros(4, np.int32)
mandelbrot[1, 4](points, last, counts)
print(counts.tolist(), last.tolist())


@cuda.jit
def fourier(signal, spectrum):
    k = cuda.grid(1)
    for n, sample in enumerate(signal):
        spectrum[k] += sample * cmath.exp(-2j * cmath.pi * k * n / len(signal))


spectrum = np.zeros(5, np.complex128)
fourier[1, 5](np.array([1.0, 4, 2, 8, 5]), spectrum)
print(*(f"{abs(z):.10f}" for z in spectrum))
