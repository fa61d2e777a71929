"""The CPU seconds that `load_inline` takes: python benchmarks/extension_build.py"""

import os
import tempfile
from unittest import mock

from torch.utils.cpp_extension import load_inline

import gpusim
from gpusim.programs.in_process import runtime_library
from gpusim.standins.torch.extensions import quick_headers

SOURCE = """
__global__ void scale_kernel(const float* x, float* out) { out[threadIdx.x] = FACTOR * x[threadIdx.x]; }

torch::Tensor scale(torch::Tensor x) {
    auto out = torch::empty_like(x);
    scale_kernel<<<1, x.numel()>>>(x.data_ptr<float>(), out.data_ptr<float>());
    return out;
}
"""


def measure(label: str, name: str, factor: int) -> None:
    before = sum(os.times()[:4])
    load_inline(name, "torch::Tensor scale(torch::Tensor x);", SOURCE.replace("FACTOR", str(factor)), functions="scale")
    print(f"{label:<32}{sum(os.times()[:4]) - before:5.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, gpusim.standins():
        os.environ |= {"GPUSIM_CACHE_DIR": folder, "TORCH_EXTENSIONS_DIR": folder}
        runtime_library()
        measure("The first build", "quick", 2)
        measure("After an edit of the kernel", "quick", 3)
        measure("Unchanged", "quick", 3)
        with mock.patch.object(quick_headers, "for_source", return_value=None):
            measure("With all of PyTorch's headers", "whole", 2)
