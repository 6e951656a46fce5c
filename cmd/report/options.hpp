#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace ringrun::report {

struct Options {
  bool json = false;

  std::string trace;
  std::string page;
  size_t top = 16;

  // The job is as the user typed it; see workload.hpp.
  bool estimate = false;
  std::string parameters;
  std::string dtype = "float32";
  std::string hosts;
  std::string hostfile;
  uint32_t slots = 0;  // If not given.
  uint64_t calls = 1;
  uint32_t mtu = 1500;
};

// Returns an exit status if it has printed the help or an error.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace ringrun::report
