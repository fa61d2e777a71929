"""Lesson 5: set out[i, j] = a[i, j] + bias[j], by changing only the two layouts.

`a` and `out` are 32 x 32 and COLUMN-major: their strides are (1, 32). There is one block of 128 threads.
Budget: no more sectors than the ideal.
"""

from gpusim import cuda
from gpusim.layout import Layout, local_partition, make_tensor

BIAS = Layout((32, 32), (0, 1))  # from (i, j) to an offset in `bias`
THREADS = Layout((32, 4), (1, 32))  # from a place in a patch of the matrix to the thread that takes it
MATRIX = Layout((32, 32), (1, 32))


@cuda.jit
def add_bias(a, bias, out):
    tensors = make_tensor(a, MATRIX), make_tensor(bias, BIAS), make_tensor(out, MATRIX)
    my_a, my_bias, my_out = [local_partition(tensor, THREADS, cuda.threadIdx.x) for tensor in tensors]
    for i in range(my_a.layout.size):
        my_out[i] = my_a[i] + my_bias[i]
