#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

#include <thread>

#include "scale.h"

torch::Tensor scale_cuda(const torch::Tensor& x, double factor) {
    auto out = torch::empty_like(x);
    launch_scale(x.data_ptr<float>(), out.data_ptr<float>(), x.numel(), factor, c10::cuda::getCurrentCUDAStream());
    return out;
}

struct Scaler {
    double factor;
    torch::Tensor apply(torch::Tensor x) { return scale_cuda(x, factor); }
};

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("scale", &scale_cuda, "e to the x, scaled", py::arg("x"), py::arg("factor") = 1.0);
    m.def("table", [] { return torch::tensor({1, 2, 3}, torch::kCUDA); });
    m.def("tail", [](torch::Tensor x) { return x.index({torch::indexing::Slice(1)}); });
    m.def("in_a_thread", [](torch::Tensor x, bool uses_cuda) {
        float first;
        std::thread([&] { first = uses_cuda ? cudaDeviceSynchronize() : x.data_ptr<float>()[0]; }).join();
        return first;
    });
    py::class_<Scaler>(m, "Scaler").def(py::init<double>()).def("apply", &Scaler::apply);
}

TORCH_LIBRARY(scaling, m) { m.def("scale(Tensor x, float factor) -> Tensor"); }
TORCH_LIBRARY_IMPL(scaling, CUDA, m) { m.impl("scale", &scale_cuda); }
