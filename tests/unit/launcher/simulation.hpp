#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/job/job.hpp"
#include "rendezvous/registry.hpp"

namespace ringrun::launcher {

// A real Job and rendezvous Registry, with pretend agents and a clock that the caller moves.
// The hosts are called h0, h1 and so on.
class Simulation final : public Effects {
 public:
  Simulation(uint32_t hosts, uint32_t slots, Options options = {});

  // Plays every agent's part until the ranks have been told to start.
  void start();
  Survey survey_of(HostIndex host) const;
  // Every rank joins, publishes a port and fetches its neighbour's.
  void meet();
  void exit(uint32_t rank, Termination termination);
  // Ends the agents that are still there, after `rest` has ended their remaining ranks.
  void finish(Termination rest = {});
  // Rings the job's alarms on the way. Agents answer heartbeats unless they are `frozen`.
  void advance(Duration time);

  const Plan& plan() const { return plan_; }
  const std::vector<ToAgent>& all_sent_to(HostIndex host) const { return sent_[host]; }

  template <class Message>
  std::vector<Message> sent_to(HostIndex host) const {
    std::vector<Message> found;
    for (const ToAgent& message : sent_[host]) {
      if (const auto* body = std::get_if<Message>(&message)) found.push_back(*body);
    }
    return found;
  }

  Clock::time_point now() override { return now_; }
  void connect(const PlannedHost& host) override;
  void send(HostIndex host, const ToAgent& message) override;
  void disconnect(HostIndex host) override { disconnected.insert(host); }
  std::vector<std::string> login_messages(HostIndex /*host*/) override { return {}; }
  cache::RouteHints route_hints(HostIndex /*host*/) override { return {}; }
  void remember(HostIndex /*host*/, const cache::RouteHints& /*hints*/) override {}
  Listening listen(Reach reach) override;
  void prepare_for_workers(const Arrangement& arrangement) override;
  void extend_logs(size_t /*rank_count*/) override {}
  void admit(uint32_t worker, const rendezvous::Admit& admit) override { admitted[worker] = admit; }
  void dismiss(uint32_t worker) override { dismissed.insert(worker); }
  void request_resize() override { wants_resize = true; }
  void finish_lines(uint32_t /*rank*/) override {}
  void announce_exit(uint32_t rank) override { registry_->rank_exited(rank); }
  void abort_collectives(const std::string& reason) override;
  bool report_hang(const std::string& /*occasion*/) override { return false; }
  bool output_is_pending() override { return false; }
  void notice(const std::string& text) override { notices.push_back(text); }
  void verbose(const std::string& /*text*/) override {}
  void status(const std::string& /*text*/) override {}

 private:
  Clock::time_point now_ = Clock::time_point() + std::chrono::hours(1);
  Plan plan_;
  std::vector<std::vector<ToAgent>> sent_;
  std::optional<rendezvous::Registry> registry_;

 public:
  Job job{plan_, *this};
  std::set<HostIndex> frozen;
  std::set<HostIndex> disconnected;
  std::optional<Reach> listened;
  std::vector<std::string> notices;
  std::map<uint32_t, rendezvous::Admit> admitted;  // To the current generation, by worker.
  std::set<uint32_t> dismissed;
  bool wants_resize = false;
  size_t bytes_sent = 0;  // To agents and workers, as frames.
};

}  // namespace ringrun::launcher
