#pragma once

#include <cstdint>
#include <string>

// Ranges for Nsight. CMake takes these from nvtx.cpp, or from no_nvtx.cpp without the toolkit.
namespace ringrun::trace::nvtx {

// Whether a profiler has started this process, and the user has not declined.
bool is_wanted();

// A range may end on another thread.
uint64_t start_range(const std::string& title);
void end_range(uint64_t range);

}  // namespace ringrun::trace::nvtx
