#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/job/plan.hpp"

namespace ringrun::launcher {

enum class MpiFamily : uint8_t { kOpenMpi, kHydra };

struct MpirunCommand {
  std::vector<std::string> words;  // After "mpirun".
  Environment variables;           // To add to its environment.
};

// Puts a plan in mpirun's terms. `environment` is what mpirun inherits. Only the names of variables
// go on the command line, which `ps` shows. Throws UsageError if mpirun has no terms for the plan.
MpirunCommand mpirun_command(MpiFamily family, const Plan& plan, const Environment& environment);

}  // namespace ringrun::launcher
