#pragma once

#include <optional>
#include <string_view>

#include "common/environment.hpp"
#include "launcher/hosts/roster.hpp"

namespace ringrun::launcher {

struct Allocation {
  Roster roster;
  HostSource source;
  std::string_view variable;  // The one that named the hosts.
};

// The Slurm, PBS or LSF allocation that this process runs in. Throws UsageError.
std::optional<Allocation> find_allocation(const Environment& environment);

// How many GPUs the scheduler says it gave the job on each host; 0 if none or unknown.
uint32_t allocated_gpus_per_host(const HostList& list, const Environment& environment);

}  // namespace ringrun::launcher
