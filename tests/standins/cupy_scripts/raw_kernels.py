"""Raw kernels, arrays and the usual mistakes. It prints the same here and on a GPU."""

import cupy as cp
import numpy as np

SOURCE = r"""
#include <cupy/complex.cuh>
struct Range { int low; float high; };
__constant__ float weights[3];

extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void smooth(const float* x, float* y, Range range) {
    extern __shared__ float tile[];
    int i = threadIdx.x;
    tile[i] = x[i];
    __syncthreads();
    if (i > range.low && i < blockDim.x - 1)
        y[i] = fminf(weights[0] * tile[i - 1] + weights[1] * tile[i] + weights[2] * tile[i + 1], range.high);
}
extern "C" __global__ void square(complex<float>* z) { z[threadIdx.x] *= z[threadIdx.x]; }
template <class T> __global__ void scale(T* x) { x[threadIdx.x] *= FACTOR; }
__global__ void mangled() {}
"""


def attempt(what, action):
    try:
        action()
        print(what, "works")
    except Exception as error:
        print(what, "fails" + " with TypeError" * isinstance(error, TypeError))


module = cp.RawModule(code=SOURCE, options=("-DFACTOR=3", "--std=c++17"), name_expressions=["scale<double>"])
axpy, smooth = cp.RawKernel(SOURCE, "axpy", ("-DFACTOR=3",)), module.get_function("smooth")
x, y = cp.asarray(np.random.RandomState(0).randn(6).astype(np.float32)), cp.ones(6, cp.float32)
axpy((2,), (4,), (cp.float32(0.1), x, y, 6))
print(y.tolist())
axpy((1,), (4,), (cp.float32(1), x.data, y[2:].data.ptr, np.int32(2)))
print(y.tolist())

y = cp.zeros(2, cp.float32)
axpy((1,), (2,), (cp.float32(1e-20), cp.array([1e-20, 1e-10], cp.float32), y, 2))
print("subnormal numbers are flushed:", y)
axpy((1,), (2,), (0.3, cp.array([1, 2], cp.float32), y, 2))  # gpusim: ignore argument-type
print("a Python float is a double:", y)
axpy((1,), (2,), (cp.float32(1), cp.array([1.0, 2.0]), y := cp.zeros_like(y), 2))  # gpusim: ignore argument-type
print("so is a default array:", y)
axpy((1,), (2,), (cp.float32(1), cp.arange(4, dtype="f")[::2], y := cp.zeros_like(y), 2))
print("strides are lost:", y)

cp.ndarray(3, cp.float32, module.get_global("weights"))[...] = cp.array([0.25, 0.5, 0.25], cp.float32)
bounds = np.array([(1, 1.5)], [("low", "i4"), ("high", "f4")])
start, end, y = cp.cuda.Event(), cp.cuda.Event(), cp.zeros_like(x)
with cp.cuda.Stream() as stream:
    start.record()
    smooth((1,), (6,), (x, y, bounds), shared_mem=24)
    end.record()
stream.synchronize()
print(y.tolist(), cp.cuda.get_elapsed_time(start, end) > 0)

z, doubles = cp.array([1 + 2j, 3 - 1j], cp.complex64), cp.arange(3.0)
module.get_function("square")((1,), (2,), (z,))
module.get_function("scale<double>")((1,), (3,), (doubles,))
print(z, repr(doubles))

table = cp.arange(12, dtype=cp.int32).reshape(3, 4)
table[1], table[:, 0] = 7, cp.array([5, 6, 7])
table.T[3] += 100
corner = table[0, 0]
corner -= 1
print(table, table.sum(axis=0), table[table > 100], 2 * table[0] - 1, table @ table.T, sep="\n")
for value in (table.sum(), table.mean(), corner, cp.allclose(x, x), np.sqrt(table[1]), table / 2, x * 2.5, cp.empty(0)):
    print(type(value).__name__, value.dtype, value.shape)
print(int(corner), f"{x.max():.2f}", cp.asnumpy(table).flags.c_contiguous, cp.get_array_module(x) is cp, x.device)
print(cp.concatenate([table[0], table[1]]), cp.where(x > 1, 1, 0), float(cp.linalg.norm(cp.array([3.0, 4.0]))))
print(cp.random.rand(2, 3, dtype=cp.float32).dtype, cp.random.randint(0, 5, 4).dtype, cp.random.randn().shape)
print(cp.cuda.Device().compute_capability, cp.cuda.runtime.getDeviceProperties(0)["warpSize"])

attempt("adding a NumPy array", lambda: x + np.ones(6))
attempt("an implicit copy", lambda: np.asarray(x))
attempt("a NumPy argument", lambda: axpy((1,), (1,), (cp.float32(1), np.ones(6, "f"), y, 1)))
attempt("a grid that is no tuple", lambda: axpy(1, 1, (cp.float32(1), x, y, 1)))
attempt("a mangled name", lambda: module.get_function("mangled"))
attempt("50,000 shared bytes", lambda: smooth((1,), (6,), (x, y, bounds), shared_mem=50_000))
smooth.max_dynamic_shared_size_bytes = 50_000
attempt("the same, when asked for", lambda: smooth((1,), (6,), (x, y, bounds), shared_mem=50_000))
