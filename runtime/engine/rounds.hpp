#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "common/net.hpp"
#include "runtime/communicator.hpp"
#include "runtime/engine/dispatcher.hpp"
#include "runtime/engine/doorbell.hpp"
#include "runtime/engine/host_executor.hpp"
#include "runtime/engine/matcher.hpp"
#include "runtime/engine/operation.hpp"

namespace ringrun::engine {

// The work of whichever thread drives an engine. In a round, all ranks meet, find the operations
// that they have in common and run them.
class Rounds {
 public:
  Rounds(runtime::Communicator& peers, Executor& device, size_t fusion_threshold);

  void add(std::span<Operation* const> operations);
  // Call before submitting a join.
  void note_join() { joined_at_ = Clock::now(); }
  // Waits for every rank. Returns the operations that have ended, whether or not they failed.
  std::vector<Operation*> run();
  // While handling an exception from run(): aborts the job, and forgets every operation.
  runtime::Failure give_up();

  // While every rank has operations and none match, a round must wait until one rank has news.
  bool stuck() const { return stuck_; }
  // Returns whether another rank has called for that round.
  bool sleep() { return doorbell_->sleep(); }
  // From any thread.
  void interrupt_sleep() { doorbell_->interrupt(); }

  uint32_t last_to_join() const { return last_to_join_; }
  uint64_t votes() const { return votes_; }

  // Counts this rank's attempts to meet the others. Any thread may read it.
  uint64_t turns() const { return turns_.load(std::memory_order_relaxed); }
  void count_turn() { turns_.store(turns() + 1, std::memory_order_relaxed); }

 private:
  bool expects_agreement() const;
  bool try_without_vote();
  Match meet();

  runtime::Communicator& peers_;
  HostExecutor host_;
  Dispatcher dispatcher_;
  size_t fusion_threshold_;
  bool threshold_agreed_ = false;

  std::vector<Operation*> open_;  // Oldest first.
  Operation* join_ = nullptr;
  Clock::time_point joined_at_;
  uint32_t last_to_join_ = 0;
  uint64_t votes_ = 0;
  uint64_t rounds_in_agreement_ = 0;  // In a row, until now.
  bool stuck_ = false;
  std::optional<Doorbell> doorbell_;
  std::atomic<uint64_t> turns_ = 0;
};

}  // namespace ringrun::engine
