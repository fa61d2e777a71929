// The CPU build's own functions would say that there is no GPU.
#pragma once
#include <c10/core/Device.h>
#include <gpusim_questions.h>

namespace torch::cuda {
inline namespace simulated {
inline c10::DeviceIndex device_count() { return 1; }
inline bool is_available() { return true; }
inline bool cudnn_is_available() { return false; }
inline void synchronize(int64_t device = -1) { gpusim_ask(gpusim::SYNCHRONIZE, 0, 0); }
}
}
