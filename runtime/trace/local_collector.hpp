#pragma once

#include <cstdint>

#include "common/fd.hpp"

namespace ringrun::trace {

struct LocalLink {
  Fd socket;
  uint32_t round;  // How many came before it.
};

// For a process that has no launcher. Its collector starts on first use and lasts until the exit,
// so that a timeline continues through ringrun_finalize and ringrun_init.
LocalLink link_to_local_collector();

}  // namespace ringrun::trace
