// PyTorch's header, with the part that its CPU build lacks: how a guard chooses the GPU and the stream.
#pragma once
#define getDeviceGuardImpl getRegisteredGuardImpl
#include_next <c10/core/impl/DeviceGuardImplInterface.h>
#undef getDeviceGuardImpl
#include <gpusim_questions.h>

namespace gpusim {

inline c10::Device checked_gpu(c10::Device device) {
    TORCH_CHECK(device.is_cuda(), "a CUDA guard needs a cuda device, but got ", device);
    TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal; one GPU is simulated, and it is cuda:0");
    return c10::Device(c10::kCUDA, 0);
}

// A stream's id is its `cudaStream_t`.
inline c10::Stream stream_with(uint64_t handle) {
    return c10::Stream(c10::Stream::UNSAFE, c10::Device(c10::kCUDA, 0), (c10::StreamId)handle);
}

struct GuardImpl final : c10::impl::DeviceGuardImplInterface {
    static constexpr c10::DeviceType static_type = c10::kCUDA;
    GuardImpl() = default;
    explicit GuardImpl(c10::DeviceType type) { checked_gpu(type); }
    c10::DeviceType type() const override { return c10::kCUDA; }
    c10::DeviceIndex deviceCount() const noexcept override { return 1; }
    c10::Device getDevice() const override { return c10::Device(c10::kCUDA, 0); }
    c10::Device exchangeDevice(c10::Device device) const override { return checked_gpu(device); }
    void setDevice(c10::Device device) const override { checked_gpu(device); }
    void uncheckedSetDevice(c10::Device) const noexcept override {}
    c10::Stream getStream(c10::Device) const override { return stream_with(gpusim_ask(CURRENT_STREAM, 0, 0)); }
    c10::Stream getDefaultStream(c10::Device) const override { return stream_with(0); }
    c10::Stream exchangeStream(c10::Stream stream) const override {
        return stream_with(gpusim_ask(SET_STREAM, stream.id(), 0));
    }
};

}  // namespace gpusim

namespace c10::impl {
inline const DeviceGuardImplInterface* getDeviceGuardImpl(DeviceType type) {
    static const gpusim::GuardImpl of_the_gpu;
    return type == kCUDA ? &of_the_gpu : getRegisteredGuardImpl(type);
}
}
