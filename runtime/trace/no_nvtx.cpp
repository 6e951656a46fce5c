#include "runtime/trace/nvtx.hpp"

namespace ringrun::trace::nvtx {

bool is_wanted() { return false; }

uint64_t start_range(const std::string& /*title*/) { return 0; }

void end_range(uint64_t /*range*/) {}

}  // namespace ringrun::trace::nvtx
