#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/job/plan.hpp"
#include "launcher/protocol.hpp"
#include "rendezvous/layout.hpp"

namespace ringrun::launcher {

// What start-up has found out.
struct Arrangement {
  struct Site {
    Endpoint rendezvous;
    std::string interface;
  };

  std::vector<HostIndex> host_of_rank;
  rendezvous::Layout layout;
  std::map<HostIndex, Site> sites;  // Of the hosts that get a rank.
  Endpoint master;
  std::vector<Endpoint> tf_workers;  // By rank, with --tf-config.
  uint32_t generation = 0;
};

using Starts = std::map<HostIndex, Start>;

// Each host's Start, with the variables that tell its workers who they are.
Starts make_starts(const Plan& plan, const Arrangement& arrangement);

// A worker for an elastic job that is already running.
struct LateWorker {
  uint32_t id = 0;
  uint32_t rank = 0;
  uint32_t local_rank = 0;
  size_t index = 0;  // In the arrangement that the job is heading for.
};

Starts make_late_starts(const Plan& plan, const Arrangement& expected,
                        const std::vector<LateWorker>& workers);

}  // namespace ringrun::launcher
