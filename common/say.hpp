#pragma once

#include <unistd.h>

#include <string_view>

#include "common/fd.hpp"
#include "common/format.hpp"

namespace ringrun {

// One of ringrun's own messages, straight to stderr. While a job runs, the launcher's go through
// its Console instead.
inline void say(std::string_view message) {
  write_all(STDERR_FILENO, formatted("ringrun: {}\n", message));
}

}  // namespace ringrun
