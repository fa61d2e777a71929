// The old name, which only the CUDA builds ship.
#pragma once
#include <ATen/cuda/Atomic.cuh>
