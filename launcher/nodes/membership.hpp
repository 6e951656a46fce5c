#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "launcher/options/options.hpp"
#include "rendezvous/meeting/venue.hpp"

namespace ringrun::launcher {

// This launcher's place in a job for which something else starts one launcher on each node.
struct Membership {
  uint32_t count = 1;
  uint32_t rank = 0;
  Slots slots;
  bool is_srun_task = false;
  // Where node 0 waits for the others. The venue is null if there are none.
  std::unique_ptr<rendezvous::Venue> venue;
  std::string service;
  std::string advice;  // For when node 0 is not found.
};

// From the flags, filled in by the variables of srun or of a PyTorchJob. Nothing if this is the
// job's only launcher. Contacts no host. Throws UsageError.
std::optional<Membership> find_membership(const Options& options, const Environment& environment);

}  // namespace ringrun::launcher
