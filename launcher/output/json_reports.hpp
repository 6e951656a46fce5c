#pragma once

#include <string>
#include <vector>

#include "collector/traffic_account.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/job/plan.hpp"
#include "rendezvous/layout.hpp"

// The two JSON formats; docs/failures.md and docs/hosts.md describe them.
namespace ringrun::launcher {

// For --summary-json.
std::string summary_json(const Plan& plan, const Outcome& outcome,
                         const collector::TrafficAccount* traffic = nullptr);

// For --dry-run --json.
std::string placement_json(const std::vector<Host>& hosts,
                           const std::vector<HostIndex>& host_of_rank,
                           const std::vector<rendezvous::Position>& positions);

}  // namespace ringrun::launcher
