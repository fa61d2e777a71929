// For inline_extension.py. The functions at the end have mistakes, and only the tests call them.
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>

template <class scalar_t> __global__ void axpy_kernel(const scalar_t* x, scalar_t* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * (float)x[i] + (float)y[i];
}

torch::Tensor axpy(torch::Tensor x, torch::Tensor y, double a) {
    TORCH_CHECK(x.is_cuda(), "x must be a CUDA tensor");
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    x = x.contiguous();
    auto out = y.clone();
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "axpy", [&] {
        axpy_kernel<<<(x.numel() + 31) / 32, 32, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.const_data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), a, x.numel());
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

template <int rank> using Accessor = torch::PackedTensorAccessor32<float, rank, torch::RestrictPtrTraits>;

__global__ void row_sums_kernel(const Accessor<2> matrix, Accessor<1> sums) {
    gpuAtomicAdd(&sums[blockIdx.x], matrix[blockIdx.x][threadIdx.x]);
}

torch::Tensor row_sums(torch::Tensor matrix, int extra_rows) {
    auto sums = torch::zeros({matrix.size(0)}, torch::device(torch::kCUDA).dtype(torch::kFloat32));
    row_sums_kernel<<<matrix.size(0) + extra_rows, matrix.size(1)>>>(
        matrix.packed_accessor32<float, 2, torch::RestrictPtrTraits>(),
        sums.packed_accessor32<float, 1, torch::RestrictPtrTraits>());
    return sums;
}

std::string where(torch::Tensor x) {
    return c10::str(x.device(), " ", x.is_cuda(), x.is_cpu(), x.type().is_cuda(), " ", (int)x.get_device(), " ",
                    x.options().device(), " ", x.is_pinned());
}

std::vector<torch::Tensor> made_in_cpp(torch::Tensor x) {
    auto host = torch::arange(3, torch::kFloat32);
    return {x + 1, x.cpu(), host, host.cuda(), host.to(x.device()), host.type_as(x), x.to(torch::kInt64),
            x.to(x.options().dtype(torch::kHalf)), x.to(torch::kCPU, torch::kInt32), torch::ones_like(x), x.new_zeros({2}),
            torch::one_hot(x.to(torch::kInt64)), torch::cat({x, x}), std::get<0>(x.sort(0, true)), x[1],
            torch::full({1}, 2.5, x.options().requires_grad(true))};
}

torch::Tensor add(torch::Tensor x, torch::Tensor y) { return x + y; }

int64_t address(torch::Tensor x) { return (int64_t)x.data_ptr(); }

std::vector<int64_t> streams() {
    std::vector<int64_t> seen = {(int64_t)at::cuda::getCurrentCUDAStream().stream()};
    {
        at::cuda::CUDAStreamGuard guard(at::cuda::getStreamFromPool());
        seen.push_back((int64_t)at::cuda::getCurrentCUDAStream().stream());
        at::cuda::CUDAEvent done;
        done.record();
        done.block(at::cuda::getDefaultCUDAStream());
    }
    seen.push_back((int64_t)at::cuda::getCurrentCUDAStream().stream());
    return seen;
}

int multiprocessors(int device) {
    at::DeviceGuard guard(at::Device(at::kCUDA, device));
    return at::cuda::getCurrentDeviceProperties()->multiProcessorCount;
}

__constant__ float weights[2];

__global__ void mix_kernel(float* const* rows, float* out) {
    out[threadIdx.x] = weights[0] * rows[0][threadIdx.x] + weights[1] * rows[1][threadIdx.x];
}

// The runtime's own calls, on tensors' memory and on its own.
torch::Tensor mix(torch::Tensor x, torch::Tensor y, torch::Tensor host_weights) {
    float *rows[] = {x.data_ptr<float>(), y.data_ptr<float>()}, **table, *out;
    C10_CUDA_CHECK(cudaMalloc(&table, sizeof rows));
    C10_CUDA_CHECK(cudaMalloc(&out, x.nbytes()));
    C10_CUDA_CHECK(cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice));
    C10_CUDA_CHECK(cudaMemcpyToSymbol(weights, host_weights.data_ptr(), sizeof weights));
    mix_kernel<<<1, x.numel()>>>(table, out);
    C10_CUDA_CHECK(cudaMemset(x.data_ptr(), 0, sizeof(float)));
    C10_CUDA_CHECK(cudaMemcpy(host_weights.data_ptr(), y.data_ptr(), sizeof weights, cudaMemcpyDeviceToHost));
    C10_CUDA_CHECK(cudaFree(table));
    return torch::from_blob(out, x.sizes(), [](void* memory) { cudaFree(memory); }, x.options());
}

float dot(torch::Tensor x) {
    float result;
    TORCH_CUDABLAS_CHECK(cublasSdot(at::cuda::getCurrentCUDABlasHandle(), x.numel(), x.data_ptr<float>(), 1,
                                    x.data_ptr<float>(), 1, &result));
    return result + x[0].item<float>();
}

__global__ void number_kernel(float* values) { values[threadIdx.x] = threadIdx.x; }

void number(torch::Tensor x, int threads, bool check) {
    number_kernel<<<1, threads, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
    if (check) C10_CUDA_KERNEL_LAUNCH_CHECK();
}

// Mistakes

float first(torch::Tensor x) { return x.accessor<float, 1>()[0]; }

torch::Tensor without_options(int n) {
    auto out = torch::empty({n});
    number_kernel<<<1, n>>>(out.data_ptr<float>());
    if (cudaDeviceSynchronize() != cudaSuccess) exit(1);
    return out;
}

void release(torch::Tensor x) { cudaFree(x.data_ptr()); }
