#include "tests/unit/launcher/simulation.hpp"

#include "common/frame.hpp"

namespace ringrun::launcher {
namespace {

Plan plan_of(uint32_t hosts, uint32_t slots, Options options) {
  Plan plan{.options = std::move(options), .program = "train", .machine = "launcher"};
  for (uint32_t host = 0; host < hosts; ++host) {
    const PlannedHost planned{{formatted("h{}", host), {slots}}, Carrier::kSsh};
    if (plan.options.is_elastic() || host * slots >= plan.options.rank_count.value_or(kMaxRanks)) {
      plan.spares.push_back(planned);
    } else {
      plan.hosts.push_back(planned);
    }
  }
  return plan;
}

}  // namespace

Simulation::Simulation(uint32_t hosts, uint32_t slots, Options options)
    : plan_(plan_of(hosts, slots, std::move(options))), sent_(plan_.hosts.size()) {}

Survey Simulation::survey_of(HostIndex host) const {
  return {plan_.hosts[host].name, {{"eth0", formatted("fd00::{:x}", host + 1), "fd00::"}}, 1, 2};
}

void Simulation::start() {
  for (HostIndex host = 0; host < sent_.size(); ++host) {
    job.on_connected(host);
    job.on_message(host, survey_of(host));
  }
  for (HostIndex host = 0; host < sent_.size(); ++host) {
    Routes routes{.rendezvous = {"fd00::ffff", 9}};
    const Probe probe = sent_to<Probe>(host).at(0);
    for (const std::string& address : probe.peer.addresses) routes.to_peer.push_back({address});
    job.on_message(host, routes);
  }
}

void Simulation::meet() {
  const auto size = static_cast<uint32_t>(job.outcome().ranks.size());
  for (uint32_t rank = 0; rank < size; ++rank) {
    const uint32_t next = (rank + 1) % size;
    registry_->receive(rank, rendezvous::Join{0, rank});
    registry_->receive(rank, rendezvous::Put{0, "port", "12345"});
    registry_->receive(rank, rendezvous::Locate{1, next});
    registry_->receive(rank, rendezvous::Get{2, next, "port"});
  }
}

void Simulation::exit(uint32_t rank, Termination termination) {
  registry_->disconnect(rank);
  job.on_message(job.outcome().ranks[rank].host, Exited{rank, termination});
}

void Simulation::finish(Termination rest) {
  const std::vector<RankRecord>& ranks = job.outcome().ranks;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    if (!ranks[rank].exit && !disconnected.contains(ranks[rank].host)) exit(rank, rest);
  }
  for (HostIndex host = 0; host < sent_.size(); ++host) {
    if (disconnected.contains(host)) continue;
    job.on_message(host, Finished{});
    job.on_closed(host, "ssh exited with status 0");
  }
}

void Simulation::advance(Duration time) {
  const Clock::time_point end = now_ + time;
  while (job.next_alarm() <= end) {
    now_ = std::max(now_, job.next_alarm());
    job.on_time();
    for (HostIndex host = 0; host < sent_.size(); ++host) {
      if (!frozen.contains(host) && !disconnected.contains(host)) job.on_message(host, Heartbeat{});
    }
  }
  now_ = end;
}

void Simulation::connect(const PlannedHost& host) {
  plan_.hosts.push_back(host);
  sent_.emplace_back();
}

void Simulation::send(HostIndex host, const ToAgent& message) {
  bytes_sent += encode_frame(message).size();
  sent_[host].push_back(message);
}

Effects::Listening Simulation::listen(Reach reach) {
  listened = reach;
  return {9, {{"eth0", "fd00::ffff", "fd00::"}}};
}

void Simulation::prepare_for_workers(const Arrangement& arrangement) {
  admitted.clear();
  wants_resize = false;
  registry_.emplace(
      arrangement.layout, arrangement.generation,
      [this](rendezvous::ConnectionId, const rendezvous::ToWorker& message) {
        bytes_sent += encode_frame(message).size();
      },
      [this](uint32_t culprit) { job.on_blame(culprit); });
}

void Simulation::abort_collectives(const std::string& reason) {
  if (registry_) registry_->abort(reason);
}

}  // namespace ringrun::launcher
