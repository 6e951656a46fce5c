#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "rendezvous/client.hpp"
#include "runtime/monitor.hpp"
#include "runtime/trace/tracer.hpp"
#include "runtime/transport/switchboard.hpp"

namespace ringrun::runtime {

// How many forks lie between the first job and this process. Cheaper to read than getpid().
unsigned fork_depth();

// This process's membership of a job, which all its communicators share. Thread-safe.
class Job {
 public:
  // Without a ticket, the job is this process alone.
  explicit Job(const std::optional<rendezvous::Ticket>& ticket);

  uint32_t rank() const { return client_ ? client_->ticket().rank : 0; }
  const std::vector<uint32_t>& machine_of_rank() const { return machine_of_rank_; }
  bool is_elastic() const { return client_ && client_->ticket().worker; }
  Monitor& monitor() { return monitor_; }
  trace::Tracer& tracer() { return tracer_; }

  // A job without a ticket has neither of these, and no peer to need them for.
  rendezvous::Client& client() { return client_.value(); }
  Switchboard& switchboard() { return switchboard_.value(); }

  // Aborts the job on every rank, because `activity` needs `culprit`.
  void abort(uint32_t culprit, std::string_view activity);
  // The same, because the program has interrupted this rank's `activity`.
  void interrupt(std::string_view activity);
  // The same, and the launcher neither resets nor restarts it.
  void abandon(std::string_view reason);

  // A forked child shares the parent's sockets but has none of its threads. It must neither use
  // nor destroy the job.
  bool inherited_by_fork() const { return fork_depth() != forks_at_birth_; }

 private:
  unsigned forks_at_birth_;
  std::vector<uint32_t> machine_of_rank_{0};
  Monitor monitor_;
  trace::Tracer tracer_;
  std::optional<rendezvous::Client> client_;
  std::optional<Switchboard> switchboard_;
};

}  // namespace ringrun::runtime
