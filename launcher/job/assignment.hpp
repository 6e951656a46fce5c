#pragma once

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
  std::vector<Site> sites;  // By host. Hosts that get no rank come last, and are left out.
  Endpoint master;
  std::vector<Endpoint> tf_workers;  // By rank, with --tf-config.
  uint32_t generation = 0;
};

// Each host's Start, with the variables that tell its workers who they are.
std::vector<Start> make_starts(const Plan& plan, const Arrangement& arrangement);

}  // namespace ringrun::launcher
