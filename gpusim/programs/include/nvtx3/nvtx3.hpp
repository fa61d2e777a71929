// NVTX's C++ interface. Like the C one, it does nothing here.
#pragma once
#include "nvToolsExt.h"

#define NVTX3_FUNC_RANGE()
#define NVTX3_FUNC_RANGE_IN(domain)

namespace nvtx3 {
struct ignored { template <class... Arguments> ignored(const Arguments&...) {} ~ignored() {} };
using scoped_range = ignored;
using unique_range = ignored;
using event_attributes = ignored;
using message = ignored;
using category = ignored;
using payload = ignored;
using color = ignored;
using rgb = ignored;
template <class Domain = void> using scoped_range_in = ignored;
template <class... Arguments> void mark(const Arguments&...) {}
}  // namespace nvtx3
