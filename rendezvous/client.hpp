#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/auth.hpp"
#include "common/error.hpp"
#include "rendezvous/layout.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::rendezvous {

// The job is broken: a rank that was needed is gone, or the launcher is. The message names it.
class Aborted : public Error {
 public:
  using Error::Error;
};

// An authenticated, blocking socket. Throws Error.
Fd connect_to_server(const Ticket& ticket);

// A worker's connection to the rendezvous server. Every method is thread-safe. One thread sleeps
// on the socket and runs the callbacks, which must not call back into the client.
//
// Joining waits for no other rank. The k-th connection of every rank forms round k, with a store
// of its own, so a worker may finalize and join again, or run several programs in turn.
class Client {
 public:
  struct Callbacks {
    // A rank has finalized or exited. That is no failure unless this rank still needs it. Reported
    // for the ranks of this machine, and for those passed to get() or locate().
    std::function<void(uint32_t rank)> on_departure;
    // Called at most once. All waiting and later calls of get() and locate() throw Aborted.
    std::function<void(const std::string& reason)> on_abort;
    // The collector wants a link from this rank.
    std::function<void()> on_summon;
  };

  using Answers = std::map<uint32_t, std::string>;
  using Respondent = std::function<std::string(const std::string& question)>;

  // Callbacks may run before the constructor returns.
  Client(const Ticket& ticket, Callbacks callbacks);
  // Leaves the job. In a forked child, leak the client instead.
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  const Ticket& ticket() const;
  uint32_t round() const;
  const std::vector<uint32_t>& machine_of_rank() const;

  // For a listener of `rank`, bound to the job, the generation and the round.
  Credentials credentials_of(uint32_t rank) const;

  // Where a rank runs. Does not wait for that rank.
  Machine locate(uint32_t rank);

  // Publishes one of this rank's keys, such as its port or an NCCL ID. It outlives the rank.
  void put(std::string_view key, std::string_view value);

  // Waits for `owner` to put the key. If it departs without doing so, the job is aborted.
  std::string get(uint32_t owner, std::string_view key);

  // Aborts the round on every rank because `culprit` is gone or unreachable, and tells the launcher
  // that this rank's failure is a consequence. `activity` is what needed it, such as "allreduce".
  // Returns the reason to report, which names the first culprit of the round and its host.
  std::string blame(uint32_t culprit, std::string_view activity);

  // Like blame(), for a rank that is alive but has kept the others waiting too long.
  std::string report_stall(uint32_t culprit, std::string_view detail);

  // Has the launcher end the job for good. Returns, once it has heard, the reason to report.
  std::string abandon(std::string_view reason);

  // These two are for elastic jobs, and wait for nothing.
  bool resize_pending() const;
  void report_commit(uint64_t commit);

  // Has on_departure also cover the first of these ranks to leave.
  void watch_group(uint32_t group, const std::vector<uint32_t>& ranks);

  // The answers of those `ranks` that give one in time, by rank. Nothing if another rank's survey
  // is under way.
  std::optional<Answers> survey(const std::vector<uint32_t>& ranks, std::string question,
                                std::chrono::milliseconds patience);

  // Sets what answers surveys, as a callback. Without one, the answer is empty. Once this returns,
  // the previous one is no longer running.
  void answer_with(Respondent respondent);

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace ringrun::rendezvous
