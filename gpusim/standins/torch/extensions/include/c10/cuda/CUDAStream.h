// C++ and Python share their streams, and which one is current.
#pragma once
#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>
#include <c10/core/impl/GPUTrace.h>
#include <c10/cuda/CUDAFunctions.h>

namespace c10::cuda {

class CUDAStream {
public:
    enum Unchecked { UNCHECKED };
    explicit CUDAStream(Stream stream) : stream_(stream) { gpusim::checked_gpu(stream.device()); }
    explicit CUDAStream(Unchecked, Stream stream) : stream_(stream) {}
    bool operator==(const CUDAStream& other) const noexcept { return stream_ == other.stream_; }
    bool operator!=(const CUDAStream& other) const noexcept { return stream_ != other.stream_; }
    operator cudaStream_t() const { return stream(); }
    operator Stream() const { return stream_; }
    cudaStream_t stream() const { return (cudaStream_t)stream_.id(); }
    Stream unwrap() const { return stream_; }
    StreamId id() const { return stream_.id(); }
    Device device() const { return stream_.device(); }
    DeviceType device_type() const { return kCUDA; }
    DeviceIndex device_index() const { return 0; }
    bool query() const { return cudaStreamQuery(stream()) == cudaSuccess; }
    void synchronize() const { stream_synchronize(stream()); }

private:
    Stream stream_;
};

inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex device) {
    gpusim::checked_gpu(Device(kCUDA, device));
    return CUDAStream(gpusim::stream_with((uint64_t)stream));
}

inline CUDAStream getDefaultCUDAStream(DeviceIndex device = -1) { return getStreamFromExternal(nullptr, device); }

inline CUDAStream getCurrentCUDAStream(DeviceIndex device = -1) {
    return getStreamFromExternal((cudaStream_t)gpusim_ask(gpusim::CURRENT_STREAM, 0, 0), device);
}

inline CUDAStream getStreamFromPool(int priority = 0, DeviceIndex device = -1) {
    return getStreamFromExternal((cudaStream_t)gpusim_ask(gpusim::NEW_STREAM, 0, 0), device);
}

inline void setCurrentCUDAStream(CUDAStream stream) { gpusim_ask(gpusim::SET_STREAM, stream.id(), 0); }

enum class CaptureStatus { None, Active, Invalidated };

inline CaptureStatus currentStreamCaptureStatusMayInitCtx() { return CaptureStatus::None; }

inline std::ostream& operator<<(std::ostream& out, const CUDAStream& stream) { return out << stream.unwrap(); }

}  // namespace c10::cuda
