#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/environment.hpp"

namespace ringrun::rendezvous {

// A process's place among several that another launcher started.
struct Task {
  std::string launcher;
  uint32_t rank = 0;
  uint32_t size = 0;
  bool is_on_one_host = false;
  // The same for all tasks of this job and no other's. Empty if the launcher gives nothing for it.
  std::string job;
};

// ringrun hides an outer mpirun from its workers, so this one is the innermost launcher.
bool is_under_mpirun(const Environment& environment);

// Tells the step of srun that this process is in from all others.
std::string slurm_step_name(const Environment& environment);

// Nothing if the process runs alone. Throws Error if it has a size but no valid rank.
std::optional<Task> find_task(const Environment& environment);

}  // namespace ringrun::rendezvous
