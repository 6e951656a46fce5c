#pragma once

#include <cstdint>
#include <string>

namespace ringrun::collector {

using LinkId = uint64_t;

// The rank at the other end of a link, from one ringrun_init to its ringrun_finalize.
struct Source {
  uint32_t attempt = 0;
  uint32_t round = 0;
  uint32_t rank = 0;
  uint32_t size = 0;
  uint32_t pid = 0;  // In a timeline.
  std::string host;
};

}  // namespace ringrun::collector
