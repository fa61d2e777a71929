"""Lesson 8: leave a @ b at address 0 of L0C. `a` has 512 halves, and `b` is 512 x 128.

Budget: 2 fractals of A into L0A. This is no kernel, but a list of the Cube's instructions. Addresses are in bytes.
"""

import numpy as np

from gpusim.ascend import Cube

A_IN_L1, B_IN_L1 = 0, 65536


def vector_times_matrix(cube, a, b):
    k, n = b.shape
    cube.copy_in("A", a[None], A_IN_L1)  # a[None] is a 1 x K matrix, which is padded; a vector would not be.
    cube.copy_in("B", b, B_IN_L1)
    cube.load_a(A_IN_L1, 0, m=16, k=k)
    cube.load_b(B_IN_L1, 0, k=k, n=n)
    cube.mmad(0, 0, 0, m=16, n=n, k=k, from_zero=True)  # from_zero=False would add to what L0C holds.


if __name__ == "__main__":
    cube = Cube()
    vector_times_matrix(cube, np.ones(512, np.float16), np.ones((512, 128), np.float16))
    print(*cube.copies, sep="\n")
    print(cube.copy_out(0, 1, 128)[0, :4], "should all be 512")
