#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "runtime/communicator.hpp"
#include "runtime/engine/operation.hpp"

namespace ringrun::engine {

// What the ranks found in one round. All but the pointers is the same on every rank.
struct Match {
  // The operations that every rank has, in the order in which they will run.
  std::vector<Operation*> ready;
  std::vector<std::unique_ptr<Operation>> stand_ins;
  // Every rank had this very list.
  bool unanimous = false;
  // Every rank has some left over, so another round is pointless until one has news.
  bool stuck = false;
  // Every rank has joined and has nothing else pending.
  bool all_joined = false;
};

// Equal on ranks that have the same operations in the same order.
uint64_t digest_of(std::span<Operation* const> operations);

// Waits for every rank, and finds the operations that all of them have among their `open` ones. A
// rank that has `joined` counts as having any. Nothing is remembered between rounds.
// Throws Mismatch, having changed nothing, if another rank is making some other call.
Match match(runtime::Communicator& peers, std::span<Operation* const> open, bool joined);

// The rank that has waited least, given how long this one has.
uint32_t latest_rank(runtime::Communicator& peers, std::chrono::nanoseconds waited);

}  // namespace ringrun::engine
