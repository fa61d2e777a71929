// What C++ can ask of PyTorch's stand-in. host.py has the same list, and the answers.
#pragma once
#include <cstdint>

extern "C" uint64_t gpusim_ask(int question, uint64_t a, uint64_t b);

namespace gpusim {
enum Question { IS_ON_GPU, ADDRESS, HOST_ADDRESS, PLACE_AT, CURRENT_STREAM, SET_STREAM, NEW_STREAM, SYNCHRONIZE };
}
