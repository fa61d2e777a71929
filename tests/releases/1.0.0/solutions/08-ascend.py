"""Lesson 8: leave a @ b at address 0 of L0C. `a` has 512 halves, and `b` is 512 x 128.

Budget: 2 fractals of A into L0A. This is no kernel, but a list of the Cube's instructions. Addresses are in bytes.
"""

A_IN_L1, B_IN_L1 = 0, 65536


def vector_times_matrix(cube, a, b):
    k, n = 256, b.shape[1]
    for first in range(0, len(a), k):
        cube.copy_in("A", a[first : first + k], A_IN_L1)
        cube.copy_in("B", b[first : first + k], B_IN_L1)
        cube.load_a(A_IN_L1, 0, m=1, k=k)
        cube.load_b(B_IN_L1, 0, k=k, n=n)
        cube.mmad(0, 0, 0, m=1, n=n, k=k, from_zero=first == 0)
