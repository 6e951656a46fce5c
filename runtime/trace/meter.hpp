#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "collector/protocol.hpp"
#include "runtime/group.hpp"
#include "runtime/signature.hpp"

namespace ringrun::trace {

using collector::Via;

// A sum that one thread at a time adds to, without a locked instruction, and any may read.
class Tally {
 public:
  void add(uint64_t amount) { sum_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return sum_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> sum_ = 0;
};

// What one communicator has sent. Only the thread that has the communicator may count.
class Ledger {
 public:
  // For one peer and transport.
  class Counter {
   public:
    explicit Counter(const Ledger& ledger) : ledger_(ledger) {}

    // `framing` is always protocol. `data` is payload, unless it is the library's own.
    void add(uint64_t data, uint64_t framing = 0) {
      if (ledger_.is_overhead_) return protocol_.add(data + framing);
      payload_.add(data);
      protocol_.add(framing);
    }
    void add_payload(uint64_t bytes) { payload_.add(bytes); }

   private:
    friend Ledger;

    const Ledger& ledger_;
    Tally payload_;
    Tally protocol_;
  };

  // While it lives, the communicator's collectives serve the library and not the program.
  class Overhead {
   public:
    explicit Overhead(Ledger& ledger)
        : ledger_(ledger), before_(std::exchange(ledger.is_overhead_, true)) {}
    ~Overhead() { ledger_.is_overhead_ = before_; }
    Overhead(const Overhead&) = delete;
    Overhead& operator=(const Overhead&) = delete;

   private:
    Ledger& ledger_;
    bool before_;
  };

  explicit Ledger(const runtime::Group& group) : group_(group) {}

  // It stays valid, so look it up once.
  Counter& counter(uint32_t rank, Via via);

  // Notes a call that has succeeded, for the minimum. `sent` is an alltoall's counts by member.
  void count_call(const runtime::Signature& call, runtime::Counts sent);

 private:
  friend class Meter;
  using Route = std::pair<uint32_t, Via>;

  struct Totals {
    std::map<Route, collector::Sent> sent;
    uint64_t least_between_hosts = 0;
    uint64_t least_within_hosts = 0;
  };

  void add_to(Totals& totals) const;

  const runtime::Group& group_;
  bool is_overhead_ = false;
  mutable std::mutex mutex_;  // For the map, not its counters.
  std::map<Route, Counter> counters_;
  // Bytes that had to reach, or come from, every member but one. An allreduce's count twice.
  Tally passed_round_;
  Tally sent_to_other_hosts_;
  Tally sent_within_host_;
};

// The counters for the other members on this host.
class HostCounters {
 public:
  HostCounters(Ledger& ledger, const runtime::Team& host);

  // `bytes_for` is given each other member's index on the host.
  template <class BytesFor>
  void add_for_others(BytesFor bytes_for, uint64_t framing = 0) {
    for (const auto& [member, counter] : others_) counter->add(bytes_for(member), framing);
  }
  // Not on the leader.
  void add_for_leader(uint64_t data, uint64_t framing) {
    others_.front().second->add(data, framing);
  }

 private:
  std::vector<std::pair<uint32_t, Ledger::Counter*>> others_;
};

// The ledgers of a process's communicators, past and present. Thread-safe.
class Meter {
 public:
  // The group must last until close().
  Ledger& open(const runtime::Group& group);
  Ledger& ledger(uint32_t group);
  void close(uint32_t group);

  collector::Traffic read() const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, Ledger> ledgers_;
  Ledger::Totals closed_;
};

}  // namespace ringrun::trace
