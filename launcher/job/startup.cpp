#include "launcher/job/startup.hpp"

#include <algorithm>
#include <map>

#include "common/error.hpp"
#include "common/phrases.hpp"
#include "launcher/job/placement.hpp"
#include "launcher/network/address_race.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {
namespace {

std::string describe(const std::vector<Attempt>& attempts) {
  std::vector<std::string> parts;
  parts.reserve(attempts.size());
  for (const Attempt& attempt : attempts) {
    parts.push_back(formatted("{} ({})", attempt.address, attempt.failure));
  }
  return attempts.empty() ? "any address, as it has none to try" : joined(parts, ", ");
}

}  // namespace

Startup::Startup(const Plan& plan, Effects& effects, Outcome& outcome,
                 std::vector<HostIndex> lineup, std::optional<uint32_t> rank_count)
    : plan_(plan),
      effects_(effects),
      outcome_(outcome),
      hosts_(plan.hosts.size()),
      lineup_(std::move(lineup)),
      rank_count_(rank_count),
      awaited_(lineup_.size()) {
  for (const HostIndex host : lineup_) hosts_[host].awaited = true;
}

void Startup::on_survey(HostIndex host, Survey survey) {
  if (is_probing_) throw Error("the agent on {} answers out of turn", plan_.hosts[host].name);
  hosts_[host].survey = std::move(survey);
  if (!is_last_answer(host)) return;
  place();
  send_probes();
  if (awaited_ == 0) conclude();
}

void Startup::on_routes(HostIndex host, Routes routes) {
  if (!is_probing_) throw Error("the agent on {} answers out of turn", plan_.hosts[host].name);
  // Only an address that the peer has can confirm it.
  const auto peer = peer_of(host);
  std::erase_if(routes.to_peer, [&](const Attempt& attempt) {
    const auto is_tried = [&](const Interface& link) { return link.address == attempt.address; };
    return !peer || std::ranges::none_of(hosts_[*peer].survey.interfaces, is_tried);
  });
  hosts_[host].routes = std::move(routes);
  remember_routes(host);
  if (!is_last_answer(host)) return;
  check_reachability();
  conclude();
}

bool Startup::is_last_answer(HostIndex host) {
  return std::exchange(hosts_[host].awaited, false) && --awaited_ == 0;
}

void Startup::place() {
  std::vector<uint32_t> slots;
  slots.reserve(lineup_.size());
  for (const HostIndex host : lineup_) {
    slots.push_back(slots_on(plan_.hosts[host], hosts_[host].survey));
  }
  draft_.host_of_rank = place_ranks(slots, rank_count_);
  lineup_.resize(draft_.host_of_rank.back() + 1);
  for (HostIndex& place : draft_.host_of_rank) place = lineup_[place];

  std::map<std::string_view, uint32_t> machines;
  for (const HostIndex host : lineup_) {
    const auto [entry, is_new] = machines.try_emplace(hosts_[host].survey.machine, machines.size());
    hosts_[host].machine = entry->second;
    if (is_new) {
      first_host_of_machine_.push_back(host);
      draft_.layout.machines.push_back({plan_.hosts[host].name});
    } else {
      effects_.verbose(formatted("{} and {} are one machine",
                                 draft_.layout.machines[entry->second].name,
                                 plan_.hosts[host].name));
    }
  }
  for (const HostIndex host : draft_.host_of_rank) {
    draft_.layout.machine_of_rank.push_back(hosts_[host].machine);
  }
}

void Startup::send_probes() {
  is_probing_ = true;
  const bool one_machine = first_host_of_machine_.size() == 1;
  const Effects::Listening own = effects_.listen(one_machine ? Reach::kThisHost : Reach::kAnyHost);
  for (const HostIndex host : lineup_) {
    HostState& state = hosts_[host];
    const bool is_here = state.survey.machine == plan_.machine;
    if (is_here && one_machine) {
      state.routes.rendezvous = {std::string(kLoopback), own.port};
      continue;
    }
    const cache::RouteHints hints = effects_.route_hints(host);
    Probe probe{
        .launcher = {.service = rendezvous::server_credentials({}).service, .port = own.port}};
    if (is_here) {
      probe.launcher.addresses = {std::string(kLoopback)};
    } else if (!hints.tunnelled) {
      probe.launcher.addresses = candidate_addresses(own.interfaces, state.survey.interfaces);
    }
    if (const auto peer = peer_of(host)) {
      const Survey& target = hosts_[*peer].survey;
      probe.peer = {probe_service(*peer),
                    candidate_addresses(target.interfaces, state.survey.interfaces),
                    target.probe_port, hints.peer_addresses};
    }
    effects_.send(host, probe);
    state.awaited = true;
    ++awaited_;
  }
}

