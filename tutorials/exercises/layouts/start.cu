// Lesson 5: set out(i, j) = a(i, j) + bias[j], by changing only the two layouts.
//
// `a` and `out` are 32 x 32 and COLUMN-major: their strides are (1, 32). There is one block of 128 threads.
// Budget: no more sectors than the ideal. This is the real CuTe: pip install "gpusim[cute]" brings its headers.
#include <cute/tensor.hpp>

using namespace cute;

// _32 is the number 32 as a type, so that the compiler can work with it.
using Bias = Layout<Shape<_32, _32>, Stride<_1, _0>>;     // from (i, j) to an offset in `bias`
using Threads = Layout<Shape<_4, _32>, Stride<_32, _1>>;  // from a place in a patch to the thread that takes it
using Matrix = Layout<Shape<_32, _32>, Stride<_1, _32>>;

__global__ void add_bias(const float* a, const float* bias, float* out) {
    auto my_a = local_partition(make_tensor(a, Matrix{}), Threads{}, threadIdx.x);
    auto my_bias = local_partition(make_tensor(bias, Bias{}), Threads{}, threadIdx.x);
    auto my_out = local_partition(make_tensor(out, Matrix{}), Threads{}, threadIdx.x);
    for (int i = 0; i < size(my_a); i++) my_out(i) = my_a(i) + my_bias(i);
}
