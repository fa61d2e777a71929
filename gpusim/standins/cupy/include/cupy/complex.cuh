// CuPy's `complex<float>` is Thrust's. The standard library's has the same layout and operations.
#pragma once
#include <cuda/std/complex>
using cuda::std::complex;
