// With this, PyTorch's own CUDAGuard.h works.
#pragma once
#include <c10/core/impl/PyInterpreter.h>
#include <c10/cuda/CUDAStream.h>

namespace c10::cuda::impl {
using CUDAGuardImpl = gpusim::GuardImpl;
}
