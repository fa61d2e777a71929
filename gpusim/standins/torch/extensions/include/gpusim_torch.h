// A "cuda" tensor is really a CPU tensor, and only Python knows better. This is how C++ asks it. See host.py.
#pragma once
#include <c10/core/TensorImpl.h>
#include <gpusim_questions.h>

namespace gpusim {

inline uint64_t storage_of(const c10::TensorImpl* tensor) {
    return tensor->has_storage() ? (uint64_t)tensor->storage().unsafeGetStorageImpl() : 0;
}

inline bool is_on_gpu(const c10::TensorImpl* tensor) {
    return storage_of(tensor) && gpusim_ask(IS_ON_GPU, storage_of(tensor), 0);
}

inline c10::Device device_of(const c10::TensorImpl* tensor) {
    return is_on_gpu(tensor) ? c10::Device(c10::kCUDA, 0) : tensor->device();
}

// For a tensor on the GPU, this is the device's address of the bytes at `host`.
inline void* address_in(const c10::TensorImpl* tensor, const void* host) {
    return host ? (void*)gpusim_ask(ADDRESS, storage_of(tensor), (uint64_t)host) : nullptr;
}

// PyTorch's own `data_ptr<T>()` is compiled into its library, and gives the host's address.
template <class T> T* typed_address(const c10::TensorImpl* tensor) {
    c10::ScalarType wanted = c10::CppTypeToScalarType<std::remove_const_t<T>>::value;
    c10::ScalarType found = tensor->dtype().toScalarType();
    TORCH_CHECK(found == wanted, "expected scalar type ", wanted, " but found ", found);
    return (T*)address_in(tensor, tensor->data());
}

}  // namespace gpusim