std::optional<HostIndex> Startup::peer_of(HostIndex host) const {
  const uint32_t machine = hosts_[host].machine;
  const size_t machines = first_host_of_machine_.size();
  if (machines == 1 || first_host_of_machine_[machine] != host) return std::nullopt;
  return first_host_of_machine_[(machine + 1) % machines];
}

void Startup::remember_routes(HostIndex host) {
  const Routes& routes = hosts_[host].routes;
  effects_.verbose(formatted("{} reaches the rendezvous server {}", plan_.hosts[host].name,
                             routes.tunnelled ? "through a tunnel in its agent's channel"
                                              : "at " + to_string(routes.rendezvous)));
  // A one-machine job is tunnelled by choice, which says nothing about the network.
  if (peer_of(host) && !confirmed(routes.to_peer).empty()) {
    effects_.remember(host, {routes.tunnelled, confirmed(routes.to_peer)});
  }
}

void Startup::check_reachability() {
  std::vector<std::string> faults;
  for (const HostIndex host : first_host_of_machine_) {
    const Routes& routes = hosts_[host].routes;
    const auto peer = peer_of(host);
    if (!peer || !confirmed(routes.to_peer).empty()) continue;
    std::string fault = formatted("{} cannot reach {} on port {} at {}", plan_.hosts[host].name,
                                  plan_.hosts[*peer].name, hosts_[*peer].survey.probe_port,
                                  describe(routes.to_peer));
    if (routes.tunnelled && !routes.to_launcher.empty()) {
      fault += ", nor the launcher at " + describe(routes.to_launcher);
    }
    outcome_.probe_faults[host] = fault;
    faults.push_back(std::move(fault));
  }
  if (faults.empty()) return;
  throw Error("the network probe failed: {}. {}", abridged(faults), kFirewallAdvice);
}

std::vector<Interfaces> Startup::confirmed_interfaces() const {
  std::vector<Interfaces> by_machine(first_host_of_machine_.size());
  for (const HostIndex host : first_host_of_machine_) {
    const auto peer = peer_of(host);
    if (!peer) return {{Interface{"lo", std::string(kLoopback)}}};
    const std::vector<std::string> reached = confirmed(hosts_[host].routes.to_peer);
    for (const Interface& interface : hosts_[*peer].survey.interfaces) {
      if (std::find(reached.begin(), reached.end(), interface.address) != reached.end()) {
        by_machine[hosts_[*peer].machine].push_back(interface);
      }
    }
  }
  return by_machine;
}

void Startup::conclude() {
  std::vector<Interfaces> links = confirmed_interfaces();
  rank_interfaces(links);
  for (size_t machine = 0; machine < links.size(); ++machine) {
    for (const Interface& link : links[machine]) {
      draft_.layout.machines[machine].addresses.push_back(link.address);
    }
  }
  for (const HostIndex host : lineup_) {
    const Interface& best = links[hosts_[host].machine].at(0);
    if (outcome_.links.size() <= host) outcome_.links.resize(host + 1);
    outcome_.links[host] = best;
    draft_.sites[host] = {hosts_[host].routes.rendezvous, best.name};
    effects_.verbose(
        formatted("{} takes data at {} on {}", plan_.hosts[host].name, best.address, best.name));
  }
  draft_.master = {links[0][0].address, hosts_[lineup_[0]].survey.master_port};
  if (plan_.options.tf_config) {
    std::vector<size_t> used(hosts_.size());
    for (const HostIndex host : draft_.host_of_rank) {
      const std::vector<uint16_t>& ports = hosts_[host].survey.worker_ports;
      if (used[host] == ports.size()) throw Error("{} has too few ports", plan_.hosts[host].name);
      draft_.tf_workers.push_back({outcome_.links[host].address, ports[used[host]++]});
    }
  }
  result_ = std::move(draft_);
}

}  // namespace ringrun::launcher
