#pragma once

#include <string>

#include "common/exit_status.hpp"

namespace ringrun::launcher {

// How a process ended.
struct Termination {
  int code = 0;
  int signal = 0;  // Zero if it exited.

  int shell_status() const { return signal != 0 ? status_of_signal(signal) : code; }
};

// "SIGTERM".
std::string signal_name(int signal);

// "exited with status 7" or "was killed by SIGSEGV".
std::string describe(Termination termination);

}  // namespace ringrun::launcher
