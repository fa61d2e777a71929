#pragma once
#include <torch/types.h>

torch::Tensor scale_cuda(const torch::Tensor& x, double factor);
