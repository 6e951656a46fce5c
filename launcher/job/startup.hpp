#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/job/address_choice.hpp"
#include "launcher/job/assignment.hpp"
#include "launcher/job/effects.hpp"
#include "launcher/job/outcome.hpp"

namespace ringrun::launcher {

// From the agents' surveys to the point where every rank can start: places the ranks, tells
// machines apart, and has each machine probed by the one before it. No rank starts anywhere until
// every host has passed. Its methods throw Error, or UsageError, when the job cannot start.
class Startup {
 public:
  // Fills the hosts of `lineup` in order, all of them if there is no `rank_count`. Records the
  // probe's findings in `outcome`.
  Startup(const Plan& plan, Effects& effects, Outcome& outcome, std::vector<HostIndex> lineup,
          std::optional<uint32_t> rank_count);

  void on_survey(HostIndex host, Survey survey);
  void on_routes(HostIndex host, Routes routes);

  bool is_waiting_for(HostIndex host) const { return host < hosts_.size() && hosts_[host].awaited; }
  // The host that `host` probes. Only the first host of a machine probes, and is probed.
  std::optional<HostIndex> peer_of(HostIndex host) const;
  const char* phase() const { return is_probing_ ? "probe the network" : "log in"; }
  // Present once nothing is awaited any more.
  const std::optional<Arrangement>& arrangement() const { return result_; }

 private:
  struct HostState {
    bool awaited = false;
    Survey survey;
    uint32_t machine = 0;
    Routes routes;
  };

  bool is_last_answer(HostIndex host);
  void place();
  void send_probes();
  void check_reachability();
  void conclude();
  std::vector<Interfaces> confirmed_interfaces() const;
  void remember_routes(HostIndex host);

  const Plan& plan_;
  Effects& effects_;
  Outcome& outcome_;
  std::vector<HostState> hosts_;
  std::vector<HostIndex> lineup_;  // Once the ranks are placed, only the hosts that have some.
  std::optional<uint32_t> rank_count_;
  size_t awaited_;
  bool is_probing_ = false;
  std::vector<HostIndex> first_host_of_machine_;
  Arrangement draft_;
  std::optional<Arrangement> result_;
};

}  // namespace ringrun::launcher
